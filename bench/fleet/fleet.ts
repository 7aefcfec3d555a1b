import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import pMap from 'p-map';
import {
  findFreePort,
  createCertificate,
  buildSampleObjects,
  startProcess,
  startValkey,
  writeSampleProduct,
  type Json,
} from '#sandbox';
import { startHub } from '#test';

export const PATH = ['v1.1.3', 'v1.2.2', 'v1.3.10', 'v1.4.1'];

export const CHAT_TOKEN = 'token-of-the-slash-command';

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

const TYPES = Object.entries({
  v1: 'Namespace* PersistentVolume* PersistentVolumeClaim Secret ConfigMap Service ServiceAccount Event',
  'apps/v1': 'Deployment',
  'rbac.authorization.k8s.io/v1': 'Role RoleBinding',
  'apiextensions.k8s.io/v1': 'CustomResourceDefinition*',
  'beacon.example.com/v1': 'Signal Relay',
}).flatMap(([apiVersion, kinds]) =>
  kinds
    .split(' ')
    .map((kind) => ({ apiVersion, kind: kind.replace('*', ''), namespaced: !kind.endsWith('*') })),
);

/** A real hub, workers and Valkey, with simulated clusters that run the first release of the sample product. */
export async function startFleet(size: number, workerCount: number) {
  const valkey = await startValkey();
  const hub = await startHub({
    redis: valkey.url,
    worker: false,
    env: {
      FLEETSTEP_RATE_LIMIT: '100000',
      NODE_OPTIONS: process.env.BENCH_NODE_OPTIONS,
      FLEETSTEP_MATTERMOST_TOKEN: CHAT_TOKEN,
    },
  });
  const workers = await Promise.all(Array.from({ length: workerCount }, () => hub.startWorker()));

  const [port, certificate] = await Promise.all([findFreePort(), createCertificate()]);
  const settings = join(hub.directory, 'api.json');
  const installed = buildSampleObjects(PATH[0]);
  await writeFile(settings, JSON.stringify({ port, ...certificate, installed, types: TYPES }));
  const api = startProcess(process.execPath, [join(import.meta.dirname, 'simulated-api.ts'), settings]);
  await api.waitFor('the simulated API server', () => api.output().includes('listening'));

  async function callApi(method: string, path: string, body?: Json): Promise<Json> {
    const headers = { authorization: `Bearer ${hub.token}`, 'content-type': 'application/json' };
    const reply = await fetch(hub.url + path, { method, headers, body: JSON.stringify(body) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${method} ${path}: ${text}`);
    return reply.headers.get('content-type')?.includes('json') ? JSON.parse(text) : text;
  }
  const createCluster = (name: string, labels = {}) => {
    const cluster = {
      server: `https://127.0.0.1:${port}/${name}`,
      'certificate-authority-data': btoa(certificate.cert),
    };
    const kubeconfig = JSON.stringify({
      clusters: [{ name, cluster }],
      users: [{ name, user: { token: name } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      'current-context': name,
    });
    const metadata = { name, labels: { name, ...labels } };
    return { apiVersion: 'fleetstep/v1', kind: 'Cluster', metadata, spec: { kubeconfig } };
  };
  await pMap(
    Array.from({ length: size }, (_, index) => `c${index}`),
    (name) => callApi('POST', '/api/v1/clusters', createCluster(name)),
    { concurrency: 32 },
  );
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, PATH)]);

  const redis = new Redis(valkey.url);
  return {
    hub,
    workers,
    api,
    call: callApi,
    clusterOf: createCluster,
    /** A number from Valkey's INFO. */
    info: async (name: string) => Number(new RegExp(`^${name}:(.*)`, 'm').exec(await redis.info())![1]),
    async stop() {
      redis.disconnect();
      if (process.env.BENCH_NODE_OPTIONS) await Promise.all(workers.map((worker) => worker.stop('SIGTERM')));
      await Promise.all([hub.stop(), api.stop()]);
      await valkey.stop();
    },
  };
}
