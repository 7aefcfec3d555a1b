import { randomBytes } from 'node:crypto';
import { mkdir, rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { installSample, startCluster, writeSampleProduct } from '#sandbox';
import { runCli, startHub, startValkey } from '#test';
import { startFaultProxy } from '../crash-recovery/fault-injection-proxy.js';
import { getImageTags } from '../scheduling/fleet.js';
import { startSentinelGroup } from './sentinel.js';

const VERSIONS = ['v1.1.3', 'v1.2.2', 'v1.3.4'];
const RECORD = '/api/v1/namespaces/kube-system/configmaps/fleetstep-beacon';

let cluster;
beforeAll(async () => {
  cluster = await startCluster({ name: 'solo' });
});
afterAll(() => cluster?.stop());
beforeEach(async () => {
  cluster.kubelet.setRule();
  if (await cluster.api.find(RECORD)) await cluster.api.delete(RECORD);
  await installSample(cluster, VERSIONS[0]);
  await cluster.clearAudit();
});

async function startHubOn(redis) {
  const hub = await startHub({ redis, env: { FLEETSTEP_LEASE: '3s' } });
  const tripwire = await startFaultProxy(cluster, hub.directory);
  onTestFinished(() => hub.stop().then(tripwire.stop));
  await hub.ok(['cluster', 'add', 'solo', '--kubeconfig', tripwire.kubeconfig]);
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, VERSIONS)]);
  return { hub, tripwire };
}

/** Calls back once, when a Deployment has been written and the worker has not yet received the response. */
function onDeploymentWrite(tripwire, disturb) {
  tripwire.onWrite = async (write) => {
    if (!write.includes('/deployments/')) return;
    tripwire.onWrite = async () => {};
    await disturb();
  };
}

describe('a Sentinel group, with TLS and ACL users', () => {
  let group;
  beforeAll(async () => {
    group = await startSentinelGroup();
  });
  afterAll(() => group?.stop());

  it.each([
    ['a wrong password', (at, files) => `rediss://fleet:s3cret@${at}?${files}`, 'WRONGPASS'],
    ['an unknown authority', (at) => `rediss://fleet:s3cret@${at}`, 'self-signed certificate'],
    [
      'a user with too few rights',
      (at, files) => `rediss://reader:reader@${at}?${files}`,
      '+@all -@dangerous',
    ],
    ['an unknown master', () => group.url.replace('/main?', '/other?'), 'sentinels are unreachable'],
  ])('%s is named at the start', async (_, urlOf, cause) => {
    const FLEETSTEP_REDIS = urlOf(`127.0.0.1:${(await group.master()).port}`, group.files);
    const env = { FLEETSTEP_REDIS, FLEETSTEP_KEY: randomBytes(32).toString('base64') };
    const { code, stderr } = await runCli(['worker'], { env });
    expect(code).toBe(1);
    expect(stderr).toContain(cause);
    expect(stderr).not.toMatch(/s3cret|\n +at /);
  });

  it('a rollout ends correctly although the master hangs in one hop, and its successor dies in a hop that fails', async () => {
    const { hub, tripwire } = await startHubOn(group.url);
    const first = await group.master();
    onDeploymentWrite(tripwire, () => first.signal('SIGSTOP'));
    await hub.ok('upgrade beacon --to 1.2 --yes --timeout 2m');
    expect(await getImageTags(cluster)).toBe('v1.2.2');
    const second = await group.master();
    expect(second).not.toBe(first);

    first.signal('SIGCONT');
    await expect.poll(async () => (await second.admin.info()).match(/state=online/g)?.length).toBe(2);
    cluster.kubelet.setRule((image) => (image.endsWith('v1.3.4') ? 'pull-error' : undefined));
    onDeploymentWrite(tripwire, () => second.stop());
    const { stdout } = await hub.run('upgrade beacon --to 1.3 --yes --timeout 2m -o json');
    expect(JSON.parse(stdout).status.clusters).toMatchObject([{ phase: 'RolledBack', version: 'v1.2.2' }]);
    expect(await getImageTags(cluster)).toBe('v1.2.2');
    expect(await group.master()).not.toBe(second);
    await hub.ok(['backup', `${hub.directory}/backup`]);
    await hub.ok(['restore', `${hub.directory}/backup`]);
    await hub.ok('doctor');
  });
});

describe('a Redis with no free capacity', () => {
  async function start(flags) {
    const valkey = await startValkey(flags);
    const redis = new Redis(valkey.url);
    onTestFinished(() => (redis.disconnect(), valkey.stop()));
    const used = async () => Number(/^used_memory:(\d+)/m.exec(await redis.info('memory'))[1]);
    return { ...(await startHubOn(valkey.url)), redis, used };
  }

  it('lets the hop that runs finish, starts no other, and continues once there is capacity', async () => {
    const { hub, tripwire, redis, used } = await start();
    await redis.set('ballast', Buffer.alloc(20 * 2 ** 20));
    onDeploymentWrite(tripwire, async () => {
      await redis.config('SET', 'maxmemory', Math.round((await used()) / 0.93));
      await expect.poll(async () => (await hub.run('doctor')).stdout).toContain('No hop starts');
    });
    await hub.ok('upgrade beacon --to 1.3 --yes --name full --detach');
    await expect
      .poll(async () => (await hub.json('get rollout full')).status)
      .toMatchObject({ phase: 'Waiting', reason: expect.stringContaining('maxmemory') });
    expect(await getImageTags(cluster)).toBe('v1.2.2');

    await redis.del('ballast');
    await hub.ok('rollout wait full');
    expect(await getImageTags(cluster)).toBe('v1.3.4');
  });

  it.each([
    ['memory', (redis, on) => redis.config('SET', 'maxmemory', on ? 1 : 0), 'out of memory'],
    ['disk', breakDisk, 'its disk'],
  ])('loses nothing when its %s runs out in the middle of a hop that fails', async (_, fill, cause) => {
    const { hub, tripwire, redis } = await start(['--save', '3600 1000000']);
    cluster.kubelet.setRule((image) => (image.endsWith('v1.2.2') ? 'pull-error' : undefined));
    const { promise: filled, resolve } = Promise.withResolvers();
    onDeploymentWrite(tripwire, () => fill(redis, true).then(resolve));
    await hub.ok('upgrade beacon --to 1.3 --yes --name full --detach');
    await filled;
    expect((await hub.run('freeze now')).stderr).toContain(cause);
    await expect.poll(() => hub.process().output()).toContain('Processing was interrupted');

    await fill(redis, false);
    await hub.run('rollout wait full');
    expect((await hub.json('get rollout full')).status.clusters).toMatchObject([{ phase: 'RolledBack' }]);
    expect(await getImageTags(cluster)).toBe('v1.1.3');
  });
});

/** A snapshot that fails makes Redis refuse writes, as a log that it cannot write does. */
async function breakDisk(redis, broken) {
  const [, directory] = await redis.config('GET', 'dir');
  await (broken ? mkdir : rmdir)(join(directory, 'dump.rdb'));
  await redis.bgsave();
  await expect
    .poll(() => redis.info('persistence'))
    .toContain(`rdb_last_bgsave_status:${broken ? 'err' : 'ok'}`);
}
