import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';
import { startFaultProxy } from '../e2e/crash-recovery/fault-injection-proxy.js';
import { readManifests, getReleasePath, listVersions } from './support.js';

const MANIFEST = 'deploy/static/provider/cloud/deploy.yaml';
const JOBS = '/apis/batch/v1/namespaces/ingress-nginx/jobs';

describe.skipIf(!RELEASES)('ingress-nginx, whose Jobs have ttlSecondsAfterFinished: 0 from 1.11', () => {
  let hub, cluster, proxy;
  beforeAll(async () => {
    [hub, cluster] = await Promise.all([startHub(), startCluster({ name: 'edge' })]);
    proxy = await startFaultProxy(cluster, hub.directory);
    const spec = { source: { directory: getReleasePath('ingress-nginx') }, files: [MANIFEST] };
    const manifest = await readManifests([getReleasePath('ingress-nginx', 'v1.10.6', MANIFEST)]);
    await Promise.all([
      cluster.apply(manifest),
      hub.ok(['cluster', 'add', cluster.name, '--kubeconfig', proxy.kubeconfig]),
      hub.apply({ kind: 'Product', metadata: { name: 'ingress-nginx' }, spec }),
    ]);
    await cluster.settle();
  });
  afterAll(() => Promise.all([hub, proxy, cluster].map((each) => each?.stop())));

  const listExpiringJobs = async () =>
    (await cluster.api.get(JOBS)).items.filter(({ spec }) => spec.ttlSecondsAfterFinished === 0);

  it('goes from v1.10.6 to v1.13.9, and runs the Jobs of each release', async () => {
    // Each create returns only once the TTL controller has deleted its Job, so that no watch can see it.
    proxy.onWrite = async (write) => {
      if (write !== `POST ${JOBS}`) return;
      await vi.waitUntil(async () => (await listExpiringJobs()).length === 0, { timeout: 60_000 });
    };
    await hub.ok('upgrade ingress-nginx --to 1.13 --yes');
    expect(await listVersions(hub, 'ingress-nginx')).toEqual(['v1.13.9']);
    const created = (await cluster.writes()).filter(
      ({ verb, resource }) => verb === 'create' && resource === 'jobs',
    );
    expect(created).toHaveLength(6);
    await expect.poll(async () => (await cluster.api.get(JOBS)).items).toEqual([]);
  });
});
