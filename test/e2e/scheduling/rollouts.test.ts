import { createServer } from 'node:http';
import { afterAll, afterEach, expect, test } from 'vitest';
import { listen } from '#sandbox';
import { startFleet, getImageTags } from './fleet.js';

const fleet = await startFleet({
  canary: ['staging', 'v1.1.0'],
  east: ['prod', 'v1.1.0'],
  west: ['prod', 'v1.1.0'],
});
const { hub, start, waitForStatus, getExitCode, getRunningVersions, listWrittenClusters } = fleet;
const [staging, east, west] = fleet.clusters;
const everywhere = (version) => Array(3).fill(version);
const STAGING = { name: 'staging', clusterSelector: 'env=staging' };

/** Each test takes a release of its own, newer than any before it. */
let patch = 0;
async function publishPatch(spec) {
  const version = `v1.2.${patch++}`;
  await fleet.publishReleases(['v1.1.0', version], spec);
  return version;
}

let isPassing = () => true;
const monitor = createServer((request, response) =>
  response.writeHead(isPassing(request.url) ? 200 : 503).end(),
);
const checks = [
  {
    name: 'monitor',
    http: { url: `http://127.0.0.1:${await listen(monitor)}/{{cluster.name}}/{{version}}` },
  },
  {
    name: 'replicas',
    cel: {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      namespace: 'beacon',
      expression: 'object.status.readyReplicas >= 1',
    },
  },
];
afterAll(() => void monitor.close());
afterEach(() => {
  isPassing = () => true;
  fleet.breakRelease();
});

test('stages run in order, through a soak and an approval of the digest, and the report lists each hop', async () => {
  const to = await publishPatch({ checks });
  const prod = { name: 'prod', clusterSelector: 'env=prod', concurrency: '50%', approval: true };
  await start('staged', { to, stages: [{ ...STAGING, soak: '3s' }, prod] });

  const { digest, clusters } = await waitForStatus('staged', { phase: 'Waiting', awaitingApproval: 'prod' });
  expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(clusters.canary.hops[0].endedAt) + 3000);

  const wrong = await hub.run(`rollout approve staged --stage prod --digest ${'0'.repeat(64)}`);
  expect(wrong.code).not.toBe(0);
  expect(wrong.stderr).toContain(digest);
  expect((await hub.run('rollout wait staged --timeout 1s')).code).toBe(4);
  expect(await listWrittenClusters()).toEqual(['canary']);

  await hub.ok(`rollout approve staged --stage prod --digest ${digest}`);
  expect(await getExitCode('staged')).toBe(0);
  expect(await getRunningVersions()).toEqual(everywhere(to));

  const report = await hub.json('rollout report staged');
  expect(report).toMatchObject({
    phase: 'Succeeded',
    createdBy: 'admin',
    approvals: [{ stage: 'prod', by: 'admin' }],
  });
  const [first, second] = report.clusters
    .filter(({ stage }) => stage === 'prod')
    .map(({ hops }) => hops[0])
    .sort((a, b) => a.startedAt.localeCompare(b.startedAt));
  expect(Date.parse(first.startedAt)).toBeGreaterThanOrEqual(Date.parse(report.approvals[0].at));
  expect(Date.parse(second.startedAt)).toBeGreaterThanOrEqual(Date.parse(first.endedAt));
  expect(await hub.ok('rollout report staged -o csv')).toContain(
    `staged,beacon,east,prod,Succeeded,${to},main,v1.1.0,${to},Succeeded,`,
  );
});

test('a check that fails beforehand keeps the hop from starting, and one that fails in the soak rolls it back', async () => {
  const before = await getRunningVersions();
  const to = await publishPatch({ checks });
  const spec = { to, stages: [{ ...STAGING, soak: '10m' }] };

  isPassing = () => false;
  await start('unwell', spec);
  expect(await getExitCode('unwell')).not.toBe(0);
  expect(await hub.ok('rollout status unwell')).toContain('Check monitor failed');
  expect(await listWrittenClusters()).toEqual([]);

  isPassing = () => true;
  await start('soaked', spec);
  await waitForStatus('soaked', {
    phase: 'Waiting',
    reason: expect.stringContaining('soak'),
    until: expect.any(String),
  });
  isPassing = (path) => path !== `/canary/${to}`;
  expect(await getExitCode('soaked')).toBe(1);
  await waitForStatus('soaked', {
    clusters: { canary: { phase: 'RolledBack', reason: expect.stringContaining('returned HTTP 503') } },
  });
  expect(await listWrittenClusters()).toEqual(['canary']);
  expect(await getRunningVersions()).toEqual(before);
});

test('a Window blocks its clusters until it opens, and a freeze until it is deleted', async () => {
  const to = await publishPatch();
  const createWindow = (spec) => ({
    kind: 'Window',
    metadata: { name: 'prod' },
    spec: { clusterSelector: 'env=prod', ...spec },
  });

  await hub.apply(createWindow({ from: '2020-01-01', until: '2020-01-02' }));
  const refused = await hub.run(`plan beacon --to ${to} -o json`);
  expect([refused.code, JSON.parse(refused.stdout).blocked[0].code]).toEqual([3, 'no-window']);

  const far = '2099-01-01T04:30:00.000Z';
  await hub.apply(createWindow({ timeZone: 'Asia/Kolkata', from: '2099-01-01T10:00' }));
  expect((await hub.json('get windows')).items[0].status).toEqual({
    open: false,
    next: [{ start: far, end: null }],
  });
  const plan = await hub.json(`plan beacon --to ${to}`);
  expect(plan.openings).toEqual([
    { cluster: 'east', at: far },
    { cluster: 'west', at: far },
  ]);
  expect(Date.parse(plan.estimatedEnd)).toBeGreaterThan(Date.parse(far));

  await hub.ok('freeze incident -l env=staging --reason failover');
  await start('timed', { to });
  await waitForStatus('timed', {
    phase: 'Waiting',
    clusters: { canary: { reason: expect.stringContaining('failover') }, east: { until: far } },
  });
  expect(await listWrittenClusters()).toEqual([]);

  await hub.ok('unfreeze incident');
  await waitForStatus('timed', {
    phase: 'Waiting',
    until: far,
    clusters: { canary: { phase: 'Succeeded' } },
  });
  expect(await listWrittenClusters()).toEqual(['canary']);

  const opening = Date.now() + 3000;
  await hub.apply(createWindow({ from: new Date(opening).toISOString() }));
  expect(await getExitCode('timed')).toBe(0);
  expect(await getRunningVersions()).toEqual(everywhere(to));
  const { clusters } = await fleet.getStatus('timed');
  for (const { hops } of [clusters.east, clusters.west])
    expect(Date.parse(hops[0].startedAt)).toBeGreaterThanOrEqual(opening);
  await hub.ok('delete window prod');
});

test('a pause blocks until resume; an abort and an exceeded maxFailures block until retry', async () => {
  const before = await getRunningVersions();
  const to = await publishPatch();
  const stages = [
    { ...STAGING, approval: true },
    { name: 'prod', concurrency: 1, approval: true },
  ];
  await start('steered', { to, stages });
  await waitForStatus('steered', { awaitingApproval: 'staging' });

  await hub.ok('rollout pause steered');
  await hub.ok('rollout approve steered --stage staging');
  expect((await hub.run('rollout wait steered --timeout 1s')).code).toBe(4);
  await waitForStatus('steered', { phase: 'Paused', reason: 'Paused by admin' });
  expect(await listWrittenClusters()).toEqual([]);

  await hub.ok('rollout resume steered');
  await waitForStatus('steered', { awaitingApproval: 'prod' });
  await hub.ok('rollout abort steered');
  expect(await getExitCode('steered')).toBe(1);
  await waitForStatus('steered', { phase: 'Aborted' });
  expect(await getRunningVersions()).toEqual([to, before[1], before[2]]);

  fleet.breakRelease(to, [east, west]);
  await hub.ok('rollout retry steered');
  await waitForStatus('steered', { phase: 'Waiting', awaitingApproval: 'prod' });
  await hub.ok('rollout approve steered');
  await waitForStatus('steered', { phase: 'Failed', counts: { Succeeded: 1, RolledBack: 1, Pending: 1 } });
  expect(await getRunningVersions()).toEqual([to, before[1], before[2]]);

  fleet.breakRelease();
  await hub.ok('rollout retry steered');
  expect(await getExitCode('steered')).toBe(0);
  expect(await getRunningVersions()).toEqual(everywhere(to));
});

test('an unreachable cluster blocks only the stages after its own, and is caught up by the newest rollout', async () => {
  const to = await publishPatch();
  await west.stopApiServer();
  await start('patchy', { to, stages: [STAGING] });
  expect(await getExitCode('patchy')).toBe(4);
  await waitForStatus('patchy', {
    phase: 'Waiting',
    counts: { Succeeded: 2 },
    clusters: { west: { phase: 'Deferred' } },
  });
  expect([await getImageTags(staging), await getImageTags(east)]).toEqual([to, to]);

  const newer = await publishPatch();
  await hub.addCluster(west, '--label', 'env=first');
  await fleet.clearAudit();
  await start('held', { to: newer, stages: [{ name: 'first', clusterSelector: 'env=first' }] });
  await waitForStatus('held', {
    phase: 'Waiting',
    reason: expect.stringContaining('has no verified cluster'),
  });
  expect(await listWrittenClusters()).toEqual([]);

  await west.startApiServer();
  await waitForStatus('held', { phase: 'Succeeded' });
  expect(await getRunningVersions()).toEqual(everywhere(newer));
  await waitForStatus('patchy', { clusters: { west: { phase: 'Skipped' } } });
});

test('a retry finishes a cluster that the rollout has already moved out of its from range', async () => {
  await fleet.publishReleases(['v1.3.0', 'v1.4.0']);
  fleet.breakRelease('v1.4.0');
  await start('ranged', { from: '1.2.x', to: '1.4', clusterSelector: 'env=staging' });
  await waitForStatus('ranged', { phase: 'Failed', clusters: { canary: { version: 'v1.3.0' } } });

  fleet.breakRelease();
  await hub.ok('rollout retry ranged');
  expect(await getExitCode('ranged')).toBe(0);
  expect(await getImageTags(staging)).toBe('v1.4.0');
});
