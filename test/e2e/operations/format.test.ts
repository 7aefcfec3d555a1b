import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { installSample, startCluster } from '#sandbox';
import { startHub } from '#test';
import { getImageTags } from '../scheduling/fleet.js';

// Never regenerate this sample: it represents what users have stored.
const SAMPLE = join(import.meta.dirname, 'format-1.backup');
const env = { FLEETSTEP_KEY: Buffer.alloc(32, 1).toString('base64'), FLEETSTEP_KEEP_ROLLOUTS: 'forever' };
const VIEWER = 'fst_Xxu8WZ84QWuY4RwZKTIP2riNAH6BLstzJPDeMFni2oQ';

it('what was stored in format 1 opens completely, and its rollouts, rollback records and releases work', async () => {
  const [cluster, hub] = await Promise.all([startCluster({ name: 'solo' }), startHub({ env })]);
  onTestFinished(() => Promise.all([cluster.stop(), hub.stop()]));
  await Promise.all([hub.ok(['restore', SAMPLE]), installSample(cluster, 'v1.2.2')]);

  const items = async (words) => (await hub.json(words)).items;
  expect(await items('get clusters')).toMatchObject([
    { metadata: { name: 'solo', labels: { env: 'prod' } }, status: { variables: ['region'] } },
  ]);
  expect(await items('get windows')).toMatchObject([
    { spec: { days: ['sat'], start: '22:00' } },
    { spec: { freeze: true } },
  ]);
  expect(await items('get autoupgrades')).toMatchObject([
    { spec: { follow: 'patch' }, status: { author: 'admin' } },
  ]);
  expect(await items('versions')).toMatchObject([{ cluster: 'solo', version: 'v1.2.2' }]);
  expect(await items('chat list')).toMatchObject([{ id: 'U1', role: 'approver', disabled: true }]);
  expect(await items('notification list')).toMatchObject([{ name: 'hook' }]);
  expect(await items('audit --action rollout.start')).toHaveLength(2);
  await Promise.all([hub.ok('token enable screen'), hub.ok('chat enable slack U1')]);
  expect(await hub.ok('whoami', { env: { FLEETSTEP_TOKEN: VIEWER } })).toContain('viewer');
  expect(await items('get rollouts')).toMatchObject([
    { metadata: { name: 'done' }, status: { phase: 'Succeeded' } },
    { metadata: { name: 'waiting' }, status: { phase: 'Paused' } },
  ]);

  // The sample's own cluster is long gone.
  await hub.ok('delete cluster solo');
  await hub.addCluster(cluster);
  await hub.ok('rollout resume waiting');
  await hub.ok('rollout approve waiting');
  await expect.poll(() => hub.ok('rollout status waiting')).toContain('Frozen by restored');
  await hub.ok('rollout abort waiting');
  await hub.ok('rollout rollback done');
  expect(await getImageTags(cluster)).toBe('v1.1.3');

  await hub.ok('unfreeze restored');
  await hub.ok('upgrade beacon --to 1.3 --yes');
  expect(await getImageTags(cluster)).toBe('v1.3.4');
});
