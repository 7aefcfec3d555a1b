import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, open, readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { UserError } from '#model';
import { getErrorCode, tryConnect } from './sockets.js';

const EXECUTABLES = ['valkey-server', 'redis-server'];

const SETTINGS = {
  port: '0',
  unixsocket: 'redis.sock',
  unixsocketperm: '600',
  pidfile: 'redis.pid',
  appendonly: 'yes',
  // A hop's rollback record must be on disk before the first write to the cluster, even on power loss.
  appendfsync: 'always',
  save: '',
  'maxmemory-policy': 'noeviction',
};

export interface EmbeddedRedis {
  url: string;
  stop(): Promise<void>;
}

/**
 * Starts a server in `directory`, or adopts the one left by a killed hub, and restarts it whenever it exits. The
 * caller must hold the data directory's lock.
 */
export async function startEmbeddedRedis(directory: string, log: Logger): Promise<EmbeddedRedis> {
  await mkdir(directory, { recursive: true, mode: 0o700 });
  let connection = await ensureRunning(directory);
  let stopping = false;
  let restarting: Promise<void> | undefined;

  const restartServer = async (): Promise<void> => {
    while (!stopping) {
      log.warn('The embedded Redis has stopped; restarting it');
      try {
        connection = await ensureRunning(directory);
        return restartOnClose();
      } catch (error) {
        log.error({ err: error }, 'The embedded Redis did not start');
        await sleep(1000);
      }
    }
  };
  const restartOnClose = (): void => void connection.once('close', () => (restarting = restartServer()));
  restartOnClose();

  return {
    url: `unix://${join(directory, SETTINGS.unixsocket)}`,
    async stop() {
      stopping = true;
      await restarting;
      // SHUTDOWN responds only on failure. On success, the connection closes once the data is on disk.
      const shutdownError = await sendCommand(connection, 'SHUTDOWN');
      if (shutdownError) log.error({ refusal: shutdownError }, 'The embedded Redis is still running');
      connection.destroy();
    },
  };
}

/** Returns a connection once the server has loaded its data. */
async function ensureRunning(directory: string): Promise<Socket> {
  let server: ChildProcess | undefined;
  for (;;) {
    const connection = await tryConnect(join(directory, SETTINGS.unixsocket));
    if (connection) {
      const response = await sendCommand(connection, 'PING');
      // A server that cannot write to disk responds with MISCONF, which the store then reports.
      if (response && !response.startsWith('-LOADING')) return connection;
      connection.destroy();
    } else if (!server) {
      server = await spawnServer(directory);
    } else if (server.exitCode !== null || server.signalCode !== null) {
      const log = join(directory, 'redis.log');
      const lastLines = (await readFile(log, 'utf8')).trim().split('\n').slice(-4).join('\n');
      throw new UserError(
        'unavailable',
        `${server.spawnfile} did not start. Fix the error at the end of ${log}, or pass --redis URL:\n${lastLines}`,
      );
    }
    await sleep(10);
  }
}

async function spawnServer(directory: string): Promise<ChildProcess> {
  const settings = Object.entries(SETTINGS).flatMap(([name, value]) => [`--${name}`, value]);
  const log = await open(join(directory, 'redis.log'), 'a', 0o600);
  try {
    for (const executable of EXECUTABLES) {
      // Detached, so that Ctrl-C reaches only the hub, whose worker needs the store in order to stop.
      const server = spawn(executable, settings, {
        cwd: directory,
        detached: true,
        env: { PATH: process.env.PATH },
        stdio: ['ignore', log.fd, log.fd],
      });
      try {
        await once(server, 'spawn');
        server.unref();
        return server;
      } catch (error) {
        if (getErrorCode(error) !== 'ENOENT') throw error;
      }
    }
  } finally {
    await log.close();
  }
  throw new UserError(
    'unavailable',
    'The hub keeps its data in Valkey or Redis, and neither valkey-server nor redis-server is on PATH. Install one ("apt install redis-server", "brew install valkey" or "conda install -c conda-forge valkey-server"), or name a running one with --redis URL.',
  );
}

/** Returns the response, or `undefined` if the connection closes first. */
function sendCommand(connection: Socket, command: string): Promise<string | undefined> {
  return new Promise((resolve) => {
    if (connection.destroyed) return resolve(undefined);
    connection.once('data', (response) => resolve(response.toString().trim()));
    connection.once('close', () => resolve(undefined));
    connection.write(`${command}\r\n`);
  });
}
