import { afterAll, beforeAll, expect, it } from 'vitest';
import { startCluster, writeSampleProduct } from '#sandbox';
import { startHub, startValkey } from '#test';
import { buildKubeconfig } from '../../../apps/hub/test/support.js';

let cluster, valkey, hub;
beforeAll(async () => {
  [cluster, valkey] = await Promise.all([
    startCluster({ name: 'good', controllers: false }),
    startValkey(['--appendonly', 'no']),
  ]);
  hub = await startHub({ redis: valkey.url, worker: false });
  await hub.addCluster(cluster, '--label', 'env=good');
});
afterAll(async () => {
  await hub?.stop();
  await Promise.all([cluster?.stop(), valkey?.stop()]);
});

async function doctor(flags = '') {
  const { code, stdout } = await hub.run(`doctor -o json ${flags}`.trim());
  const amiss = JSON.parse(stdout).items.filter(({ state }) => state !== 'ok');
  const found = amiss.map(({ cluster, subject, state, message }) => [
    `${state} ${cluster ?? 'hub'} ${subject}`,
    message,
  ]);
  return { code, ...Object.fromEntries(found) };
}
async function startWorker(env) {
  const worker = await hub.startWorker(env);
  await worker.waitFor('the worker', () => worker.output().includes('is ready'));
  return worker;
}
const matchFinding = (text) => expect.stringContaining(text);
const STORE = { 'warning hub store': matchFinding('appendonly yes') };

it('finds a store that is not durable, and that no worker runs', async () => {
  expect(await doctor()).toEqual({
    ...STORE,
    code: 1,
    'problem hub workers': matchFinding('fleetstep worker'),
    'warning hub clusters': matchFinding('Only a worker'),
  });
});

it('reports a missing executable only once a Product needs it, and names the worker', async () => {
  const [bare] = await Promise.all([startWorker({ PATH: '' }), startWorker()]);
  expect(await doctor()).toEqual({ ...STORE, code: 0 });
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, ['v1.1.3'], { spec: { helm: {} } })]);
  expect(await doctor()).toEqual({
    ...STORE,
    code: 1,
    'problem hub helm': expect.stringMatching(`beacon.* on [^,]+/${bare.pid}.$`),
  });
  await bare.stop();
});

it('finds clusters that are unreachable, are missing permissions, or are registered twice', async () => {
  const add = (name, input) => hub.ok(['cluster', 'add', name, '--kubeconfig', '-'], { input });
  await add('gone', buildKubeconfig({ token: 't' }, valkey.url.replace('redis', 'https')));
  await add('weak', cluster.kubeconfig('restricted'));
  await cluster.kubectl('create clusterrole look --verb get --resource namespaces'.split(' '));
  await cluster.kubectl('create clusterrolebinding look --clusterrole look --user restricted'.split(' '));
  await expect
    .poll(() => doctor())
    .toMatchObject({
      code: 1,
      'problem gone connection': matchFinding('Cannot reach'),
      'problem weak rights': matchFinding('ConfigMap/kube-system/fleetstep-beacon'),
      'problem good identity': matchFinding('good and weak are one cluster'),
    });
  await hub.ok('delete cluster weak');
  expect(await doctor('-l env=good')).toEqual({ ...STORE, code: 0 });
  expect(await hub.ok('doctor -l env=good')).toMatch(/ok +connection +good: Kubernetes v1\./);
});
