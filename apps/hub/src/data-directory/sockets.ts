import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { lstat, mkdir, symlink } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { UserError } from '#model';

/** A socket path is limited to 103 bytes on macOS and 107 on Linux. This leaves room for the file names. */
const MAX_DIRECTORY_BYTES = 80;

export function getErrorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Returns a path under which Unix sockets can be bound: `directory`, or a symlink to it if it is too long. */
export async function ensureSocketDirectory(directory: string): Promise<string> {
  // In a Redis URL, a question mark would begin the options.
  if (Buffer.byteLength(directory) <= MAX_DIRECTORY_BYTES && !directory.includes('?')) return directory;
  const uid = process.getuid?.() ?? userInfo().uid;
  const linkDirectory = join(tmpdir(), `fleetstep-${uid}`);
  await mkdir(linkDirectory, { recursive: true, mode: 0o700 });
  const stats = await lstat(linkDirectory);
  const link = join(linkDirectory, createHash('sha256').update(directory).digest('hex').slice(0, 16));
  const isPrivate = stats.isDirectory() && stats.uid === uid && (stats.mode & 0o022) === 0;
  if (!isPrivate || Buffer.byteLength(link) > MAX_DIRECTORY_BYTES) {
    throw new UserError(
      'invalid',
      `The path ${directory} is too long for a Unix socket, and ${linkDirectory} cannot be used for a private symlink to it. Give --data a path of at most ${MAX_DIRECTORY_BYTES} bytes.`,
    );
  }
  await symlink(directory, link).catch((error: unknown) => {
    if (getErrorCode(error) !== 'EEXIST') throw error;
  });
  return link;
}

/** Returns `undefined` if nothing listens on `path`. */
export async function tryConnect(path: string): Promise<Socket | undefined> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
  } catch (error) {
    if (getErrorCode(error) === 'ENOENT' || getErrorCode(error) === 'ECONNREFUSED') return undefined;
    throw error;
  }
  // A reset is followed by "close", which is all that callers need.
  return socket.on('error', () => {});
}
