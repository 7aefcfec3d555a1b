import { readdir } from 'node:fs/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';
import { createPresetProduct, readManifests, getReleasePath, listVersions } from './support.js';

test.skipIf(!RELEASES)(
  'Gateway API v1.5.1 rolls back to v1.4.1, which its admission policy denies',
  async () => {
    const [cluster, hub] = await Promise.all([startCluster({ controllers: false }), startHub()]);
    onTestFinished(() => Promise.all([cluster.stop(), hub.stop()]));
    const directory = getReleasePath('gateway-api-recent', 'v1.4.1', 'config/crd/standard');
    const manifest = await readManifests((await readdir(directory)).map((name) => `${directory}/${name}`));
    await cluster.apply(manifest, '--server-side');
    await hub.addCluster(cluster);
    await hub.apply(
      createPresetProduct('gateway-api', { source: { directory: getReleasePath('gateway-api-recent') } }),
    );

    await hub.ok('upgrade gateway-api --to v1.5.1 --yes --name recent');
    const downgrade =
      'annotate crd gateways.gateway.networking.k8s.io gateway.networking.k8s.io/bundle-version=v1.4.1 --overwrite --dry-run=server';
    await expect.poll(() => cluster.kubectl(downgrade.split(' ')).catch(String)).toContain('prohibited');
    await hub.ok('rollout rollback recent');

    expect(await listVersions(hub, 'gateway-api')).toEqual(['v1.4.1']);
    expect(await cluster.kubectl(['get', 'validatingadmissionpolicies', '-o', 'name'])).toBe('');
  },
);
