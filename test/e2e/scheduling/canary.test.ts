import { expect, test } from 'vitest';
import { startFleet } from './fleet.js';

const fleet = await startFleet(
  Object.fromEntries(Array.from({ length: 10 }, (_, index) => [`edge-${index}`, ['prod', 'v1.1.0']])),
);

test('a broken release targeted at ten clusters reaches one, and is rolled back there', async () => {
  await fleet.publishReleases(['v1.1.0', 'v1.2.0']);
  fleet.breakRelease('v1.2.0');
  await fleet.start('broken', { to: '1.2', concurrency: 10, maxFailures: 5 });
  expect(await fleet.getExitCode('broken')).toBe(1);

  const { status } = await fleet.hub.json('get rollout broken');
  expect(status).toMatchObject({ phase: 'Failed', counts: { RolledBack: 1, Pending: 9 } });
  const canary = status.clusters.find(({ phase }) => phase === 'RolledBack');
  expect(canary).toMatchObject({ version: 'v1.1.0', reason: expect.stringContaining('CrashLoopBackOff') });
  expect(await fleet.listWrittenClusters()).toEqual([canary.name]);
  expect(await fleet.getRunningVersions()).toEqual(Array(10).fill('v1.1.0'));

  const report = await fleet.hub.ok('rollout report broken');
  expect(report).toContain(`| ${canary.name} | main | v1.1.0 | v1.2.0 | RolledBack |`);
  expect(report).toContain('the sandbox crashed this container');
});
