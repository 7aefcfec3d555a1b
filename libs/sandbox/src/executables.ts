import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { UserError } from '#model';
import { runCommand } from './run-command.js';

const CLUSTER_EXECUTABLES = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl', 'openssl'];

const INSTALLERS = ['micromamba', 'mamba', 'conda'];

function isOnPath(executable: string): boolean {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .some((directory) => existsSync(join(directory, executable)));
}

export function findRedisExecutable(): string {
  return ['valkey-server', 'redis-server'].find(isOnPath) ?? 'valkey-server';
}

async function installEnvironment(environment: string, prefix: string, missing: string[]): Promise<void> {
  const missingMessage = `Not on PATH: ${missing.join(', ')}.`;
  const installer = INSTALLERS.find(isOnPath);
  if (!installer) {
    throw new UserError(
      'unavailable',
      `${missingMessage} Install micromamba, mamba or conda and run this again: it will fetch them from conda-forge. ` +
        `Or install the packages listed in ${environment} yourself.`,
    );
  }
  console.error(`${missingMessage} Installing them from conda-forge into ${prefix}, once.`);
  await rm(prefix, { recursive: true, force: true });
  const { code, stdout, stderr } = await runCommand(installer, [
    'env',
    'create',
    '--yes',
    '--quiet',
    '--prefix',
    prefix,
    '--file',
    environment,
  ]);
  if (code === 0) return;
  throw new UserError(
    'unavailable',
    `${installer} could not install the packages listed in ${environment}. Fix the error below, ` +
      `or put the executables on PATH yourself.\n${(stderr || stdout).trim()}`,
  );
}

/** If a sandbox executable or one of `additional` is not on PATH, installs the pinned ones once and adds them to it. */
export async function ensureExecutables(...additional: string[]): Promise<void> {
  const missing = [...CLUSTER_EXECUTABLES, findRedisExecutable(), ...additional].filter(
    (executable) => !isOnPath(executable),
  );
  if (missing.length === 0) return;
  const environment = createRequire(import.meta.url).resolve('#environment');
  const environmentHash = createHash('sha256')
    .update(await readFile(environment))
    .digest('hex')
    .slice(0, 12);
  const prefix = join(
    process.env.XDG_CACHE_HOME || join(homedir(), '.cache'),
    'fleetstep',
    `programs-${environmentHash}`,
  );
  // An interrupted install leaves executables behind, but not this file.
  const markerFile = join(prefix, 'complete');
  if (!existsSync(markerFile)) {
    await installEnvironment(environment, prefix, missing);
    await writeFile(markerFile, '');
  }
  process.env.PATH = [join(prefix, 'bin'), process.env.PATH].join(delimiter);
}
