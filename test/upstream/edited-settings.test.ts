import { glob } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { mergeObject } from '#objects';
import { installSample, startCluster, writeSampleProduct } from '#sandbox';
import { RELEASES, startHub } from '#test';
import { parseManifests, readManifests, getReleasePath } from './support.js';

let hub, cluster;
beforeAll(async () => {
  [hub, cluster] = await Promise.all([startHub(), startCluster()]);
  await hub.addCluster(cluster);
});
afterAll(() => Promise.all([hub, cluster].map((server) => server?.stop())));

it('a republished version is merged from the content that was installed', async () => {
  const addFix = (objects, version) => {
    objects[1].spec.template.spec.containers[0].args.push(`--since-${version.slice(0, 4)}`);
    const metadata = { name: `since-${version.slice(0, 4)}`, namespace: 'beacon' };
    objects.push({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  };
  const publish = async (versions, edit?) =>
    hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, versions, { edit })]);
  const expectFix = async (minor) => {
    const { spec } = await cluster.api.get('/apis/apps/v1/namespaces/beacon/deployments/beacon-controller');
    expect(spec.template.spec.containers[0].args).toContain(`--since-${minor}`);
    expect(await cluster.api.find(`/api/v1/namespaces/beacon/configmaps/since-${minor}`)).toBeDefined();
  };

  // kubectl installed this one, so the cluster has no digest.
  await installSample(cluster, 'v1.1.0');
  await publish(['v1.1.0']);
  await publish(['v1.1.0', 'v1.2.0'], (objects) => addFix(objects, 'v1.1.0'));
  await hub.ok('upgrade beacon --to 1.2 --yes');
  await expectFix('v1.1');

  await publish(['v1.2.0', 'v1.3.0'], (objects) => addFix(objects, 'v1.2.0'));
  await hub.ok('upgrade beacon --to 1.3 --yes');
  await expectFix('v1.2');
});

describe.skipIf(!RELEASES)('real releases', () => {
  const FILES = 'install/cluster-operator/0[1-356]*.yaml';
  const readStrimzi = async (version) => {
    const text = await readManifests(await Array.fromAsync(glob(getReleasePath('strimzi', version, FILES))));
    return text.replaceAll('quay.io/', 'mirror.test:5000/quay/');
  };
  const getImageSettings = ({ spec }) => {
    const [{ image, env }] = spec.template.spec.containers;
    return [image, ...env.filter(({ value }) => value?.includes('/strimzi/'))];
  };

  it('Strimzi from a mirror ends with the new image lists, mirrored', async () => {
    await cluster.api.create('/api/v1/namespaces', { metadata: { name: 'myproject' } });
    await cluster.apply(await readStrimzi('0.44.0'), '-n', 'myproject');
    const source = { directory: getReleasePath('strimzi') };
    await hub.apply({
      kind: 'Product',
      metadata: { name: 'strimzi' },
      spec: { source, files: [FILES], namespace: 'myproject' },
    });

    const mirrorsByVersion = { '0.46.1': {}, '0.47.0': { 'quay.io': 'mirror.test:5000/quay' } };
    for (const [version, mirrors] of Object.entries(mirrorsByVersion)) {
      await hub.apply({
        kind: 'Cluster',
        metadata: { name: cluster.name },
        spec: { kubeconfig: cluster.kubeconfigPath(), mirrors },
      });
      await hub.ok(`upgrade strimzi --to ${version} --yes`);
      const expected = parseManifests(await readStrimzi(version)).find(({ kind }) => kind === 'Deployment');
      const live = await cluster.api.get(
        '/apis/apps/v1/namespaces/myproject/deployments/strimzi-cluster-operator',
      );
      expect(getImageSettings(live)).toEqual(getImageSettings(expected));
    }
  });

  it("Longhorn's settings file keeps local lines from 1.6 to 1.10", async () => {
    const releases: any[] = [];
    for (const version of ['v1.6.4', 'v1.7.3', 'v1.8.2', 'v1.9.2', 'v1.10.2']) {
      const objects = parseManifests(
        await readManifests([getReleasePath('longhorn', version, 'deploy/longhorn.yaml')]),
      );
      releases.push(objects.find(({ metadata }) => metadata.name === 'longhorn-default-setting'));
    }
    const file = 'default-setting.yaml';
    let live = { ...releases[0], data: { [file]: 'priority-class: high\nbackup-target: s3://backups@eu/' } };
    for (const [index, next] of releases.slice(1).entries()) {
      const merged = mergeObject({ base: releases[index], next, live });
      expect(merged.conflicts).toEqual([]);
      live = merged.object;
    }
    expect(live.data[file].split('\n')).toEqual([
      'priority-class: high',
      'backup-target: s3://backups@eu/',
      releases.at(-1).data[file].split('\n').at(-1),
    ]);
  });
});
