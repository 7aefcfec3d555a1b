import { request } from 'undici';
import { findFreePort, LOOPBACK } from './ports.js';
import { startProcess, createTemporaryDirectory } from './process.js';

export interface Etcd {
  url: string;
  stop(): Promise<void>;
}

async function startEtcd(): Promise<Etcd> {
  const directory = createTemporaryDirectory('etcd');
  const url = `http://${LOOPBACK}:${await findFreePort()}`;
  const peer = `http://${LOOPBACK}:${await findFreePort()}`;
  const etcd = startProcess(
    'etcd',
    [
      `--data-dir=${directory.path}`,
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      '--unsafe-no-fsync',
      '--logger=zap',
      '--log-level=error',
    ],
    { env: { PATH: process.env.PATH, ETCD_UNSUPPORTED_ARCH: process.arch } },
  );
  const stop = (): Promise<void> => etcd.stop().then(directory.remove);
  const isHealthy = (): Promise<boolean> =>
    request(`${url}/health`, { reset: true }).then(
      async ({ body }) => (await body.text()).includes('true'),
      () => false,
    );
  await etcd.waitFor('etcd to start', isHealthy).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  return { url, stop };
}

let shared: { etcd: Promise<Etcd>; referenceCount: number } | undefined;

/** Acquires a reference to this process's shared etcd, which stops when the last reference is released. */
export async function acquireEtcd(): Promise<Etcd> {
  const instance = (shared ??= { etcd: startEtcd(), referenceCount: 0 });
  instance.referenceCount += 1;
  const etcd = await instance.etcd.catch((error: unknown) => {
    shared = undefined;
    throw error;
  });
  return {
    url: etcd.url,
    async stop() {
      if (--instance.referenceCount > 0) return;
      shared = undefined;
      await etcd.stop();
    },
  };
}
