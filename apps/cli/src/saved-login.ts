import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { UserError } from '#model/core';

export interface SavedLogin {
  url: string;
  token: string;
  /** PEM certificates to trust instead of the system's. */
  ca?: string;
}

export function getLoginPath(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'fleetstep', 'login.json');
}

/** Throws if the file is invalid: ignoring it would send the command to a different hub. */
export function readLogin(): SavedLogin | undefined {
  try {
    const login = JSON.parse(readFileSync(getLoginPath(), 'utf8')) as SavedLogin;
    if (URL.canParse(login.url) && typeof login.token === 'string') return login;
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
  }
  throw new UserError(
    'invalid',
    `The saved login ${getLoginPath()} cannot be read. Run "fleetstep login" or "fleetstep logout".`,
  );
}

export function saveLogin(login: SavedLogin): void {
  const file = getLoginPath();
  const temporaryFile = `${file}.${process.pid}`;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(temporaryFile, `${JSON.stringify(login)}\n`, { mode: 0o600 });
  renameSync(temporaryFile, file);
}
