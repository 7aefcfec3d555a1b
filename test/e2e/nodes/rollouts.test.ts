import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { installSample, listen, startCluster, writeSampleProduct, type Json } from '#sandbox';
import { RELEASES, startHub } from '#test';
import {
  createPlanFile,
  startFakeNodes,
  MID,
  NEW,
  OLD,
  createPlan,
  SERVER,
  type Upgrade,
} from './fake-nodes.js';

const [hub, cluster] = await Promise.all([startHub(), startCluster({ name: 'edge', nodes: 0 })]);
const machines = startFakeNodes(cluster);
afterAll(async () => {
  machines.stop();
  await Promise.all([hub.stop(), cluster.stop()]);
});
await hub.addCluster(cluster);

/** Over HTTP, since starting the CLI each time would take CPU from the cluster. */
async function callApi(method, path, body?): Promise<Json> {
  const headers = {
    authorization: `Bearer ${hub.token}`,
    ...(body && { 'content-type': 'application/json' }),
  };
  const reply = await fetch(`${hub.url}/api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text);
  return text && JSON.parse(text);
}
const resource = (kind, name, spec) => ({ apiVersion: 'fleetstep/v1', kind, metadata: { name }, spec });
const put = (kind, name, spec) =>
  callApi('PUT', `${kind.toLowerCase()}s/${name}`, resource(kind, name, spec));
const start = (name, spec) => callApi('POST', 'rollouts', resource('Rollout', name, spec));
const getEdgeStatus = async (name) => (await callApi('GET', `rollouts/${name}/clusters`)).items[0];
const waitForStatus = (name, expected) =>
  expect
    .poll(async () => (await callApi('GET', `rollouts/${name}`)).status, { interval: 100 })
    .toMatchObject(expected);
const listUpgrades = () => machines.runs.map(({ node, version }) => `${node} ${version}`);
const K3S = { preset: 'k3s', versions: [OLD, 'v1.31.1+k3s1', MID, NEW] };

test.skipIf(!RELEASES)("upstream's k3s Plans take a server and its agents across two minors", async () => {
  const chosen = { 'k3s-upgrade': 'true' };
  await machines.reset({
    'agent-1': chosen,
    'agent-2': chosen,
    'agent-3': chosen,
    server: { ...chosen, ...SERVER },
  });
  await installSample(cluster, 'v1.1.3');
  const nodes = [join(RELEASES, 'system-upgrade-controller/v0.17.0/examples/k3s-upgrade.yaml')];
  await hub.apply(resource('Product', 'k3s', { ...K3S, nodes }));

  const requires = { kubernetes: '<1.32.0' };
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, ['v1.1.3'], { spec: { requires } })]);
  const refused = await hub.run('plan k3s --to 1.32');
  expect([refused.code, refused.stdout + refused.stderr]).toEqual([
    3,
    expect.stringMatching(/incompatible.*beacon v1.1.3 on the cluster requires kubernetes "<1.32.0"/),
  ]);
  await callApi('DELETE', 'products/beacon');

  const { code, stdout, stderr } = await hub.run('upgrade k3s --to 1.32 --yes');
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining('nodes cannot be rolled back')]);
  const hopTo = (version) => [
    `server ${version}`,
    ...Array(3).fill(expect.stringMatching(`^agent-. ${version.slice(0, 6)}`)),
  ];
  expect(listUpgrades()).toEqual([...hopTo(MID), ...hopTo(NEW)]);
  expect([new Set(listUpgrades()).size, machines.peak, await machines.cordoned()]).toEqual([8, 2, []]);
  expect(new Set(Object.values(await machines.versions()))).toEqual(new Set([NEW]));
  expect((await cluster.writes()).some(({ subresource }) => subresource === 'eviction')).toBe(true);
  await cluster.settle();

  const hash = createHash('sha224').update('v1.32.1-k3s1system-upgrade').digest('hex');
  expect((await machines.node('agent-2')).metadata.labels['plan.upgrade.cattle.io/k3s-agent']).toBe(hash);
  expect(machines.runs.at(-1)?.pod.spec.containers).toMatchObject([
    { image: 'rancher/k3s-upgrade:v1.32.1-k3s1' },
  ]);
  await cluster.api.delete('/api/v1/namespaces/beacon');
});

test('Windows, pause and abort are tested before every node, and a running node finishes', async () => {
  await machines.reset({ a: SERVER, b: {}, c: {}, d: {} });
  await put('Product', 'k3s', K3S);
  const during = {
    a: () => put('Window', 'later', { from: '2999-01-01T00:00:00Z', until: '2999-01-02T00:00:00Z' }),
    b: () => callApi('POST', 'rollouts/paced/pause'),
    c: async () => {
      await expect.poll(async () => (await getEdgeStatus('paced')).reason).toContain('2 nodes to go; c: ');
      await callApi('POST', 'rollouts/paced/abort');
    },
  };
  machines.script = async (upgrade: Upgrade) => {
    await during[upgrade.node]?.();
    await machines.upgrades(upgrade);
  };
  const waitForReason = async (...done) => {
    await expect.poll(() => getEdgeStatus('paced'), { interval: 100 }).toMatchObject({ phase: 'Pending' });
    expect(listUpgrades()).toEqual(done.map((node) => `${node} ${MID}`));
    expect([await machines.cordoned(), await machines.claimed()]).toEqual([[], []]);
  };

  await start('paced', { product: 'k3s', to: '1.31' });
  await waitForStatus('paced', { phase: 'Waiting', until: '2999-01-01T00:00:00.000Z' });
  await waitForReason('a');
  await callApi('DELETE', 'windows/later');
  await waitForStatus('paced', { phase: 'Paused' });
  await waitForReason('a', 'b');
  await callApi('POST', 'rollouts/paced/resume');
  await waitForStatus('paced', { phase: 'Aborted' });
  await waitForReason('a', 'b', 'c');
  await expect(callApi('POST', 'rollouts/paced/rollback')).rejects.toThrow('nodes cannot be rolled back');

  await callApi('POST', 'rollouts/paced/retry');
  await waitForStatus('paced', { phase: 'Succeeded' });
  expect([listUpgrades().length, (await getEdgeStatus('paced')).hops.length]).toEqual([4, 1]);
});

test("a Plan with no Kubernetes version runs once per hash, and a failure halts with the Job's log", async () => {
  await machines.reset({ a: {} });
  const channel = createServer((_, response) => response.writeHead(302, { location: '/os/2025.04' }).end());
  const plan = createPlan('os', {
    channel: `http://127.0.0.1:${await listen(channel)}/stable`,
    secrets: [{ name: 'os' }],
  });
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'system-upgrade' } };
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'os' },
    stringData: { key: 'hunter2' },
  };
  await writeFile(join(hub.directory, 'os-plan.yaml'), createPlanFile(plan, secret, namespace).text);
  const path = join(hub.directory, 'os.yaml');
  await writeFile(path, JSON.stringify(resource('Product', 'os', { nodes: ['os-plan.yaml'] })));
  await hub.ok(['apply', '-f', path]);
  expect((await callApi('GET', 'products/os')).spec).toEqual({ nodes: ['os-plan.yaml'] });

  await hub.ok('upgrade os --yes');
  expect(listUpgrades()).toEqual(['a 2025.04']);
  expect(await hub.json('plan os')).toMatchObject({
    steps: [],
    upToDate: [{ cluster: 'edge', version: '2025.04' }],
  });
  expect((await hub.json('versions os')).items).toMatchObject([{ version: '2025.04' }]);
  channel.close();

  machines.script = ({ exit }) => exit(1);
  await start('broken', { product: 'os', to: 'next', hopTimeout: '12s' });
  await waitForStatus('broken', { phase: 'Failed' });
  expect(await getEdgeStatus('broken')).toMatchObject({
    phase: 'Failed',
    reason: expect.stringMatching(
      /^Node\/a, Plan os: .*stays cordoned. Not rolled back: nodes cannot be rolled back$/,
    ),
    detail: expect.stringContaining('Last log lines of upgrade:\n  starting example.com/upgrade:next'),
  });
  expect(listUpgrades()).toEqual(['a 2025.04', 'a next']);
});

test('a Plan that cannot run is refused when its Product is applied', async () => {
  const apply = (spec) => put('Product', 'bad', spec);
  await expect(apply({ nodes: ['plans.yaml'] })).rejects.toThrow('the hub opens none');
  await expect(
    apply({ nodes: [createPlanFile(createPlan('p', { upgrade: { image: 'i', env: [] } }))] }),
  ).rejects.toThrow(/plans.yaml: Plan p: spec.upgrade.env: unknown field; did you mean ..envs/);
  await expect(apply({ nodes: [createPlanFile(createPlan('p'))], files: ['*.yaml'] })).rejects.toThrow(
    'a part is of one kind',
  );
  expect(await put('Product', 'rke2', { preset: 'rke2', versions: ['v1.31.2+rke2r1'] })).toEqual({
    result: 'created',
  });
});
