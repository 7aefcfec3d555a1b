import { expect, test } from 'vitest';
import { startFleet } from './fleet.js';

const fleet = await startFleet({ old: ['prod', 'v1.1.0'], new: ['prod', 'v1.2.0'] });
const { hub, publishReleases, waitForStatus, getRunningVersions, listWrittenClusters } = fleet;

const follow = (spec, rollout) =>
  hub.apply({
    kind: 'AutoUpgrade',
    metadata: { name: 'auto' },
    spec: { ...spec, rollout: { product: 'beacon', ...rollout } },
  });

async function waitForReason(reason) {
  await expect.poll(async () => (await fleet.read('auto-upgrades/auto')).status.reason).toContain(reason);
  return (await hub.json('get auto-upgrade auto')).status;
}

test('each cluster gets the new patches of its own minor, once they are old enough', async () => {
  await publishReleases(['v1.1.0', 'v1.2.0', 'v1.3.0-rc.1']);
  await follow({ follow: 'patch', minAge: '3d' });
  await waitForReason('Waiting for a new release');

  const offered = Date.now();
  await publishReleases(['v1.1.1', 'v1.2.1']);
  const { rollouts, until } = await waitForReason('younger than minAge');
  expect(rollouts).toEqual([]);
  expect(Date.parse(until)).toBeGreaterThanOrEqual(offered + 3 * 86_400_000);

  const seen = Date.parse(until) - 3 * 86_400_000;
  const seconds = Math.ceil((Date.now() - seen) / 1000) + 3;
  await follow({ follow: 'patch', minAge: `${seconds}s` });
  const first = await waitForStatus('auto-v1.1.1', {
    phase: 'Succeeded',
    counts: { Succeeded: 1, Skipped: 1 },
  });
  expect(Date.parse(first.createdAt)).toBeGreaterThanOrEqual(seen + seconds * 1000);
  await waitForStatus('auto-v1.2.1', { phase: 'Succeeded', counts: { Succeeded: 1, Skipped: 1 } });
  expect(await getRunningVersions()).toEqual(['v1.1.1', 'v1.2.1']);
  expect((await waitForReason('Waiting for a new release')).rollouts).toEqual(['auto-v1.1.1', 'auto-v1.2.1']);
});

test('a release that failed is not tried again, even after a restart or on the way to a newer one', async () => {
  fleet.breakRelease('v1.2.2');
  await publishReleases(['v1.2.2']);
  await follow({ follow: 'minor' });
  await waitForStatus('auto-v1.2.2', { phase: 'Failed', counts: { RolledBack: 1 } });
  await waitForReason('v1.2.2 failed');

  await fleet.clearAudit();
  await hub.ok('delete rollout auto-v1.2.2');
  await hub.process().stop();
  await hub.start();
  await publishReleases(['v1.3.0']);
  expect((await waitForReason('The upgrade path to v1.3.0 leads through v1.2.2')).rollouts).toHaveLength(3);
  expect(await listWrittenClusters()).toEqual([]);
});

test('a refused rollout is planned again once its cause is fixed, and the fixed patch is taken', async () => {
  await publishReleases(['v1.2.3'], { stops: ['>=1.1.5'] });
  await waitForStatus('auto-v1.3.0', { phase: 'Refused', blocked: [{ code: 'missing-minor' }] });
  await waitForReason('auto-v1.3.0 was refused');

  await publishReleases([]);
  const { clusters } = await waitForStatus('auto-v1.3.0', { phase: 'Succeeded' });
  expect(clusters.old.hops.map(({ to }) => to)).toEqual(['v1.2.3', 'v1.3.0']);
  expect(await getRunningVersions()).toEqual(['v1.3.0', 'v1.3.0']);
});
