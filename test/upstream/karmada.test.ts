import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';
import {
  buildAgentManifest,
  buildApiServerManifest,
  readContainers,
  createSamples,
  buildHostManifest,
  installWorkloads,
  NAMESPACE,
  serveBackends,
} from './karmada-federation.js';
import { listHops, createPresetProduct, listVersions } from './support.js';

const COMPONENTS = ['karmada-controller-manager', 'karmada-scheduler', 'karmada-webhook'];
const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const LOCAL_FLAG = '--cluster-zones=zone-a';

describe.skipIf(!RELEASES)('a Karmada federation, installed with kubectl from v1.13.0', () => {
  let hub, apiServer, host, members, backends, caBundle, readSamples, samples;
  const clusters = () => [apiServer, host, ...members];

  beforeAll(async () => {
    [hub, apiServer, host, ...members] = await Promise.all([
      startHub(),
      startCluster({ name: 'karmada', controllers: false }),
      ...['host', 'member-1', 'member-2'].map((name) => startCluster({ name })),
    ]);
    backends = await serveBackends(apiServer);
    ({ caBundle } = backends);
    const buildAgent = async ({ name }) =>
      (await buildAgentManifest('v1.13.0', name)).replace(
        '- --v=4',
        name === 'member-1' ? `- --v=2\n            - ${LOCAL_FLAG}` : '$&',
      );
    await Promise.all([
      buildApiServerManifest('v1.13.0', caBundle, ['webhook-configuration']).then((text) =>
        apiServer.apply(text),
      ),
      buildHostManifest('v1.13.0', COMPONENTS).then((text) => installWorkloads(host, text)),
      ...members.map(async (member) => installWorkloads(member, await buildAgent(member))),
      hub.apply(createPresetProduct('karmada')),
    ]);
    for (const [index, cluster] of clusters().entries()) {
      await hub.addCluster(cluster, '--federation', 'eu', '--role', ['apiserver', 'host'][index] ?? 'member');
    }
    readSamples = await createSamples(apiServer);
    samples = await readSamples();
    await Promise.all(clusters().map((cluster) => cluster.clearAudit()));
  });
  afterAll(() => Promise.all([hub, backends, ...clusters()].map((each) => each?.stop())));

  async function expectVersion(version) {
    expect(await listVersions(hub, 'karmada')).toEqual([version]);
    const components = await readContainers(host);
    expect(Object.entries(components).map(([name, { image }]) => [name, image])).toEqual(
      COMPONENTS.map((name) => [name, `docker.io/karmada/${name}:${version}`]),
    );
    expect(
      Object.values(components)
        .flatMap(({ command }) => command)
        .join(' '),
    ).not.toMatch(/--failover-eviction-timeout|-toleration-seconds|no-execute-taint|\{\{/);
    const { items: services } = await host.api.get(`/api/v1/namespaces/${NAMESPACE}/services`);
    expect(services.map(({ metadata }) => metadata.name)).toEqual(['karmada-webhook']);
    expect(
      await apiServer.api.find('/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.search.karmada.io'),
    ).toBeUndefined();

    for (const member of members) {
      const { image, command } = (await readContainers(member))['karmada-agent'];
      const own = member.name === 'member-1' ? ['--v=2', LOCAL_FLAG] : ['--v=4'];
      expect(image).toBe(`docker.io/karmada/karmada-agent:${version}`);
      expect(command).toEqual(
        expect.arrayContaining([
          ...own,
          `--cluster-name=${member.name}`,
          `--cluster-api-endpoint=https://${member.name}.example.invalid:6443`,
          '--karmada-context=karmada-apiserver',
          '--metrics-bind-address=$(POD_IP):8080',
        ]),
      );
    }

    const validating = await apiServer.api.get(
      `${ADMISSION}/validatingwebhookconfigurations/validating-config`,
    );
    const mutating = await apiServer.api.get(`${ADMISSION}/mutatingwebhookconfigurations/mutating-config`);
    const crd = await apiServer.api.get(
      '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/resourcebindings.work.karmada.io',
    );
    expect(validating.webhooks.map(({ name }) => name)).toContain('clustertaintpolicy.karmada.io');
    for (const { clientConfig } of [
      ...validating.webhooks,
      ...mutating.webhooks,
      crd.spec.conversion.webhook,
    ]) {
      expect(clientConfig).toEqual({
        caBundle,
        url: expect.stringMatching(/^https:\/\/karmada-webhook\.karmada-system\.svc:443\//),
      });
    }
    expect(await readSamples()).toMatchObject(samples);
  }

  it('goes to 1.15 with no variables given, in order', async () => {
    expect(listHops(await hub.json('plan karmada --to 1.15'), 'member-2', 'agent')).toEqual([
      'v1.13.0>v1.14.10',
      'v1.14.10>v1.15.9',
    ]);
    await hub.ok('upgrade karmada --to 1.15 --yes');
    await expectVersion('v1.15.9');

    const label = ({ resource, name }) => {
      if (resource === 'customresourcedefinitions') return 'crds';
      if (resource.endsWith('webhookconfigurations')) return 'entries';
      if (resource !== 'deployments') return [];
      return { 'karmada-webhook': 'webhook', 'karmada-agent': 'agents' }[name] ?? 'controllers';
    };
    const writes = (await Promise.all(clusters().map((cluster) => cluster.writes())))
      .flat()
      .sort((a, b) => (a.at < b.at ? -1 : 1));
    const order = writes.flatMap(label).filter((step, index, steps) => step !== steps[index - 1]);
    expect(order).toEqual([
      'crds',
      'webhook',
      'entries',
      'controllers',
      'agents',
      'crds',
      'webhook',
      'controllers',
      'agents',
    ]);
  });

  it('continues to 1.18', async () => {
    await hub.ok('upgrade karmada --to 1.18 --yes');
    await expectVersion('v1.18.2');
  });
});
