import { expect, test } from 'vitest';
import { ApiError } from '#kube';
import { computeSecretHash } from '#objects';
import type { Json } from '#sandbox';
import { createPlanFile, MID, NEW, OLD, createPlan } from './fake-nodes.js';
import { startNodesCluster } from './cluster-fixture.js';
import { PATCH, getRefusals, createProductFixtures, UP } from './product-fixtures.js';

const { cluster, machines, connection, podsPath, addPod, removePod } = await startNodesCluster();
const { api, kubelet } = cluster;
const { kubelets, byHash, subjectOf } = createProductFixtures(connection);
const listUpgrades = () => machines.runs.map(({ plan, node }) => `${plan} ${node}`);

test('a disruption budget blocks a drain and is named, and at the timeout the node is uncordoned', async () => {
  await machines.reset({ a: {} });
  await addPod('web-0', 'a', { labels: { app: 'web' } });
  const budgets = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
  await api.create(budgets, {
    metadata: { name: 'web-budget' },
    spec: { minAvailable: 1, selector: { matchLabels: { app: 'web' } } },
  });
  await expect.poll(async () => (await api.get(`${budgets}/web-budget`)).status.currentHealthy).toBe(1);

  const hurried = kubelets(createPlan('p', { drain: { force: true, timeout: '1s' } }));
  expect((await hurried.run(UP)).progress).toMatchObject({
    state: 'failed',
    reason: expect.stringMatching(/^Node\/a, Plan p: not drained in 1s: Pod\/default\/web-0 .*web-budget/),
  });
  expect([await machines.cordoned(), await machines.claimed(), listUpgrades()]).toEqual([[], [], []]);

  // With a long timeout it waits, and continues once the budget allows an eviction.
  let lifting;
  const report = (line) => {
    if (line.includes('web-budget'))
      lifting ??= api.patch(`${budgets}/web-budget`, { spec: { minAvailable: 0 } });
  };
  const patient = kubelets(createPlan('p', { drain: { force: true } }));
  expect((await patient.run(UP, { report })).progress.state).toBe('healthy');
  expect(lifting).toBeDefined();
  expect(await api.find(`${podsPath}/web-0`)).toBeUndefined();
  const removals = (await cluster.writes()).filter(({ resource }) => resource === 'pods');
  expect(removals.map(({ verb, subresource }) => `${verb} ${subresource}`)).toEqual(['create eviction']);
});

test('a drain respects its podSelector, and a pod that would be lost refuses the plan', async () => {
  await machines.reset({ a: {} });
  await addPod('bare', 'a');
  await addPod('cache', 'a', { labels: { tier: 'cache' } });
  expect(await getRefusals(kubelets(createPlan('p', { drain: {} })))).toEqual([
    expect.stringMatching(/^data-loss: Node\/a cannot be drained: Pod\/default\/bare has no controller/),
  ]);
  const drain = {
    force: true,
    disableEviction: true,
    gracePeriod: 5,
    podSelector: { matchLabels: { tier: 'cache' } },
  };
  expect((await kubelets(createPlan('p', { drain })).run(UP)).progress.state).toBe('healthy');
  const removals = (await cluster.writes()).filter(({ resource }) => resource === 'pods');
  expect(removals.map(({ verb, name }) => `${verb} ${name}`)).toEqual(['delete cache']);
  await removePod('bare');
});

test('Plans run in sequence, respect their concurrency, and keep a cordon that someone else set', async () => {
  await machines.reset({ a: {}, b: {}, c: {} });
  await api.patch('/api/v1/nodes/b', { spec: { unschedulable: true } });
  const waits = { image: 'example.com/upgrade', args: ['prepare', 'kernel'] };
  const subject = byHash(
    createPlan('packages', {
      nodeSelector: { matchLabels: { 'kubernetes.io/hostname': 'a' } },
      prepare: waits,
    }),
    createPlan('kernel', { concurrency: 2 }),
  );
  const { progress, rounds } = await subject.run(PATCH);
  expect([progress.state, rounds, machines.peak]).toEqual(['healthy', 3, 2]);
  expect([...listUpgrades().slice(0, 3).sort(), listUpgrades()[3]]).toEqual([
    'kernel a',
    'kernel b',
    'kernel c',
    'packages a',
  ]);
  expect(machines.runs.map(({ pod }) => pod.spec.initContainers)).toEqual(Array(4).fill(undefined));
  expect([await machines.cordoned(), await machines.claimed()]).toEqual([['b'], []]);

  await cluster.clearAudit();
  expect(await subject.run(PATCH)).toMatchObject({ rounds: 0, progress: { state: 'healthy' } });
  expect(await cluster.writes()).toEqual([]);
  expect((await subject.observe('noble')).versions).toEqual(['noble']);
});

test('a worker that dies at any write is followed by one that upgrades no node twice', async () => {
  await machines.reset({ a: {} });
  const subject = kubelets(createPlan('p', { postCompleteDelay: '10ms' }));
  let deaths = 0;
  for (;;) {
    const outcome = await subject.run(UP, { writer: subject.dyingWriter(1) }).catch((error) => error);
    if (!(outcome instanceof Error)) break;
    expect(outcome.message).toBe('killed');
    // Meanwhile another product does not touch the cluster's nodes.
    if (deaths++ === 0) {
      expect((await byHash(createPlan('os')).run(PATCH)).progress).toMatchObject({
        state: 'suspended',
        wait: { reason: 'Waiting for the Plan p of k3s to finish Node/a' },
      });
    }
  }
  expect(deaths).toBeGreaterThanOrEqual(3);
  expect([listUpgrades(), await machines.cordoned(), await machines.claimed()]).toEqual([['p a'], [], []]);
});

test.each([
  ['sets the kubelet', () => kubelets(createPlan('p')), UP],
  ['runs by hash', () => byHash(createPlan('p')), PATCH],
])('a reboot that kills the pod is judged by the Node, for a Plan that %s', async (_, make, move) => {
  await machines.reset({ a: {} });
  machines.script = ({ exit }) => kubelet.setNode('a', { ready: false }).then(() => exit(255));
  let booting;
  const report = (line) => {
    if (line.includes('was interrupted')) booting ??= kubelet.setNode('a', { version: MID, rebooted: true });
  };
  expect((await make().run(move, { report })).progress.state).toBe('healthy');
  expect([listUpgrades(), await machines.cordoned()]).toEqual([['p a'], []]);
});

test('a Job that succeeds while the version stays is a failure, and a retry uncordons the node', async () => {
  await machines.reset({ a: {}, b: {} });
  machines.script = ({ exit }) => exit(0);
  const subject = kubelets(
    createPlan('p', { nodeSelector: { matchLabels: { 'kubernetes.io/hostname': 'a' } } }),
  );
  const { change } = await subject.plan([UP]);
  // The first worker stops once the Job has ended, so that the second's short timeout races with nothing.
  const stopper = new AbortController();
  const report = (line) => line.includes('succeeded') && stopper.abort(new Error('stopped'));
  await expect(subject.execute(change, { report, signal: stopper.signal })).rejects.toThrow('stopped');
  expect((await subject.run(UP, { timeout: 100 })).progress).toMatchObject({
    state: 'failed',
    reason: expect.stringMatching(
      /its Job succeeded, but the node still runs v1.30.4\+k3s1 .*It stays cordoned$/,
    ),
    detail: expect.stringContaining('starting example.com/upgrade:v1.31.2-k3s1'),
  });
  expect(await machines.cordoned()).toEqual(['a']);
  expect(await getRefusals(byHash(createPlan('os')), [PATCH])).toEqual([
    expect.stringMatching(/^busy: Node\/a /),
  ]);

  machines.script = machines.upgrades;
  const { progress, notes } = await subject.run(UP);
  expect([listUpgrades(), await machines.cordoned(), await machines.claimed()]).toEqual([
    ['p a', 'p a'],
    [],
    [],
  ]);
  // No Plan selects the other node: it is listed, and the cluster is not done.
  expect(notes).toContainEqual(expect.stringContaining('No Plan selects b'));
  expect(progress).toMatchObject({
    state: 'unverified',
    reason: expect.stringContaining('selects them: b.'),
  });
  expect(await machines.versions()).toEqual({ a: MID, b: OLD });
});

test('an image that cannot be pulled fails at once, and no other node is started', async () => {
  await machines.reset({ a: {}, b: {} });
  const { progress } = await kubelets(createPlan('p', { upgrade: { image: 'example.com/pull-error' } })).run(
    UP,
  );
  expect(progress).toMatchObject({ state: 'failed', reason: expect.stringContaining('ImagePullBackOff') });
  expect([await machines.cordoned(), await machines.claimed()]).toEqual([[], []]);
  expect((await api.get('/apis/batch/v1/namespaces/system-upgrade/jobs')).items).toEqual([]);
  expect((await cluster.writes()).filter(({ name }) => name === 'b')).toEqual([]);
});

test('a prepare runs before the cordon, and a Secret beside the Plan is part of the hash', async () => {
  await machines.reset({ a: {} });
  const cordons: Json[] = [];
  machines.script = async (upgrade) => {
    cordons.push([upgrade.container, await machines.cordoned()]);
    await upgrade.exit(0);
  };
  const plan = createPlan('os', {
    prepare: { image: 'example.com/fetch:1' },
    secrets: [{ name: 'os.script' }],
    postCompleteLabels: { 'example.com/os': '$(LATEST_VERSION)' },
  });
  const withScript = (stringData) =>
    byHash(plan, { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'os.script' }, stringData });
  expect(await getRefusals(byHash(plan), [PATCH])).toEqual([
    expect.stringMatching(/^missing-dependency: .*os.script/),
  ]);

  const first = withScript({ 10: 'ten', 9: '<nine>' });
  expect((await first.run(PATCH)).progress.state).toBe('healthy');
  expect(cordons).toEqual([
    ['prepare', []],
    ['upgrade', ['a']],
  ]);
  expect((await machines.node('a')).metadata.labels['example.com/os']).toBe('noble');
  const getRoundCount = async (subject) => (await subject.plan([PATCH])).rounds;
  expect([
    await getRoundCount(first),
    await getRoundCount(withScript({ 9: '' })),
    await getRoundCount(withScript({ 9: 'new' })),
  ]).toEqual([0, 0, 1]);

  const literals = ['--from-literal=10=ten', '--from-literal=9=<nine>', '--type=Opaque'];
  const named = await cluster.kubectl(
    ['create', 'secret', 'generic', 'os.script', '--append-hash', '--dry-run=client', '-o', 'name'].concat(
      literals,
    ),
  );
  const live = await api.get('/api/v1/namespaces/system-upgrade/secrets/os.script');
  expect(named.trim()).toBe(`secret/os.script-${computeSecretHash(live)}`);
});

test('the longest names, and names that differ only at their end, produce valid and distinct Job names', async () => {
  const long = `${'n'.repeat(60)}.${'m'.repeat(60)}.${'o'.repeat(60)}.${'p'.repeat(60)}`;
  const names = [`${long}.eu`, `${long}.us`, 'a.eu', 'a.us'];
  await machines.reset(Object.fromEntries(names.map((name) => [name, { 'kubernetes.io/hostname': 'same' }])));
  expect((await kubelets(createPlan(`${long}.plan`, { concurrency: 4 })).run(UP)).progress.state).toBe(
    'healthy',
  );
  expect(machines.runs.map(({ node }) => node).sort()).toEqual(names.sort());
  expect(Object.values(await machines.versions())).toEqual([MID, MID, MID, MID]);
});

test('a node that is reverted fails the soak, or the hop if that still runs', async () => {
  await machines.reset({ a: {}, b: {} });
  const subject = kubelets(createPlan('p'));
  machines.script = async (upgrade) => {
    if (upgrade.node === 'b') await kubelet.setNode('a', { version: OLD });
    await machines.upgrades(upgrade);
  };
  expect((await subject.run(UP)).progress).toEqual({
    state: 'failed',
    reason: `Reverted after the upgrade to ${MID}: a runs ${OLD}`,
  });
  expect(await subject.probe(MID, 0)).toEqual({ reason: expect.stringContaining(`a runs ${OLD}`) });

  expect((await subject.run(UP)).progress.state).toBe('healthy');
  expect(await subject.probe(MID, 0)).toBeUndefined();
});

test('a Job that installs another version fails, and no other node follows', async () => {
  await machines.reset({ a: {}, b: {} });
  machines.script = (upgrade) => machines.upgrades({ ...upgrade, version: NEW });
  const subject = kubelets(createPlan('p'));
  expect((await subject.run(UP)).progress).toMatchObject({
    state: 'failed',
    reason: expect.stringContaining(`runs ${NEW}, not ${MID}`),
  });
  expect(await machines.versions()).toEqual({ a: NEW, b: OLD });

  await kubelet.setNode('b', { version: NEW });
  expect((await subject.run(UP)).progress).toMatchObject({ state: 'unverified' });
  expect(await subject.probe(MID, 0)).toBeDefined();
});

test('a transient error on an eviction is thrown, and the next attempt finishes the node', async () => {
  await machines.reset({ a: {} });
  await addPod('evicted', 'a');
  const subject = kubelets(createPlan('p', { drain: { force: true, timeout: '5s' } }));
  const writer = connection.writer(() => {});
  for (const status of [500, 429]) {
    const error = new ApiError(status, { message: 'etcdserver: request timed out' });
    const failingWriter = { ...writer, evict: () => Promise.reject(error) };
    await expect(subject.run(UP, { writer: failingWriter })).rejects.toBe(error);
  }
  // The second create stands for a retry whose first attempt was applied.
  const create = (object, options) =>
    writer.create(object, options).then(() => writer.create(object, options));
  expect((await subject.run(UP, { writer: { ...writer, create } })).progress.state).toBe('healthy');
  expect([listUpgrades(), await machines.cordoned()]).toEqual([['p a'], []]);
});

test('a node with a more recent build than the target is refused before any write', async () => {
  await machines.reset({ a: {}, b: {} });
  await kubelet.setNode('b', { version: 'v1.30.14+k3s1' });
  const buildMonths = { '2024-08': [OLD], '2024-10': [MID], '2025-06': ['v1.30.14+k3s1'] };
  const subject = subjectOf({
    version: 'kubelet',
    versions: [MID],
    buildMonths,
    nodes: [createPlanFile(createPlan('p'))],
  });
  expect(await getRefusals(subject)).toEqual([expect.stringMatching(/^incompatible: .*before v1.30.14/)]);
});
