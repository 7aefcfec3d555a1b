import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readFile, realpath, rename, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { getErrorMessage, UserError } from '#model';
import { readEncryptionKey } from '#runtime';
import { lockDirectory } from './lock.js';
import { ensureSocketDirectory } from './sockets.js';

export interface DataDirectory {
  token: string;
  tokenFile: string;
  key: Buffer;
  /** A path short enough to contain a Unix socket. */
  redisDirectory: string;
  /** Writes `url` to `hub.url`, where the local CLI reads it. */
  writeUrlFile(url: string): Promise<void>;
  close(): Promise<void>;
}

/** Locks the directory and, on the first start, creates the admin token and the encryption key. */
export async function openDataDirectory(path: string): Promise<DataDirectory> {
  const directory = resolve(path);
  let release: (() => Promise<void>) | undefined;
  try {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    const socketDirectory = await ensureSocketDirectory(await realpath(directory));
    release = await lockDirectory(socketDirectory);
    const urlFile = join(directory, 'hub.url');
    if (!release) throw await createInUseError(directory, urlFile);
    await rm(urlFile, { force: true });

    if (!process.env.FLEETSTEP_KEY) await ensureKey(directory);
    const tokenFile = join(directory, 'admin.token');
    return {
      key: await readEncryptionKey(directory),
      token: await ensureAdminToken(tokenFile),
      tokenFile,
      redisDirectory: join(socketDirectory, 'redis'),
      writeUrlFile: (url) => writePrivateFile(urlFile, url),
      async close() {
        await rm(urlFile, { force: true });
        await release?.();
      },
    };
  } catch (error) {
    await release?.();
    if (error instanceof UserError) throw error;
    throw new UserError(
      'invalid',
      `${directory} cannot be the data directory (${getErrorMessage(error)}). Give --data a directory on a local disk that you may write to.`,
    );
  }
}

async function createInUseError(directory: string, urlFile: string): Promise<UserError> {
  const url = await readFile(urlFile, 'utf8').catch(() => '');
  const urlSuffix = url ? `, at ${url.trim()}` : '';
  return new UserError(
    'conflict',
    `Another hub is already running on the data directory ${directory}${urlSuffix}. Use that one, stop it, or give this one another --data.`,
  );
}

async function ensureKey(directory: string): Promise<void> {
  const file = join(directory, 'key');
  if (existsSync(file)) return;
  if (existsSync(join(directory, 'redis', 'appendonlydir'))) {
    throw new UserError(
      'invalid',
      `${directory} contains encrypted data, but no key. Restore the file "key", or set FLEETSTEP_KEY as it was when the data was written.`,
    );
  }
  await writePrivateFile(file, randomBytes(32).toString('base64'));
}

async function ensureAdminToken(file: string): Promise<string> {
  const configured = process.env.FLEETSTEP_ADMIN_TOKEN?.trim();
  const stored = existsSync(file) ? (await readFile(file, 'utf8')).trim() : undefined;
  const token = configured || (stored ?? `fst_${randomBytes(32).toString('base64url')}`);
  if (!/^[!-~]{16,}$/.test(token)) {
    throw new UserError(
      'invalid',
      `${configured ? 'FLEETSTEP_ADMIN_TOKEN' : file} must contain at least 16 ASCII characters, with no spaces. Remove it, and the hub generates a new token.`,
    );
  }
  if (token !== stored) await writePrivateFile(file, token);
  return token;
}

/** Writes atomically: a key truncated by a crash would be indistinguishable from a lost key. */
export async function writePrivateFile(file: string, line: string): Promise<void> {
  await writeFile(`${file}.new`, `${line}\n`, { mode: 0o600, flush: true });
  await rename(`${file}.new`, file);
}
