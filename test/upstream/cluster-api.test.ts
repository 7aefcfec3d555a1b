import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster } from '#sandbox';
import { createOpenCrd, RELEASES, startHub } from '#test';
import { mockGitHub } from '../../libs/sources/test/support.js';
import {
  buildAssets,
  CORE,
  CRDS,
  createInventoryEntry,
  installProvider,
  injectCaBundles,
  K3S,
  prepareCluster,
  publishRelease,
} from './clusterctl.js';
import { listHops } from './support.js';

const SERVICES = {
  'capi-system': 'capi-webhook-service',
  'capi-k3s-bootstrap-system': 'capi-k3s-bootstrap-webhook-service',
  'capi-k3s-control-plane-system': 'capi-k3s-control-plane-webhook-service',
};
const PROVIDERS = '/apis/clusterctl.cluster.x-k8s.io/v1alpha3/providers';

/** As the core's own webhook does, for the one field of the test's objects that v1beta2 reshapes. */
function convert(object, apiVersion) {
  if (object.kind !== 'Cluster' || object.apiVersion === apiVersion) return object;
  const { kind, name } = object.spec.infrastructureRef;
  const group = 'infrastructure.cluster.x-k8s.io';
  const own = apiVersion.endsWith('v1beta2') ? { apiGroup: group } : { apiVersion: `${group}/v1beta1` };
  return { ...object, spec: { ...object.spec, infrastructureRef: { kind, name, ...own } } };
}

describe.skipIf(!RELEASES)('Cluster API providers, as clusterctl installed them', () => {
  let hub, cluster, github;
  const authorities: Record<string, string> = {};

  const inventory = async () =>
    Object.fromEntries(
      (await cluster.api.get(PROVIDERS)).items.map((each) => [each.metadata.name, each.version]),
    );
  const stored = async (path) =>
    (await cluster.api.get(path)).items.map(({ metadata, spec }) => [metadata.uid, spec]);
  const getStoredVersions = async (name) => (await cluster.api.get(`${CRDS}/${name}`)).status.storedVersions;
  const configs = () => stored('/apis/bootstrap.cluster.x-k8s.io/v1beta1/kthreesconfigs');
  const clusters = () => stored('/apis/cluster.x-k8s.io/v1beta1/clusters');

  /** Runs the command while the cainjector works. */
  async function runWithCaInjection(command: string) {
    const running = hub.run(command);
    while (!(await Promise.race([running, sleep(500)]))) await injectCaBundles(cluster, authorities);
    return running;
  }
  const expectDone = async (command) => {
    const { code, stdout, stderr } = await runWithCaInjection(command);
    expect(code, stdout + stderr).toBe(0);
  };

  beforeAll(async () => {
    [hub, cluster] = await Promise.all([startHub(), startCluster({ name: 'management' })]);
    const repository = join(hub.directory, 'repository');
    for (const [namespace, service] of Object.entries(SERVICES))
      authorities[namespace] = (
        await cluster.serveWebhook(`${service}.${namespace}.svc`, { convert })
      ).caBundle;
    await prepareCluster(cluster);
    const offers = [
      [CORE, ['v1.9.11', 'v1.10.10', 'v1.11.11']],
      ...K3S.map((provider) => [provider, ['v0.1.9', 'v0.2.1', 'v0.3.0', 'v0.3.1']]),
    ];
    for (const [provider, versions] of offers) {
      const [oldest] = await Promise.all(
        versions.map((version) => publishRelease(repository, provider, version)),
      );
      await installProvider(cluster, provider, versions[0], oldest, { CLUSTER_TOPOLOGY: 'true' });
    }
    await injectCaBundles(cluster, authorities);
    await cluster.settle();
    await cluster.apply(
      ['one', 'two'].flatMap((name) => [
        {
          apiVersion: 'bootstrap.cluster.x-k8s.io/v1beta1',
          kind: 'KThreesConfig',
          metadata: { name, namespace: 'default' },
          spec: { version: 'v1.30.2+k3s2', preK3sCommands: [`echo ${name}`] },
        },
        {
          apiVersion: 'cluster.x-k8s.io/v1beta1',
          kind: 'Cluster',
          metadata: { name, namespace: 'default' },
          spec: {
            infrastructureRef: {
              apiVersion: 'infrastructure.cluster.x-k8s.io/v1beta1',
              kind: 'DockerCluster',
              name,
            },
          },
        },
      ]),
    );
    const product = (preset, more = {}) => ({
      kind: 'Product',
      metadata: { name: preset },
      spec: { preset, source: { clusterctl: repository }, ...more },
    });
    const released = await Promise.all(
      offers[1][1].map(async (version) => [version, { assets: await buildAssets(repository, K3S, version) }]),
    );
    github = await mockGitHub(Object.fromEntries(released));
    const published = { clusterctl: `${new URL(github.url).origin}/o/r/releases`, api: github.url };
    await hub.addCluster(cluster);
    await expect(hub.apply(product('cluster-api'))).rejects.toThrow('has no directory bootstrap-kubeadm/');
    await hub.apply(
      product('cluster-api-k3s', { source: published }),
      product('cluster-api', { parts: [{ name: 'core', provider: 'cluster-api' }] }),
    );
  });
  afterAll(() => Promise.all([hub, cluster, github].map((each) => each?.stop())));

  it('rolls back the hop that adds v1beta2 if no CA is injected, with all objects readable', async () => {
    const before = await configs();
    const { code, stdout } = await hub.run('upgrade cluster-api-k3s --to 0.2 --hop-timeout 15s --yes');
    expect([code, stdout]).toEqual([1, expect.stringContaining("cert-manager's cainjector")]);
    expect(await configs()).toEqual(before);
    expect(await inventory()).toMatchObject({ 'bootstrap-k3s': 'v0.1.9', 'control-plane-k3s': 'v0.1.9' });
  });

  it('rolls it back if the second provider crashes', async () => {
    const before = await configs();
    cluster.kubelet.setRule((image) =>
      /controlplane-controller:v0.2/.test(image) ? 'crash-loop' : undefined,
    );
    const { code, stdout } = await runWithCaInjection('upgrade cluster-api-k3s --to 0.3 --yes');
    cluster.kubelet.setRule();
    expect([code, stdout]).toEqual([1, expect.stringContaining('CrashLoopBackOff')]);
    expect(await configs()).toEqual(before);
    expect(await getStoredVersions('kthreesconfigs.bootstrap.cluster.x-k8s.io')).toEqual(['v1beta1']);
    expect(await inventory()).toMatchObject({ 'bootstrap-k3s': 'v0.1.9', 'control-plane-k3s': 'v0.1.9' });
  });

  it('takes cluster-api-k3s from v0.1.9 to v0.3.1', async () => {
    const before = await configs();
    const plan = await hub.json('plan cluster-api-k3s --to latest');
    expect(listHops(plan, 'management', 'control-plane')).toEqual(['v0.1.9>v0.2.1', 'v0.2.1>v0.3.1']);
    await expectDone('upgrade cluster-api-k3s --to latest --yes');
    expect(before).toHaveLength(2);
    expect(await configs()).toMatchObject(before);
    expect(await getStoredVersions('kthreesconfigs.bootstrap.cluster.x-k8s.io')).toContain('v1beta2');
    expect(await inventory()).toMatchObject({ 'bootstrap-k3s': 'v0.3.1', 'control-plane-k3s': 'v0.3.1' });
    const services = await cluster.api.get(
      '/api/v1/services?labelSelector=clusterctl.cluster.x-k8s.io,cluster.x-k8s.io/provider=bootstrap-k3s',
    );
    expect(services.items.map(({ metadata }) => metadata.name)).toContain(
      SERVICES['capi-k3s-bootstrap-system'],
    );
  });

  it("refuses a core whose contract another provider's does not fit", async () => {
    const old = { label: 'infrastructure-old', type: 'InfrastructureProvider' };
    const labels = { 'cluster.x-k8s.io/provider': old.label, 'cluster.x-k8s.io/v1alpha4': 'v1alpha4' };
    await cluster.apply([
      createInventoryEntry(old, 'v0.4.0', 'default'),
      createOpenCrd('infrastructure.cluster.x-k8s.io', 'OldMachine', 'v1alpha4', labels),
    ]);
    const { code, stdout } = await hub.run('plan cluster-api --to 1.10 -o json');
    expect([code, JSON.parse(stdout).blocked]).toMatchObject([
      3,
      [{ code: 'incompatible', message: expect.stringContaining('Upgrade infrastructure-old first') }],
    ]);
    await cluster.kubectl(['delete', 'provider', old.label, '-n', 'default']);
  });

  it('takes the core from v1.9 to v1.11 with its feature gates, never scaled to zero, and back', async () => {
    const before = await clusters();
    const deployment = '/apis/apps/v1/namespaces/capi-system/deployments/capi-controller-manager';
    const { metadata } = await cluster.api.get(deployment);
    await expectDone('upgrade cluster-api --to 1.11 --name core --yes');

    const after = await cluster.api.get(deployment);
    expect(after.metadata).toMatchObject({ uid: metadata.uid, generation: metadata.generation + 2 });
    const [{ image, args }] = after.spec.template.spec.containers;
    expect(image).toMatch(/:v1\.11\.11$/);
    expect(args.at(-1)).toMatch(/ClusterTopology=true,RuntimeSDK=false.*PriorityQueue=false/);
    expect(await clusters()).toEqual(before);
    expect(await getStoredVersions('clusters.cluster.x-k8s.io')).toContain('v1beta2');
    expect((await inventory())['cluster-api']).toBe('v1.11.11');

    await cluster.api.patch('/apis/cluster.x-k8s.io/v1beta2/namespaces/default/clusters/one', {
      metadata: { labels: { stored: 'anew' } },
    });
    await expectDone('rollout rollback core');
    expect(await clusters()).toEqual(before);
    expect(await getStoredVersions('clusters.cluster.x-k8s.io')).toEqual(['v1beta1']);
    expect((await inventory())['cluster-api']).toBe('v1.10.10');
  });
});
