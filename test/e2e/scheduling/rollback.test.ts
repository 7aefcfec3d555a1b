import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { installSample } from '#sandbox';
import { startFleet, getImageTags } from './fleet.js';

const fleet = await startFleet({ solo: ['prod', 'v1.1.0'] });
const { hub, start, waitForStatus, getExitCode } = fleet;
const [cluster] = fleet.clusters;
const VERSIONS = ['v1.1.0', 'v1.2.0', 'v1.3.0'];

/** A second product on the cluster, with one `Recreate` Deployment. */
function createRelay(version) {
  const labels = { app: 'relay' };
  const containers = [{ name: 'relay', image: `example.com/relay:${version}` }];
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'relay', namespace: 'default' },
    spec: {
      strategy: { type: 'Recreate' },
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers } },
    },
  };
}
async function applyRelayProduct(spec = {}) {
  const directory = join(hub.directory, 'relay');
  for (const version of ['v5.0.0', 'v5.1.0']) {
    await mkdir(join(directory, version), { recursive: true });
    await writeFile(join(directory, version, 'relay.json'), JSON.stringify(createRelay(version)));
  }
  await hub.apply({ kind: 'Product', metadata: { name: 'relay' }, spec: { source: { directory }, ...spec } });
}
const getRelayImage = async () =>
  (await cluster.api.get('/apis/apps/v1/namespaces/default/deployments/relay')).spec.template.spec
    .containers[0].image;
const stallRelease = (version) =>
  cluster.kubelet.setRule((image) => (image.endsWith(`:${version}`) ? 'never-ready' : undefined));
const listAuditedActions = async (target) =>
  (await fleet.read(`audit?target=${target}`)).items.map(({ action }) => action).reverse();

beforeEach(async () => {
  fleet.breakRelease();
  await Promise.all([
    fleet.publishReleases(VERSIONS),
    applyRelayProduct(),
    cluster.apply(JSON.stringify(createRelay('v5.0.0'))),
    cluster.kubectl([
      'delete',
      'configmap',
      '-n',
      'kube-system',
      '-l',
      'app.kubernetes.io/managed-by=fleetstep',
    ]),
  ]);
  await installSample(cluster, 'v1.1.0');
});

async function upgrade(name, spec) {
  await start(name, spec);
  await waitForStatus(name, { phase: 'Succeeded' });
}

test('a rollback and a soak wait for no hop, and a hop that waits names the rollout that it waits for', async () => {
  await upgrade('first', { to: '1.2' });
  stallRelease('v5.1.0');
  await start('stuck', { product: 'relay', to: '5.1', hopTimeout: '1h' });
  await expect.poll(getRelayImage).toContain('v5.1.0');

  await hub.ok('rollout rollback first --timeout 60s');
  expect(await getImageTags(cluster)).toBe('v1.1.0');

  await start('queued', { to: '1.2', stages: [{ name: 'all', soak: '1h' }] });
  const waiting = expect.stringContaining('Waiting for the rollout stuck');
  await waitForStatus('queued', {
    phase: 'Waiting',
    reason: waiting,
    clusters: { solo: { reason: waiting } },
  });

  await hub.ok('rollout rollback stuck --timeout 60s');
  expect(await getRelayImage()).toContain('v5.0.0');
  await waitForStatus('queued', { clusters: { solo: { reason: 'Soaking' } } });

  await start('stuck-again', { product: 'relay', to: '5.1', hopTimeout: '1h' });
  await expect.poll(getRelayImage).toContain('v5.1.0');
  await cluster.kubectl(['delete', 'deployment', '-n', 'beacon', 'beacon-api']);
  await waitForStatus('queued', {
    phase: 'Failed',
    reason: expect.stringContaining('beacon-api has been deleted'),
  });
  await hub.ok('rollout rollback stuck-again --timeout 60s');
});

test('a rollback leaves a version that someone installed later, and does not read as rolled back', async () => {
  await upgrade('overtaken', { to: '1.2' });
  await installSample(cluster, 'v1.3.0');
  expect((await hub.run('rollout rollback overtaken')).code).toBe(1);
  await waitForStatus('overtaken', {
    phase: 'Failed',
    reason: expect.stringMatching(/^The rollback by admin failed on solo: .*v1\.3\.0/),
    clusters: { solo: { version: 'v1.3.0' } },
  });
  expect(await getImageTags(cluster)).toBe('v1.3.0');
});

test('after a halted hop, the next attempt rolls back to the last good release', async () => {
  fleet.breakRelease('v1.2.0');
  const halted = { phase: 'Failed', clusters: { solo: { phase: 'Failed', version: 'v1.2.0' } } };
  for (const name of ['halted', 'halted-again']) {
    await start(name, { to: '1.2', onFailure: 'halt' });
    await waitForStatus(name, halted);
  }
  const retry = await hub.run('rollout retry halted');
  expect([retry.code, retry.stderr]).toEqual([1, expect.stringContaining('taken over')]);

  await hub.ok('rollout rollback halted-again');
  expect(await getImageTags(cluster)).toBe('v1.1.0');
  const settings = await cluster.api.get('/api/v1/namespaces/beacon/configmaps/beacon-settings');
  expect(settings.data.format).toBe('1.1');
});

test('rollouts can be rolled back one after another, newest first', async () => {
  await upgrade('older', { to: '1.2' });
  await upgrade('newer', { to: '1.3' });
  expect((await hub.run('rollout rollback older')).code).toBe(1);
  await hub.ok('rollout rollback newer');
  await hub.ok('rollout rollback older');
  expect(await getImageTags(cluster)).toBe('v1.1.0');
});

test('pause and abort are refused during a rollback, and are not audited', async () => {
  await upgrade('steered', { to: '1.2' });
  stallRelease('v1.1.0');
  await hub.ok('rollout rollback steered --detach');
  for (const action of ['pause', 'abort']) {
    const { code, stderr } = await hub.run(`rollout ${action} steered`);
    expect([code, stderr]).toEqual([1, expect.stringContaining('being rolled back')]);
  }
  fleet.breakRelease();
  await cluster.kubectl(['delete', 'pods', '-n', 'beacon', '--all', '--wait=false']);
  await waitForStatus('steered', { phase: 'Aborted', reason: 'Rolled back by admin' });
  expect(await listAuditedActions('steered')).toEqual(['rollout.start', 'rollout.rollback']);
});

test('a failed hop satisfies no `requires`, and a rollback breaks none unless that is accepted', async () => {
  await applyRelayProduct({ requires: { versionRange: '>=5.1', beacon: '>=1.2' } });
  fleet.breakRelease('v1.2.0');
  await start('required', { to: '1.2', onFailure: 'halt' });
  await waitForStatus('required', { phase: 'Failed' });
  const { blocked } = JSON.parse((await hub.run('plan relay --to 5.1 -o json')).stdout);
  expect(blocked).toMatchObject([
    { code: 'incompatible', message: expect.stringContaining('not succeeded') },
  ]);

  fleet.breakRelease();
  await cluster.kubectl(['delete', 'pods', '-n', 'beacon', '--all', '--wait=false']);
  await cluster.settle();
  await hub.ok('rollout retry required');
  expect(await getExitCode('required')).toBe(0);
  await upgrade('dependent', { product: 'relay', to: '5.1' });

  const refused = await hub.run('rollout rollback required');
  expect([refused.code, refused.stdout]).toEqual([1, expect.stringContaining('Roll back relay first')]);
  expect(await getImageTags(cluster)).toBe('v1.2.0');
  await fleet.publishReleases(VERSIONS, { accept: [{ code: 'incompatible' }] });
  await hub.ok('rollout rollback required');
  expect(await getImageTags(cluster)).toBe('v1.1.0');
});

test('a patch that supersedes a halted hop and fails too rolls back to the last good release', async () => {
  cluster.kubelet.setRule((image) => (image.includes(':v1.2.') ? 'crash-loop' : undefined));
  await start('halted-patch', { to: '1.2', onFailure: 'halt' });
  await waitForStatus('halted-patch', { phase: 'Failed', clusters: { solo: { version: 'v1.2.0' } } });

  await fleet.publishReleases([...VERSIONS, 'v1.2.1']);
  await start('superseding-patch', { to: 'v1.2.1' });
  await waitForStatus('superseding-patch', { phase: 'Failed', clusters: { solo: { version: 'v1.1.0' } } });
  expect(await getImageTags(cluster)).toBe('v1.1.0');
});
