import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdir, rename, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { tryConnect } from './sockets.js';

const LOCK_NAME_PATTERN = /^lock-[0-9a-f]{8}$/;

/**
 * Locks `directory` and returns the release function, or `undefined` if another process holds the lock. The lock
 * is a listening socket, which the kernel closes when its owner exits; a PID file could not detect PID reuse.
 * Each contender publishes its socket before it checks for others, so two cannot both succeed.
 */
export async function lockDirectory(directory: string): Promise<(() => Promise<void>) | undefined> {
  const name = `lock-${randomBytes(4).toString('hex')}`;
  const server = createServer((socket) => socket.destroy()).unref();
  const release = async (): Promise<void> => {
    await rm(join(directory, name), { force: true });
    await once(server.close(), 'close');
  };
  // Renamed only once it listens: before that, another process would delete it as stale.
  const temporaryPath = join(directory, `.${name}`);
  await once(server.listen(temporaryPath), 'listening');
  await rename(temporaryPath, join(directory, name));

  for (const other of await readdir(directory)) {
    if (other === name || !LOCK_NAME_PATTERN.test(other)) continue;
    const owner = await tryConnect(join(directory, other));
    if (owner) {
      owner.destroy();
      await release();
      return undefined;
    }
    await rm(join(directory, other), { force: true });
  }
  return release;
}
