import { readdir } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';
import {
  expectSameAsFresh,
  listHops,
  createPresetProduct,
  readManifests,
  getReleasePath,
  listVersions,
} from './support.js';

const GROUP = 'gateway.networking.k8s.io';
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

async function manifest(version, channel) {
  const directory = getReleasePath('gateway-api', version, 'config/crd', channel);
  const names = (await readdir(directory)).filter((name) => name.startsWith(GROUP));
  return readManifests(names.map((name) => `${directory}/${name}`));
}

const route = { parentRefs: [{ name: 'sample' }], rules: [{ backendRefs: [{ name: 'shop', port: 80 }] }] };
/** Kind, plural, version in v0.7.1, version in v1.2.1, spec. */
const STANDARD = [
  ['GatewayClass', 'gatewayclasses', 'v1beta1', 'v1', { controllerName: 'example.com/gateway' }],
  [
    'Gateway',
    'gateways',
    'v1beta1',
    'v1',
    { gatewayClassName: 'sample', listeners: [{ name: 'http', port: 80, protocol: 'HTTP' }] },
  ],
  ['HTTPRoute', 'httproutes', 'v1beta1', 'v1', { ...route, hostnames: ['shop.example.com'] }],
  [
    'ReferenceGrant',
    'referencegrants',
    'v1alpha2',
    'v1beta1',
    { from: [{ group: GROUP, kind: 'HTTPRoute', namespace: 'shop' }], to: [{ group: '', kind: 'Service' }] },
  ],
];
const EXPERIMENTAL = [
  ...STANDARD,
  [
    'GRPCRoute',
    'grpcroutes',
    'v1alpha2',
    'v1',
    { ...route, rules: [{ ...route.rules[0], matches: [{ method: { service: 'shop.Cart' } }] }] },
  ],
  ['TCPRoute', 'tcproutes', 'v1alpha2', 'v1alpha2', route],
];
const getPath = (plural, version) =>
  `/apis/${GROUP}/${version}/${plural === 'gatewayclasses' ? '' : 'namespaces/default/'}${plural}`;

describe.skipIf(!RELEASES)('Gateway API', () => {
  let hub;
  beforeAll(async () => {
    hub = await startHub();
  });
  afterAll(() => hub?.stop());

  it.for([
    ['standard', STANDARD],
    ['experimental', EXPERIMENTAL],
  ])(
    'takes the %s channel from v0.7.1 to v1.2.1, with its objects whole',
    async ([channel, samples], { onTestFinished }) => {
      const [cluster, fresh] = await Promise.all(
        [channel, 'fresh'].map((name) => startCluster({ name, controllers: false })),
      );
      onTestFinished(() => Promise.all([cluster.stop(), fresh.stop()]));
      const [first, last] = await Promise.all(
        ['v0.7.1', 'v1.2.1'].map((version) => manifest(version, channel)),
      );
      await Promise.all([
        cluster.apply(first),
        fresh.apply(last, '--server-side'),
        hub.addCluster(cluster, '--label', `channel=${channel}`),
        hub.apply(createPresetProduct('gateway-api')),
      ]);
      const before = [];
      for (const [kind, plural, version, , spec] of samples) {
        before.push(
          await cluster.api.create(getPath(plural, version), {
            apiVersion: `${GROUP}/${version}`,
            kind,
            metadata: { name: 'sample' },
            spec,
          }),
        );
      }

      const target = `gateway-api --to latest -l channel=${channel}`;
      // The samples' client wrote v1alpha2, which v1.1.0 and later stop serving for these two kinds.
      const { blocked } = JSON.parse((await hub.run(`plan ${target} -o json`)).stdout);
      const retired = ['grpcroutes', 'referencegrants'].filter((name) =>
        samples.some(([, plural]) => plural === name),
      );
      expect(blocked.map(({ code, accept }) => `${code} ${accept?.object}`).sort()).toEqual(
        retired.map((plural) => `unserved-version CustomResourceDefinition/${plural}.${GROUP}`),
      );
      await hub.apply(createPresetProduct('gateway-api', { accept: blocked.map(({ accept }) => accept) }));
      expect(listHops(await hub.json(`plan ${target}`), channel).map((hop) => hop.split('>')[1])).toEqual([
        'v0.8.1',
        'v1.0.0',
        'v1.1.0',
        'v1.2.1',
      ]);
      await hub.ok(`upgrade ${target} --yes`);

      expect(await listVersions(hub, `gateway-api -l channel=${channel}`)).toEqual(['v1.2.1']);
      await expectSameAsFresh(cluster, fresh, last);
      const [crds, freshCrds] = await Promise.all(
        [cluster, fresh].map(async ({ api }) => (await api.get(CRDS)).items),
      );
      expect(crds.map(({ metadata }) => metadata.name)).toEqual(
        freshCrds.map(({ metadata }) => metadata.name),
      );
      for (const [index, [kind, plural, , version]] of samples.entries()) {
        const { spec, metadata } = await cluster.api.get(`${getPath(plural, version)}/sample`);
        expect([spec, metadata.uid], kind).toEqual([before[index].spec, before[index].metadata.uid]);
        // An entry in managedFields for a version that is gone would break this.
        const applied = {
          apiVersion: `${GROUP}/${version}`,
          kind,
          metadata: { name: 'sample', labels: { a: 'b' } },
          spec,
        };
        await cluster.apply([applied], '--server-side', '--force-conflicts');
      }
    },
  );
});
