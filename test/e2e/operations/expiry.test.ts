import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { expect, it, onTestFinished } from 'vitest';
import { writeSampleProduct } from '#sandbox';
import { startHub, startValkey } from '#test';
import { buildKubeconfig } from '../../../apps/hub/test/support.js';

const DAY = 86_400_000;

it('finished rollouts are deleted, and a release expires only while nothing uses it', async () => {
  const valkey = await startValkey();
  const hub = await startHub({ redis: valkey.url, env: { FLEETSTEP_KEEP_ROLLOUTS: '1s' } });
  const redis = new Redis(valkey.url);
  onTestFinished(() => (redis.disconnect(), hub.stop().then(valkey.stop)));
  const publishReleases = async (name, version) =>
    hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, [version], { name })]);
  const getTtlDays = async () => {
    const lefts = await Promise.all((await redis.keys('fleetstep:release:*')).map((key) => redis.pttl(key)));
    return lefts.map((left) => (left < 0 ? 'kept' : Math.round(left / DAY))).sort();
  };
  const rollouts = async () => (await hub.json('get rollouts')).items.map(({ metadata }) => metadata.name);

  await hub.ok('cluster add away --kubeconfig -', {
    input: buildKubeconfig({ token: 't' }, 'https://127.0.0.1:1'),
  });
  await Promise.all([
    publishReleases('applied', 'v1.1.0'),
    publishReleases('rolling', 'v1.2.0'),
    publishReleases('unused', 'v1.3.0'),
  ]);
  await hub.run('upgrade rolling --to 1.2 --yes --name waits');
  await Promise.all([hub.ok('delete product rolling'), hub.ok('delete product unused')]);
  await expect.poll(getTtlDays).toEqual([7, 'kept', 'kept']);
  expect(await rollouts()).toEqual(['waits']);

  await hub.ok('rollout abort waits');
  await expect.poll(rollouts).toEqual([]);
  await expect.poll(getTtlDays).toEqual([7, 7, 'kept']);
  expect(await redis.keys('fleetstep:ledger:*')).toEqual([]);
  expect((await hub.json('audit --action rollout.expire')).items).toMatchObject([{ target: 'waits' }]);

  await publishReleases('unused', 'v1.3.0');
  await expect.poll(getTtlDays).toEqual([7, 'kept', 'kept']);
});

it('installed and republished content is kept while its Product is registered', async () => {
  const valkey = await startValkey();
  const hub = await startHub({ redis: valkey.url, env: { FLEETSTEP_KEEP_ROLLOUTS: '1s' } });
  const redis = new Redis(valkey.url);
  onTestFinished(() => (redis.disconnect(), hub.stop().then(valkey.stop)));
  const publish = async (version, edit?) =>
    hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, [version], { edit })]);
  const listKeys = () => redis.keys('fleetstep:release:*');
  const countPersistent = async () =>
    (await Promise.all((await listKeys()).map((key) => redis.pttl(key)))).filter((ttlMs) => ttlMs === -1)
      .length;

  await hub.ok('cluster add away --kubeconfig -', {
    input: buildKubeconfig({ token: 't' }, 'https://127.0.0.1:1'),
  });
  await publish('v1.1.0');
  const [installedKey] = await listKeys();
  await redis.hset('fleetstep:installed-releases', 'beacon:away:main', installedKey!.split(':').at(-1)!);
  await publish('v1.2.0');
  await publish('v1.3.0');
  await publish('v1.3.0', (objects) => objects.pop());
  for (const version of ['v1.1.0', 'v1.2.0'])
    await rm(join(hub.directory, 'beacon', version), { recursive: true });
  await publish('v1.3.0', (objects) => objects.pop());

  // Only v1.2.0 expires.
  await expect.poll(countPersistent).toBe(3);
  expect(await redis.pttl(installedKey!)).toBe(-1);
  await hub.ok('delete product beacon');
  await expect.poll(countPersistent).toBe(0);
});
