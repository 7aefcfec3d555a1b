import { createReadStream } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { LIMITS, getErrorMessage, UserError } from '#model/core';

export const STANDARD_INPUT = '-';

export function formatPath(path: string): string {
  return path === STANDARD_INPUT ? 'standard input' : path;
}

/** Resolves `path` relative to `directory`, and expands `~/`. */
export function resolvePath(directory: string, path: string): string {
  if (path.startsWith('~/')) return join(homedir(), path.slice(2));
  if (isAbsolute(path)) return path;
  const joined = join(directory, path);
  return joined === STANDARD_INPUT ? `./${joined}` : joined;
}

/** Reads as a stream, so that pipes work and infinite input fails at `limit` bytes. */
export async function readBytes(path: string, limit: number = LIMITS.resourceBytes): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === STANDARD_INPUT ? process.stdin : createReadStream(path)) {
      chunks.push(chunk as Buffer);
      size += (chunk as Buffer).length;
      if (size > limit) break;
    }
  } catch (error) {
    throw createReadError(path, error);
  }
  if (size > limit) {
    throw new UserError(
      'invalid',
      `${formatPath(path)} is larger than ${limit / 2 ** 20} MiB. Check that it is the right file, or split it.`,
    );
  }
  return Buffer.concat(chunks);
}

export async function readText(path: string, limit?: number): Promise<string> {
  const bytes = await readBytes(path, limit);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UserError('invalid', `${formatPath(path)} is not UTF-8 text. Save it as UTF-8.`);
  }
}

const CAUSES: Record<string, string> = {
  ENOENT: 'it does not exist. Check the path',
  ENOTDIR: 'it, or one of its parents, is not a directory. Check the path',
  EISDIR: 'it is a directory. Pass a file',
  EACCES: 'permission denied. Check its permissions',
};

export function createReadError(path: string, error: unknown): UserError {
  const cause = CAUSES[(error as NodeJS.ErrnoException).code ?? ''] ?? getErrorMessage(error);
  return new UserError('invalid', `Cannot read ${formatPath(path)}: ${cause}.`);
}
