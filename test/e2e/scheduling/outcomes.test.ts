import { createServer } from 'node:http';
import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { installSample, listen } from '#sandbox';
import { startFleet, getImageTags } from './fleet.js';

const fleet = await startFleet({ canary: ['staging', 'v1.1.0'], east: ['prod', 'v1.1.0'] });
const { hub, start, waitForStatus, getExitCode, getRunningVersions, listWrittenClusters } = fleet;
const [canary, east] = fleet.clusters;
const STAGING = { name: 'staging', clusterSelector: 'env=staging' };
const PROD = { name: 'prod', clusterSelector: 'env=prod', approval: true };
const VERSIONS = ['v1.1.0', 'v1.2.0', 'v1.3.0'];

let isPassing = (_path) => true;
const requestPaths: string[] = [];
const monitor = createServer(({ url }, response) => {
  requestPaths.push(url!);
  response.writeHead(isPassing(url) ? 200 : 500).end();
});
const monitorUrl = `http://127.0.0.1:${await listen(monitor)}`;
afterAll(() => void monitor.close());
const createCheck = (name, when?) => ({ name, when, http: { url: `${monitorUrl}/${name}/{{version}}` } });

beforeEach(async () => {
  isPassing = () => true;
  requestPaths.length = 0;
  const { items } = await fleet.read('rollouts');
  for (const { metadata } of items.filter(({ status }) => !status.endedAt)) {
    await hub.ok(`rollout abort ${metadata.name}`);
    await waitForStatus(metadata.name, { endedAt: expect.any(String) });
  }
  await Promise.all([
    fleet.publishReleases(VERSIONS),
    ...fleet.clusters.map(async (cluster) => {
      if ((await getImageTags(cluster)) !== 'v1.1.0') await installSample(cluster, 'v1.1.0');
    }),
  ]);
  await fleet.clearAudit();
});

describe('checks after a hop', () => {
  test('a check that keeps failing rolls back the hop and stops the rollout, without a soak', async () => {
    await fleet.publishReleases(VERSIONS, { checks: [createCheck('api')] });
    isPassing = (path) => path !== '/api/v1.2.0';
    await start('failing-check', { to: '1.2', hopTimeout: '6s', stages: [STAGING] });
    expect(await getExitCode('failing-check')).toBe(1);
    await waitForStatus('failing-check', {
      clusters: { canary: { phase: 'RolledBack', reason: expect.stringContaining('Check api failed') } },
    });
    expect(await getRunningVersions()).toEqual(['v1.1.0', 'v1.1.0']);
    expect(await listWrittenClusters()).toEqual(['canary']);
  });

  test('checks are polled until they pass, each only when its `when` says', async () => {
    const checks = [createCheck('both'), createCheck('pre', 'before'), createCheck('post', 'after')];
    await fleet.publishReleases(VERSIONS, { checks });
    const countRequests = (path) => requestPaths.filter((each) => each === path).length;
    isPassing = (path) => !path.endsWith('v1.2.0') || countRequests(path) > 2;
    await start('slow-check', { to: '1.3', clusterSelector: 'env=staging' });
    expect(await getExitCode('slow-check')).toBe(0);
    expect(await getImageTags(canary)).toBe('v1.3.0');
    expect([...new Set(requestPaths)].sort()).toEqual([
      ...VERSIONS.map((version) => `/both/${version}`),
      '/post/v1.2.0',
      '/post/v1.3.0',
      '/pre/v1.1.0',
      '/pre/v1.2.0',
    ]);
  });

  test('a revert by hand while checks are polled fails the hop', async () => {
    await fleet.publishReleases(VERSIONS, { checks: [createCheck('post', 'after')] });
    isPassing = () => false;
    await start('reverted', { to: '1.2', clusterSelector: 'env=staging' });
    await expect.poll(() => requestPaths).toContain('/post/v1.2.0');
    await canary.kubectl(['rollout', 'undo', '-n', 'beacon', 'deployment/beacon-api']);
    isPassing = () => true;
    await waitForStatus('reverted', { phase: 'Failed', reason: expect.stringContaining('kubectl') });
    expect(await getImageTags(canary)).toBe('v1.1.0');
  });
});

describe('protection that is added while a stage waits', () => {
  async function startWaiting(name, spec = {}) {
    await start(name, { to: '1.2', stages: [STAGING, PROD], ...spec });
    await waitForStatus(name, { awaitingApproval: 'prod' });
  }
  async function expectProtected(name, expected) {
    await hub.ok(`rollout approve ${name}`);
    await waitForStatus(name, { clusters: { east: expected } });
    expect(await listWrittenClusters()).toEqual(['canary']);
  }
  const blockedBy = (text) => ({ phase: 'Blocked', reason: expect.stringContaining(text) });

  test('`skip` of the target', async () => {
    await startWaiting('withdrawn');
    await fleet.publishReleases(VERSIONS, { skip: ['v1.2.0'] });
    await expectProtected('withdrawn', blockedBy('skip list'));
  });

  test('a new check', async () => {
    await startWaiting('new-check');
    isPassing = () => false;
    await fleet.publishReleases(VERSIONS, { checks: [createCheck('api')] });
    await expectProtected('new-check', blockedBy('Check api failed'));
  });

  test('a label outside the selector', async ({ onTestFinished }) => {
    onTestFinished(() => hub.addCluster(east, '--label', 'env=prod'));
    await startWaiting('relabelled', { clusterSelector: 'env in (staging,prod)' });
    await hub.addCluster(east, '--label', 'env=retired');
    await expectProtected('relabelled', { phase: 'Skipped', reason: expect.stringContaining('selector') });
  });

  test('a downgrade by hand, which would need a hop that the plan did not show', async () => {
    await fleet.publishReleases(['v1.0.0']);
    await startWaiting('downgraded');
    await installSample(east, 'v1.0.0');
    await expectProtected('downgraded', blockedBy('stale-plan'));
  });

  test('`requireApproval`, and a label of a stage that needs approval', async ({ onTestFinished }) => {
    onTestFinished(async () => {
      await hub.ok('delete cluster east');
      await hub.addCluster(east, '--label', 'env=prod');
    });
    await hub.ok('freeze hold -l env=prod --reason test');
    const guarded = { name: 'guarded', clusterSelector: 'env=guarded', approval: true, allowEmpty: true };
    await start('guarded', { to: '1.2', stages: [STAGING, guarded] });
    await waitForStatus('guarded', { phase: 'Waiting', counts: { Succeeded: 1 } });

    await hub.addCluster(east, '--label', 'env=guarded');
    await waitForStatus('guarded', { phase: 'Failed', clusters: { east: blockedBy('stage guarded') } });

    await hub.apply({
      kind: 'Cluster',
      metadata: { name: 'east', labels: { env: 'prod' } },
      spec: { kubeconfig: east.kubeconfig(), requireApproval: true },
    });
    await hub.ok('unfreeze hold');
    await hub.ok('rollout retry guarded');
    await waitForStatus('guarded', { phase: 'Waiting', awaitingApproval: 'rest' });
    expect(await listWrittenClusters()).toEqual(['canary']);
    await hub.ok('rollout approve guarded');
    await waitForStatus('guarded', { phase: 'Succeeded', counts: { Succeeded: 2 } });
  });
});

test('a rollout whose only cluster was deleted does not succeed', async ({ onTestFinished }) => {
  onTestFinished(() => hub.addCluster(east, '--label', 'env=prod'));
  await start('emptied', { to: '1.2', clusterSelector: 'env=prod', stages: [PROD] });
  await waitForStatus('emptied', { awaitingApproval: 'prod' });
  await hub.ok('delete cluster east');
  await hub.ok('rollout approve emptied');
  expect(await getExitCode('emptied')).toBe(1);
  await waitForStatus('emptied', {
    phase: 'Aborted',
    reason: expect.stringContaining('no longer registered'),
  });
});
