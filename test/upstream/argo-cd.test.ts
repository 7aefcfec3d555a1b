import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';
import {
  expectSameAsFresh,
  listHops,
  readLiveObjects,
  parseManifests,
  createPresetProduct,
  readManifests,
  getReleasePath,
  listVersions,
} from './support.js';

const manifest = (version) => readManifests([getReleasePath('argo-cd', version, 'manifests/install.yaml')]);
const APPLICATION = '/apis/argoproj.io/v1alpha1/namespaces/argocd/applications';

async function install(cluster, version) {
  await cluster.api.create('/api/v1/namespaces', { metadata: { name: 'argocd' } });
  await cluster.apply(await manifest(version), '-n', 'argocd');
}

describe.skipIf(!RELEASES)('Argo CD, installed with kubectl apply', () => {
  let hub, cluster, fresh;
  beforeAll(async () => {
    [hub, cluster, fresh] = await Promise.all([
      startHub(),
      startCluster({ name: 'argo' }),
      startCluster({ name: 'fresh', controllers: false }),
    ]);
    await Promise.all([
      install(cluster, 'v2.13.9'),
      install(fresh, 'v3.1.16'),
      hub.addCluster(cluster),
      hub.apply(createPresetProduct('argo-cd')),
    ]);
    await cluster.settle();
  });
  afterAll(() => Promise.all([hub, cluster, fresh].map((each) => each?.stop())));

  it('goes from v2.13.9 to v3.1.16, and ends as a fresh install does', async () => {
    const application = await cluster.api.create(APPLICATION, {
      apiVersion: 'argoproj.io/v1alpha1',
      kind: 'Application',
      metadata: { name: 'shop' },
      spec: {
        project: 'default',
        destination: { name: 'in-cluster' },
        source: { repoURL: 'https://git.example.invalid/shop', path: 'prod' },
      },
    });
    await cluster.api.patch('/api/v1/namespaces/argocd/secrets/argocd-secret', {
      data: { 'server.secretkey': 'a2V5' },
    });
    await fresh.api.patch('/api/v1/namespaces/argocd/secrets/argocd-secret', {
      data: { 'server.secretkey': 'a2V5' },
    });

    expect(listHops(await hub.json('plan argo-cd --to 3.1'), 'argo')).toEqual([
      'v2.13.9>v2.14.21',
      'v2.14.21>v3.0.23',
      'v3.0.23>v3.1.16',
    ]);
    await hub.ok('upgrade argo-cd --to 3.1 --yes');

    expect(await listVersions(hub, 'argo-cd')).toEqual(['v3.1.16']);
    const [first, last] = await Promise.all(['v2.13.9', 'v3.1.16'].map(manifest));
    await expectSameAsFresh(cluster, fresh, last, { flags: ['-n', 'argocd'] });
    const kept = new Set(parseManifests(last).map(({ kind, metadata }) => `${kind}/${metadata.name}`));
    const left = (await readLiveObjects(cluster, first, '-n', 'argocd')).map(
      ({ kind, metadata }) => `${kind}/${metadata.name}`,
    );
    expect(left.filter((name) => !kept.has(name))).toEqual([]);
    expect(await cluster.api.get(`${APPLICATION}/shop`)).toEqual(application);

    await cluster.clearAudit();
    await hub.ok('upgrade argo-cd --to 3.1 --yes');
    expect(await cluster.writes()).toEqual([]);
  });
});
