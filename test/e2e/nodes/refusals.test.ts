import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createKubeClient } from '#kube';
import type { Json } from '#sandbox';
import { RELEASES } from '#test';
import { createHop } from '../../../libs/drivers/test/driver-harness.js';
import { CLAIM, createPlanFile, MID, NEW, createPlan, SERVER } from './fake-nodes.js';
import { startNodesCluster } from './cluster-fixture.js';
import { PATCH, getRefusals, createProductFixtures, UP } from './product-fixtures.js';

const { cluster, machines, connection, addPod, removePod } = await startNodesCluster();
const { api, kubelet } = cluster;
const { subjectOf, kubelets, byHash } = createProductFixtures(connection);

test('nodes of a Cluster API Machine, or of a running controller, are managed elsewhere', async () => {
  await machines.reset({ a: {} });
  const subject = kubelets(createPlan('p'));
  await addPod('controller', 'a', {
    labels: { 'upgrade.cattle.io/controller': 'system-upgrade-controller' },
  });
  expect(await getRefusals(subject)).toEqual([
    expect.stringMatching(/^managed-elsewhere: .*Pod\/default\/controller/),
  ]);
  await removePod('controller');
  expect(await getRefusals(subject)).toEqual([]);
  await api.patch('/api/v1/nodes/a', { metadata: { annotations: { 'cluster.x-k8s.io/machine': 'md-0' } } });
  expect(await getRefusals(subject)).toEqual([
    expect.stringMatching(/^managed-elsewhere: Cluster API Machines own a,/),
  ]);
});

test('a disabled node is left out, unless it is a server or would fall too far behind', async () => {
  const disabled = { 'plan.upgrade.cattle.io/p': 'disabled' };
  await machines.reset({ a: {}, b: disabled });
  await kubelet.setNode('a', { version: MID });
  const subject = kubelets(createPlan('p'));
  expect((await subject.observe()).versions).toEqual([MID]);
  // What someone else has upgraded is only labelled.
  expect(await subject.run(UP)).toMatchObject({
    progress: { state: 'healthy' },
    notes: [expect.stringMatching(/: b$/)],
  });
  expect((await machines.node('a')).metadata.labels['plan.upgrade.cattle.io/p']).toMatch(/^[0-9a-f]{56}$/);
  expect((await cluster.writes()).map(({ verb, name }) => `${verb} ${name}`)).toEqual(['patch a']);

  await kubelet.setNode('b', { version: 'v1.28.9+k3s1' });
  expect(await getRefusals(subject)).toEqual([]);
  expect(await getRefusals(subject, [createHop(MID, NEW)])).toEqual([
    expect.stringMatching(/^skew: .*older than 1.29/),
  ]);
  await api.patch('/api/v1/nodes/b', { metadata: { labels: SERVER } });
  expect(await getRefusals(subject)).toEqual([
    expect.stringMatching(/^skew: No Plan selects these servers.*: b\./),
  ]);
});

test('no server is upgraded while another is down, and other distributions are never touched', async () => {
  await machines.reset({ a: SERVER, b: SERVER });
  await kubelet.setNode('b', { version: NEW, ready: false });
  const subject = kubelets(createPlan('p'));
  expect((await subject.observe()).health).toEqual({ state: 'degraded', message: 'Not Ready: b' });
  expect((await subject.run(UP, { timeout: 200 })).progress).toMatchObject({
    reason: expect.stringContaining('other servers are not Ready: b'),
  });
  expect(await cluster.writes()).toEqual([]);

  await machines.reset({ a: {} }, 'v1.30.4-eks-a737599');
  expect((await subject.observe()).installed).toBe(false);
  expect(await getRefusals(byHash(createPlan('p')), [createHop('earlier', MID)])).toEqual([
    expect.stringMatching(/^skew: .*version: kubelet/),
  ]);
});

test("a Plan's own window blocks its nodes, and reports until when", async () => {
  await machines.reset({ a: {} });
  const day = (new Date().getUTCDay() + 3) % 7;
  const { progress } = await kubelets(
    createPlan('p', { window: { days: [day], startTime: '9pm', endTime: '23:00' } }),
  ).run(UP);
  expect(progress.state).toBe('suspended');
  const opening = new Date((progress as Json).wait.until);
  expect([opening.getUTCDay(), opening.getUTCHours()]).toEqual([day, 21]);
  expect(await cluster.writes()).toEqual([]);
});

test('what the server would reject, or the credentials may not do, is refused in the plan', async () => {
  await machines.reset({ a: {} });
  expect(await getRefusals(kubelets(createPlan('p', { tolerations: [{ operator: 'Sometimes' }] })))).toEqual([
    expect.stringMatching(/^invalid-object: The API server rejects the Job of the Plan p: .*Sometimes/),
  ]);
  const enforce = (level) =>
    api.patch('/api/v1/namespaces/system-upgrade', {
      metadata: { labels: { 'pod-security.kubernetes.io/enforce': level } },
    });
  await enforce('baseline');
  await expect
    .poll(() => getRefusals(kubelets(createPlan('p'))))
    .toEqual([expect.stringMatching(/^forbidden: .*level baseline/)]);
  await enforce('privileged');
  await cluster.kubectl([
    'create',
    'clusterrole',
    'look',
    '--verb=get,list,watch',
    '--resource=nodes,pods,namespaces,jobs',
  ]);
  await cluster.kubectl(['create', 'clusterrolebinding', 'look', '--clusterrole=look', '--user=restricted']);
  const via = createKubeClient(cluster.kubeconfig('restricted'));
  const subject = subjectOf({ nodes: [createPlanFile(createPlan('p', { drain: {} }))] }, { via });
  await expect
    .poll(() => getRefusals(subject, [PATCH]))
    .toEqual([
      expect.stringMatching(
        /^forbidden: .*patch nodes, create jobs in system-upgrade, .*create pods\/eviction/,
      ),
    ]);
  await via.close();
});

test.skipIf(!RELEASES)('every example Plan yields a Job that the API server accepts', async () => {
  const root = join(RELEASES, 'system-upgrade-controller');
  const paths = (await readdir(root, { recursive: true })).filter((path) => /examples\/.*\.yaml$/.test(path));
  const expected = ['k3s-upgrade', 'kernel-upgrade', 'node-role.kubernetes.io/worker']
    .concat(['bionic', 'kernel'].map((plan) => `plan.upgrade.cattle.io/${plan}`))
    .map((key) => [key, 'true']);
  await machines.reset({
    a: { ...Object.fromEntries(expected), ...SERVER },
    b: Object.fromEntries(expected),
  });
  let plans = 0;
  for (const file of paths) {
    const nodes = [{ file, text: await readFile(join(root, file), 'utf8') }];
    const k3s = file.includes('k3s');
    const subject = subjectOf(k3s ? { nodes, version: 'kubelet', versions: [MID] } : { nodes });
    expect(await getRefusals(subject, [k3s ? UP : PATCH]), file).toEqual([]);
    plans += nodes[0]!.text.match(/^kind: Plan$/gm)!.length;
  }
  const tried = (await cluster.requests()).filter(({ resource, dryRun }) => resource === 'jobs' && dryRun);
  expect(plans).toBeGreaterThanOrEqual(7);
  expect(tried.map(({ status }) => status)).toEqual(Array(plans).fill(201));
  expect((await machines.node('a')).metadata.annotations?.[CLAIM]).toBeUndefined();
});
