import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';
import { readManifests, getReleasePath, listVersions } from './support.js';

describe.skipIf(!RELEASES)('fields and API versions that upstream retires', () => {
  let hub, cluster;
  beforeAll(async () => {
    [hub, cluster] = await Promise.all([startHub(), startCluster({ name: 'storage' })]);
    await hub.addCluster(cluster);
  });
  afterAll(() => Promise.all([hub, cluster].map((each) => each?.stop())));

  async function getRefusals(command: string) {
    const { code, stdout, stderr } = await hub.run(`${command} -o json`);
    expect(code, stderr).toBe(3);
    return JSON.parse(stdout).blocked;
  }

  it('takes Longhorn from 1.6 to 1.10 once each dropped field is accepted', async () => {
    const file = 'deploy/longhorn.yaml';
    const manifest = await readManifests([getReleasePath('longhorn', 'v1.6.4', file)]);
    const applyProduct = (accept?) =>
      hub.apply({
        kind: 'Product',
        metadata: { name: 'longhorn' },
        spec: { source: { directory: getReleasePath('longhorn') }, files: [file], accept },
      });
    await Promise.all([applyProduct(), cluster.apply(manifest)]);
    await cluster.settle();
    const volumes = '/apis/longhorn.io/v1beta2/namespaces/longhorn-system/volumes';
    const retained = { size: '1073741824', numberOfReplicas: 3, frontend: 'blockdev' };
    await cluster.api.create(volumes, {
      apiVersion: 'longhorn.io/v1beta2',
      kind: 'Volume',
      metadata: { name: 'data' },
      spec: { ...retained, offlineReplicaRebuilding: 'disabled', backendStoreDriver: 'v1' },
    });

    const refusals = await getRefusals('plan longhorn --to 1.10');
    const object = 'CustomResourceDefinition/volumes.longhorn.io';
    expect(refusals).toMatchObject(
      [
        ['v1.7.3', 'spec.offlineReplicaRebuilding'],
        ['v1.9.2', 'spec.backendStoreDriver'],
      ].map(([release, path]) => ({
        message: expect.stringContaining(`the schema of ${release} lacks ${path}`),
        accept: { code: 'data-loss', object, path },
      })),
    );

    await applyProduct(refusals.map(({ accept }) => accept));
    await hub.ok('upgrade longhorn --to 1.10 --yes');
    expect(await listVersions(hub, 'longhorn')).toEqual(['v1.10.2']);
    const { spec } = await cluster.api.get(`${volumes}/data`);
    expect(spec).toMatchObject(retained);
    expect(spec).not.toHaveProperty('offlineReplicaRebuilding');
  });

  it('names the clients that still write external-secrets v1beta1', async () => {
    const file = 'deploy/crds/bundle.yaml';
    const manifest = await readManifests([getReleasePath('external-secrets-crds', 'v0.15.1', file)]);
    await Promise.all([
      hub.apply({
        kind: 'Product',
        metadata: { name: 'external-secrets' },
        spec: { source: { directory: getReleasePath('external-secrets-crds') }, files: [file] },
      }),
      cluster.apply(manifest, '--server-side'),
    ]);
    await cluster.api.create(
      '/apis/external-secrets.io/v1beta1/namespaces/default/externalsecrets?fieldManager=deploy-bot',
      {
        apiVersion: 'external-secrets.io/v1beta1',
        kind: 'ExternalSecret',
        metadata: { name: 'database' },
        spec: { secretStoreRef: { name: 'vault' } },
      },
    );
    expect(await getRefusals('plan external-secrets --to 0.17 --assume-version v0.15.1')).toMatchObject([
      {
        code: 'unserved-version',
        message: expect.stringMatching(/v0\.17\.0 stops serving external-secrets\.io\/v1beta1.* deploy-bot /),
      },
    ]);
  });
});
