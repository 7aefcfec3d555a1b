import { describe, expect, it } from 'vitest';
import { getContainers } from '#objects';
import { startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';
import {
  buildAgentManifest,
  buildApiServerManifest,
  readContainers,
  createSamples,
  createSecrets,
  buildHostManifest,
  installWorkloads,
  listMountedSecrets,
  NAMESPACE,
  serveBackends,
} from './karmada-federation.js';
import {
  normalizeObject,
  expectSameAsFresh,
  readLiveObjects,
  parseManifests,
  createPresetProduct,
  listVersions,
} from './support.js';

const API_SERVER_FILES = [
  'webhook-configuration',
  'admin-clusterrole-aggregation',
  'bootstrap-token-configuration',
  'cluster-proxy-admin-rbac',
  'apiservice',
  'karmada-aggregated-apiserver-apiservice',
  'karmada-search-apiservice',
  'karmada-metrics-adapter-apiservice',
];
const HOST_FILES = [
  'serviceaccount',
  'clusterrole',
  'clusterrolebinding',
  'controller-manager',
  ...[
    'controller-manager',
    'scheduler',
    'descheduler',
    'webhook',
    'aggregated-apiserver',
    'search',
    'metrics-adapter',
  ].map((name) => `karmada-${name}`),
];

const getFeatureGates = ({ command }) => command.filter((flag) => flag.startsWith('--feature-gates'));
const isTaintFlag = (flag) => flag.includes('no-execute-taint');

/** The preset keeps feature gates as they are live, and adds no taint eviction flag. */
function withoutFeatureGates(object) {
  const view = normalizeObject(object);
  for (const container of getContainers(view))
    container.command = container.command.filter(
      (flag) => !getFeatureGates(container).includes(flag) && !isTaintFlag(flag),
    );
  return view;
}

/** Every component, on two clusters: the host is also a member. */
async function startFederation(version, onTestFinished, { endpoint, namespace = NAMESPACE } = {}) {
  const started = await Promise.all([
    startHub(),
    startCluster({ name: 'karmada', controllers: false }),
    startCluster({ name: 'host' }),
  ]);
  onTestFinished(() => Promise.all(started.map((each) => each.stop())));
  const [hub, apiServer, host] = started;
  const { caBundle, stop } = await serveBackends(apiServer, namespace);
  onTestFinished(stop);
  const buildManifests = async (release) => {
    const texts = await Promise.all([
      buildApiServerManifest(release, caBundle, API_SERVER_FILES),
      buildHostManifest(release, HOST_FILES, ['member-1', 'member-2']),
      buildAgentManifest(release, 'host', endpoint),
    ]);
    const [apis, ...workloads] = texts.map((text) => text.replaceAll(NAMESPACE, namespace));
    return { apis, workloads: workloads.join('\n---\n') };
  };
  const installed = await buildManifests(version);
  await Promise.all([
    apiServer.apply(installed.apis),
    installWorkloads(host, installed.workloads, namespace),
    hub.apply(createPresetProduct('karmada')),
  ]);
  await hub.addCluster(apiServer, '--federation', 'eu', '--role', 'apiserver');
  await hub.addCluster(host, '--federation', 'eu', '--role', 'host', '--role', 'member');
  const readSamples = await createSamples(apiServer);
  const [samples, before] = [await readSamples(), await readContainers(host)];

  /** Returns the objects of the first release that the target lacks, and that are still there. */
  async function expectFreshInstallOf(target) {
    expect(await listVersions(hub, 'karmada')).toEqual([target]);
    expect(await readSamples()).toMatchObject(samples);
    const after = await readContainers(host);
    for (const [name, container] of Object.entries(before))
      expect(getFeatureGates(after[name]), name).toEqual(getFeatureGates(container));

    const fresh = await startCluster({ name: 'fresh', controllers: false });
    onTestFinished(() => fresh.stop());
    const expected = await buildManifests(target);
    const left = [];
    for (const [cluster, part] of [
      [host, 'workloads'],
      [apiServer, 'apis'],
    ]) {
      // The two clusters have Services of the same name.
      await fresh.kubectl(['delete', 'services', '--all', '-n', namespace]);
      await fresh.apply(expected[part]);
      await expectSameAsFresh(cluster, fresh, expected[part], { view: withoutFeatureGates });
      const getName = ({ kind, metadata }) => `${kind}/${metadata.name}`;
      const shipped = parseManifests(expected[part]).map(getName);
      left.push(
        ...(await readLiveObjects(cluster, installed[part]))
          .map(getName)
          .filter((name) => !shipped.includes(name)),
      );
    }
    return left.sort();
  }
  return { hub, apiServer, host, installed, manifestsOf: buildManifests, expectFreshInstallOf };
}

describe.skipIf(!RELEASES)('Karmada with all its components and no local changes', () => {
  it('goes from v1.1.6 to 1.2, across renamed files, and ends as a fresh install does', async ({
    onTestFinished,
  }) => {
    const { hub, expectFreshInstallOf } = await startFederation('v1.1.6', onTestFinished, { endpoint: '' });
    await hub.ok('upgrade karmada --to 1.2 --yes --hop-timeout 2m');
    expect(await expectFreshInstallOf('v1.2.7')).toEqual([]);
  });

  it('goes from 1.0 to 1.2 in another namespace, and retires a webhook entry before its server', async ({
    onTestFinished,
  }) => {
    const { hub, apiServer, host, expectFreshInstallOf } = await startFederation('v1.0.5', onTestFinished, {
      endpoint: '',
      namespace: 'federation',
    });
    await hub.ok('upgrade karmada --to 1.2 --yes --hop-timeout 2m');
    await expectFreshInstallOf('v1.2.7');
    const retired = (await apiServer.writes()).find(({ resource }) =>
      resource.endsWith('webhookconfigurations'),
    );
    const rolled = (await host.writes()).find(
      ({ resource, name }) => resource === 'deployments' && name === 'karmada-webhook',
    );
    expect(retired.at < rolled.at).toBe(true);
  });

  it(
    'goes from 1.9 to 1.18, stopping only for the Secrets that are new',
    { timeout: 480_000 },
    async ({ onTestFinished }) => {
      const {
        hub,
        apiServer,
        host,
        installed,
        manifestsOf: buildManifests,
        expectFreshInstallOf,
      } = await startFederation('v1.9.10', onTestFinished);
      const had = listMountedSecrets(installed.workloads);
      const needed = listMountedSecrets((await buildManifests('v1.18.2')).workloads).filter(
        (name) => !had.includes(name),
      );

      const refused = await hub.run('upgrade karmada --to 1.18 --yes -o json');
      expect(refused.code, refused.stderr).toBe(3);
      const { blocked } = JSON.parse(refused.stdout);
      expect([...new Set(blocked.map(({ code }) => code))]).toEqual(['missing-dependency']);
      for (const name of needed) expect(blocked.map(({ message }) => message).join('\n')).toContain(name);
      expect([...(await apiServer.writes()), ...(await host.writes())]).toEqual([]);

      await createSecrets(host, needed);
      await hub.ok('upgrade karmada --to 1.18 --yes --hop-timeout 2m');
      expect(await expectFreshInstallOf('v1.18.2')).toEqual([
        'ClusterRole/system:karmada:agent',
        'ClusterRoleBinding/karmada:agent-autoapprove-certificate-rotation',
        'ClusterRoleBinding/system:karmada:agent',
      ]);
    },
  );
});
