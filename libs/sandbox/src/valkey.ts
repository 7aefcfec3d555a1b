import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { findFreePort, LOOPBACK } from './ports.js';
import { startProcess, createTemporaryDirectory, type ManagedProcess } from './process.js';
import { findRedisExecutable } from './executables.js';

export interface Valkey {
  url: string;
  port: number;
  /** Kills the server. Acknowledged writes are in its append-only file. */
  kill(): Promise<void>;
  /** Kills it, if it runs, and starts it on the same port and data. */
  restart(): Promise<void>;
  stop(): Promise<void>;
}

/** A real Valkey on loopback. `flags` override the defaults, as in `['--maxmemory', '8mb']`. */
export async function startValkey(flags: string[] = []): Promise<Valkey> {
  const directory = createTemporaryDirectory('valkey');
  const port = await findFreePort();
  const settings = {
    bind: LOOPBACK,
    port,
    dir: directory.path,
    save: '',
    appendonly: 'yes',
    appendfsync: 'no',
  };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const isReady = (): Promise<boolean> =>
    text(connect(port, LOOPBACK).end('PING\r\n')).then(
      (response) => /PONG|NOAUTH/.test(response),
      () => false,
    );
  let server: ManagedProcess | undefined;
  const kill = async (): Promise<void> => server?.stop();
  const restart = async (): Promise<void> => {
    await kill();
    server = startProcess(findRedisExecutable(), [...args, ...flags]);
    await server.waitFor('Valkey to start', isReady);
  };
  await restart();
  return {
    url: `redis://${LOOPBACK}:${port}`,
    port,
    kill,
    restart,
    stop: () => kill().then(directory.remove),
  };
}
