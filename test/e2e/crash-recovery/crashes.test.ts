import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { installSample, startCluster, waitFor, writeSampleProduct } from '#sandbox';
import { startHub, startValkey } from '#test';
import { startFaultProxy } from './fault-injection-proxy.js';

const [OLD, GOOD, BROKEN] = ['v1.1.3', 'v1.2.2', 'v1.2.1'];
const RECORD = '/api/v1/namespaces/kube-system/configmaps/fleetstep-beacon';
const CRD = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

let cluster, valkey, hub, redis, faultProxy;
let workers = [];
let rollouts = 0;
let lastReason;

async function addWorker() {
  workers.push(await hub.startWorker({ FLEETSTEP_LEASE: '2s' }));
}

beforeAll(async () => {
  [cluster, valkey] = await Promise.all([startCluster({ name: 'solo' }), startValkey()]);
  hub = await startHub({ redis: valkey.url, worker: false });
  redis = new Redis(valkey.url).on('error', () => {});
  faultProxy = await startFaultProxy(cluster, hub.directory);
  await Promise.all([addWorker(), addWorker()]);
  await hub.ok(['cluster', 'add', 'solo', '--kubeconfig', faultProxy.kubeconfig]);
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, [OLD, BROKEN, GOOD])]);
  cluster.kubelet.setRule((image) => (image.endsWith(BROKEN) ? 'pull-error' : undefined));
});

afterAll(async () => {
  redis?.disconnect();
  faultProxy?.stop();
  await hub?.stop();
  await Promise.all([cluster?.stop(), valkey?.stop()]);
});

async function callApi(path, body?) {
  const headers = { authorization: `Bearer ${hub.token}`, 'content-type': 'application/json' };
  const init = body ? { method: 'POST', body: JSON.stringify(body) } : {};
  return (await fetch(`${hub.url}/api/v1/${path}`, { headers, ...init })).json();
}

async function findWriter() {
  const pid = Number((await redis.get('fleetstep:lease:cluster:solo'))?.split('/')[1]);
  return workers.find((worker) => worker.pid === pid);
}

async function killWriter() {
  const doomed = await findWriter();
  if (!doomed) return;
  workers = workers.filter((worker) => worker !== doomed);
  await doomed.stop();
  await addWorker();
}

/** Everything that an upgrade or its rollback could leave behind, without what differs between any two runs. */
async function readContents() {
  const collections = [
    '/apis/apps/v1/namespaces/beacon/deployments',
    '/api/v1/namespaces/beacon/configmaps',
    CRD,
  ];
  const lists = await Promise.all(collections.map((path) => cluster.api.get(path)));
  const objects = lists
    .flatMap(({ items }) => items)
    .map(({ metadata, spec, data }) => ({ name: metadata.name, spec, data }));
  return { objects, record: (await cluster.api.find(RECORD))?.data };
}

async function waitForEnd(name) {
  await waitFor(`${name} to end`, async () => (await callApi(`rollouts/${name}`)).status?.endedAt);
  const [{ status }, { items }] = await Promise.all([
    callApi(`rollouts/${name}`),
    callApi(`rollouts/${name}/clusters`),
  ]);
  const [{ phase, version, hops, reason }] = items;
  lastReason = reason;
  return {
    rollout: status.phase,
    phase,
    version,
    hops: hops.map(({ outcome }) => outcome),
    ...(await readContents()),
  };
}

/** Upgrades a fresh install, and calls `disturb` with the number of each write. */
async function run(to, disturb = async (_write: number) => {}) {
  if (await cluster.api.find(RECORD)) await cluster.api.delete(RECORD);
  await installSample(cluster, OLD);
  const name = `run-${++rollouts}`;
  const writes = [];
  faultProxy.onWrite = (write) => disturb(writes.push(write));
  await callApi('rollouts', {
    apiVersion: 'fleetstep/v1',
    kind: 'Rollout',
    metadata: { name },
    spec: { product: 'beacon', to },
  });
  return { name, writes, result: await waitForEnd(name) };
}

describe.each([
  { what: 'a hop', to: GOOD, expected: { rollout: 'Succeeded', phase: 'Succeeded', version: GOOD } },
  { what: 'a rollback', to: BROKEN, expected: { rollout: 'Failed', phase: 'RolledBack', version: OLD } },
])('$what', ({ to, expected }) => {
  let calm;
  /** The hop's own writes are tried with the good release. The rollback begins with the first that repeats. */
  let firstWrite;

  beforeAll(async () => {
    calm = await run(to);
    firstWrite = to === GOOD ? 1 : calm.writes.findIndex((write, at) => calm.writes.indexOf(write) < at) + 1;
  });

  test('reaches the expected state with no fault', () => {
    expect(calm.result, lastReason).toMatchObject(expected);
    expect(firstWrite).toBeGreaterThan(0);
    expect(calm.writes.length - firstWrite).toBeGreaterThanOrEqual(3);
  });

  test(
    'reaches the same state whichever write its worker is killed after',
    { timeout: 600_000 },
    async () => {
      for (let fatal = firstWrite; fatal <= calm.writes.length; fatal++) {
        const before = workers.map(({ pid }) => pid);
        const { result } = await run(to, async (write) => (write === fatal ? killWriter() : undefined));
        expect(workers.map(({ pid }) => pid)).not.toEqual(before);
        expect(result, `killed after ${calm.writes[fatal - 1]}: ${lastReason}`).toEqual(calm.result);
      }
    },
  );

  test('reaches the same state when Redis restarts during the hop', async () => {
    const { result } = await run(to, async (write) =>
      write === firstWrite + 1 ? valkey.restart() : undefined,
    );
    expect(result, lastReason).toEqual(calm.result);
  });

  if (to === BROKEN)
    test('is rolled back although its worker died in the middle of the hop', async () => {
      const { result } = await run(to, async (write) =>
        write === firstWrite - 2 ? killWriter() : undefined,
      );
      expect(result, lastReason).toEqual(calm.result);
    });

  if (to === GOOD)
    test('is not written by a worker that resumes after its lease expired', async () => {
      let sleeper;
      const { name, result } = await run(to, async (write) => {
        if (write !== 2) return;
        sleeper = await findWriter();
        sleeper.signal('SIGSTOP');
      });
      expect(result, lastReason).toEqual(calm.result);

      // From here on, the suspended worker's remaining writes would change the cluster.
      await hub.ok(`rollout rollback ${name}`);
      const [undone, attempts] = [await waitForEnd(name), faultProxy.attempts];
      const [other] = workers.filter((worker) => worker !== sleeper);
      await other.stop('SIGTERM');
      workers = [sleeper];
      sleeper.signal('SIGCONT');
      // Only the suspended worker can handle this, and it reads the response to its write first.
      expect((await hub.json('versions beacon --refresh')).items[0].version).toBe(OLD);
      expect(faultProxy.attempts).toBe(attempts);
      expect(await waitForEnd(name)).toEqual(undone);
      await addWorker();
    });
});
