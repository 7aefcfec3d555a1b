import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { getCommandOutput, startCluster } from '#sandbox';
import { createOpenCrd, startHub } from '#test';
import { mockGitHub } from '../../libs/sources/test/support.js';
import { CORE, createInventoryEntry, prepareCluster } from '../upstream/clusterctl.js';

let hub, one, two, github;

const workload = (name, image) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, namespace: 'default' },
  spec: {
    selector: { matchLabels: { name } },
    template: { metadata: { labels: { name } }, spec: { containers: [{ name, image }] } },
  },
});

async function helmInstall(cluster, release, name, version, image) {
  const chart = join(hub.directory, name + version);
  await mkdir(join(chart, 'templates'), { recursive: true });
  await writeFile(join(chart, 'Chart.yaml'), JSON.stringify({ apiVersion: 'v2', name, version }));
  await writeFile(join(chart, 'templates/all.yaml'), JSON.stringify(workload(release, image), undefined, 1));
  const env = { PATH: process.env.PATH, HOME: hub.directory, KUBECONFIG: cluster.kubeconfigPath('sandbox') };
  await getCommandOutput('helm', ['install', release, chart], { env });
}

beforeAll(async () => {
  const assets = { 'core-components.yaml': 'kind: List', 'metadata.yaml': 'kind: Metadata' };
  [hub, one, two, github] = await Promise.all([
    startHub(),
    ...['one', 'two'].map((name) => startCluster({ name, controllers: false })),
    mockGitHub(Object.fromEntries(['v1.9.3', 'v1.10.0', 'v1.11.2'].map((tag) => [tag, { assets }])), {
      token: 'secret',
    }),
  ]);
  const gateways = createOpenCrd('gateway.example.com', 'Gateway', 'v1');
  gateways.metadata.annotations = { 'gateway.networking.k8s.io/bundle-version': 'v1.1.0' };
  await prepareCluster(one);
  await Promise.all([
    one.apply([
      createInventoryEntry(CORE, 'v1.9.3', 'default'),
      gateways,
      workload('argocd', 'quay.io/argoproj/argocd:v2.14.1'),
      workload('own', 'example.com/own:v1.0.0'),
    ]),
    two.apply([workload('argocd', 'quay.io/argoproj/argocd:v2.14.1')]),
    helmInstall(one, 'store', 'shop', '1.0.0', 'example.com/shop:1'),
    helmInstall(two, 'store', 'shop', '1.2.0', 'example.com/shop:1'),
    helmInstall(two, 'certs', 'cert-manager', 'v1.8.2', 'quay.io/jetstack/cert-manager-controller:v1.8.2'),
    hub.addCluster(one),
    hub.addCluster(two),
  ]);
});
afterAll(() => Promise.all([hub, one, two, github].map((each) => each?.stop())));

it('lists presets and Helm releases, with how far each is behind, and writes nothing', async () => {
  const source = {
    clusterctl: `${new URL(github.url).origin}/o/r/releases/latest/core-components.yaml`,
    api: github.url,
    token: 'secret',
  };
  const parts = [{ name: 'core', provider: 'cluster-api' }];
  await hub.apply({
    kind: 'Product',
    metadata: { name: 'capi' },
    spec: { preset: 'cluster-api', source, parts },
  });
  await hub.ok('releases capi');

  const [table] = (await hub.ok('discover --offline')).split('\n\n');
  expect(table.split('\n').map((line) => line.split(/ {2,}/))).toEqual([
    ['PRESET', 'HELM RELEASE', 'VERSION', 'BEHIND', 'PRODUCT', 'CLUSTERS'],
    ['-', 'default/store', '1.0.0', '1.2.0 runs elsewhere', '-', 'one'],
    ['-', 'default/store', '1.2.0', '-', '-', 'two'],
    ['argo-cd', '-', 'v2.14.1', '-', '-', 'one, two'],
    ['cert-manager', 'default/certs', 'v1.8.2', '-', '-', 'two'],
    ['cluster-api', '-', 'v1.9.3', '2 minors to v1.11.2', 'capi', 'one'],
    ['gateway-api', '-', 'v1.1.0', '-', '-', 'one'],
  ]);
  expect([await one.writes(), await two.writes()]).toEqual([[], []]);
});

it('prints Products that can be applied', async () => {
  const input = await hub.ok('discover --products');
  expect(input).toContain('#   source: { chart: "https://REPOSITORY/shop" }');
  const { items } = JSON.parse(await hub.ok('apply -f - --dry-run -o json', { input }));
  expect(items.map(({ name }) => name).sort()).toEqual(['argo-cd', 'certs', 'gateway-api']);
});

it('names a cluster that it cannot read, and shows the rest', async () => {
  await two.stopApiServer();
  const { code, stdout } = await hub.run('discover --offline -o json');
  expect([code, JSON.parse(stdout).faults]).toEqual([
    1,
    [{ cluster: 'two', reason: expect.stringContaining('Cannot reach') }],
  ]);
  expect(JSON.parse(stdout).items).toHaveLength(4);
});
