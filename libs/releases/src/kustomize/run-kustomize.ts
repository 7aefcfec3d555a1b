import { access, constants, mkdir, mkdtempDisposable, realpath, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import pLimit from 'p-limit';
import { LIMITS, UserError } from '#model';
import { unmaskPlaceholders } from '#objects';
import { runSubprocess, SubprocessError } from '#runtime/subprocess';

const TIMEOUT_SECONDS = 120;
/** kubectl has kustomize built in. */
const BUILD_SUBCOMMANDS = { kustomize: 'build', kubectl: 'kustomize' };
const limit = pLimit(2);

/** Writes only `files` to a temporary directory, builds `directory` in it, and returns the YAML. */
export function runKustomize(
  files: ReadonlyMap<string, string | Buffer>,
  directory: string,
): Promise<string> {
  return limit(async () => {
    const [executable, command] = await findKustomize();
    await using temporary = await mkdtempDisposable(join(tmpdir(), 'fleetstep-render-'));
    const root = await realpath(temporary.path);
    for (const [path, content] of files) {
      await mkdir(dirname(join(root, path)), { recursive: true });
      await writeFile(join(root, path), content);
    }
    const stdout = await runSubprocess(executable, [command, join(root, directory)], {
      cwd: root,
      env: {},
      timeoutMs: TIMEOUT_SECONDS * 1000,
      maxOutputBytes: LIMITS.releaseBytes,
    }).catch((error: unknown) => {
      throw error instanceof SubprocessError ? toUserError(error, root) : error;
    });
    return stdout.toString();
  });
}

export async function findKustomize(): Promise<[path: string, command: string]> {
  for (const [name, command] of Object.entries(BUILD_SUBCOMMANDS)) {
    for (const directory of (process.env.PATH ?? '').split(delimiter).filter(Boolean)) {
      const path = resolve(directory, process.platform === 'win32' ? `${name}.exe` : name);
      if (
        await access(path, constants.X_OK).then(
          () => true,
          () => false,
        )
      )
        return [path, command];
    }
  }
  throw new UserError(
    'unavailable',
    "this needs kustomize, and neither kustomize nor kubectl is on the worker's PATH. Install one of them where the hub and its workers run.",
  );
}

function toUserError({ reason, code, stderr, message }: SubprocessError, root: string): UserError {
  if (reason === 'output-limit') {
    return new UserError(
      'invalid',
      `kustomize wrote more than ${LIMITS.releaseBytes / 2 ** 20} MiB. Split the Product into smaller parts.`,
    );
  }
  if (reason === 'timeout')
    return new UserError(
      'unavailable',
      `kustomize took more than ${TIMEOUT_SECONDS} s. Split the Product into smaller parts, or give the worker more CPU.`,
    );
  if (typeof code !== 'number')
    return new UserError(
      'unavailable',
      `kustomize could not start or was killed (${message}). Check the executable on the worker.`,
    );
  const lines = stderr.split('\n').filter((line) => line.trim() && !line.startsWith('# Warning'));
  const detail = unmaskPlaceholders(lines.join(' '))
    .replaceAll(`${root}/`, '')
    .replaceAll(root, '.')
    .replace(/^error: /i, '');
  return new UserError(
    'invalid',
    `kustomize failed: ${detail.slice(0, 1000)}. Correct that, and apply the Product again.`,
  );
}
