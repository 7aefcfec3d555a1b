import { afterAll, beforeAll, expect, test } from 'vitest';
import { installSample, startCluster, writeSampleProduct } from '#sandbox';
import { startHub } from '#test';

const API_SERVICE = '/apis/apiregistration.k8s.io/v1/apiservices/v1.metrics.example.com';
let hub, cluster;

/** Adds a DaemonSet, and an APIService that is Available for as long as it names no Service. */
function addObjects(objects, version) {
  const labels = { app: 'agent' };
  const containers = [{ name: 'agent', image: `example.com/beacon/agent:${version}` }];
  const template = { metadata: { labels }, spec: { containers, tolerations: [{ operator: 'Exists' }] } };
  objects.push(
    {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      metadata: { name: 'agent', namespace: 'beacon' },
      spec: { selector: { matchLabels: labels }, template },
    },
    {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.metrics.example.com' },
      spec: { group: 'metrics.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 },
    },
  );
}

beforeAll(async () => {
  [hub, cluster] = await Promise.all([startHub(), startCluster({ name: 'edge', nodes: 3 })]);
  const product = await writeSampleProduct(hub.directory, ['v1.1.0', 'v1.2.0'], { edit: addObjects });
  await Promise.all([
    installSample(cluster, 'v1.1.0', addObjects),
    hub.addCluster(cluster),
    hub.ok(['apply', '-f', product]),
  ]);
});
afterAll(() => Promise.all([hub, cluster].map((each) => each?.stop())));

async function getConditions() {
  const { items } = await hub.json('versions beacon --refresh');
  return Object.fromEntries(items[0].conditions.map((condition) => [condition.type, condition]));
}

test('a node that is not Ready blocks neither an upgrade nor its rollback, and is listed', async () => {
  const { items: pods } = await cluster.api.get('/api/v1/namespaces/beacon/pods?labelSelector=app!=agent');
  const node = ['node-1', 'node-2', 'node-3'].find((name) =>
    pods.every(({ spec }) => spec.nodeName !== name),
  );
  await cluster.kubelet.disconnectNode(node);
  const warning = `nodes that are not Ready: ${node}`;

  await hub.apply({ kind: 'Rollout', metadata: { name: 'up' }, spec: { product: 'beacon', to: '1.2' } });
  await hub.ok('rollout wait up --timeout 90s');
  expect((await hub.run('rollout status up')).stdout).toContain(warning);
  expect((await getConditions()).Available).toMatchObject({
    status: 'True',
    message: expect.stringContaining(warning),
  });

  await hub.ok('rollout rollback up');
  expect((await hub.json('versions beacon --refresh')).items[0].version).toBe('v1.1.0');
});

test('an APIService that is not Available is reported, refused, and never ends in success', async () => {
  await cluster.api.patch(API_SERVICE, { spec: { service: { namespace: 'beacon', name: 'absent' } } });
  const message = 'APIService/v1.metrics.example.com: Available is False';
  await expect.poll(getConditions).toMatchObject({
    Available: { status: 'False' },
    Degraded: { message: expect.stringContaining(message) },
  });
  expect((await hub.run('plan beacon --to 1.2')).stdout).toContain(message);

  const { code, stdout } = await hub.run('upgrade beacon --to 1.2 --yes --allow-unhealthy --hop-timeout 8s');
  expect(code).not.toBe(0);
  expect(stdout).toContain('Unverified');
});
