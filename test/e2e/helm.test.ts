import { cp, mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { getCommandOutput, type SandboxCluster, startCluster } from '#sandbox';
import { RELEASES, startHub } from '#test';

let cluster: SandboxCluster;
let hub: Awaited<ReturnType<typeof startHub>>;

beforeAll(async () => {
  [cluster, hub] = await Promise.all([startCluster(), startHub()]);
  await hub.addCluster(cluster);
});
afterAll(() => Promise.all([hub?.stop(), cluster?.stop()]));

const getChartPath = (...names: string[]) => join(hub.directory, ...names);

function helm(...args: string[]) {
  const env = { PATH: process.env.PATH, HOME: hub.directory, KUBECONFIG: cluster.kubeconfigPath('sandbox') };
  return getCommandOutput('helm', args, { env });
}

async function writeFiles(directory: string, files: Record<string, string>) {
  for (const [path, text] of Object.entries(files)) {
    await mkdir(dirname(getChartPath(directory, path)), { recursive: true });
    await writeFile(getChartPath(directory, path), text);
  }
}

async function applyProduct(name: string, spec: string) {
  const head = `apiVersion: fleetstep/v1\nkind: Product\nmetadata: {name: ${name}}\nspec:\n`;
  await writeFiles('.', { [`${name}.yaml`]: head + spec });
  return hub.run(['apply', '-f', getChartPath(`${name}.yaml`)]);
}

const getHistory = async (name: string, namespace: string) =>
  JSON.parse(await helm('history', name, '-n', namespace, '-o', 'json')).map(
    ({ chart, status }: any) => `${chart} ${status}`,
  );

const workload = (name: string, image: string, args = '[]') => `
apiVersion: apps/v1
kind: Deployment
metadata: {name: ${name}, namespace: {{ .Release.Namespace }}}
spec:
  selector: {matchLabels: {app: ${name}}}
  template:
    metadata: {labels: {app: ${name}}}
    spec: {containers: [{name: main, image: "${image}:{{ .Chart.Version }}", args: ${args}}]}
`;

test('a release crosses two minors with its values, and Helm can upgrade it afterwards', async () => {
  for (const minor of [0, 1, 2, 3]) {
    await writeFiles(`shop/1.${minor}.0/shop`, {
      'Chart.yaml': `apiVersion: v2\nname: shop\nversion: 1.${minor}.0\n`,
      'values.yaml': `greeting: hello\nlevel: ${minor}\nunset: true\n`,
      'templates/web.yaml': workload('web', 'example.com/shop', '[{{ toJson .Values | quote }}]'),
    });
  }
  const chart = (version: string) => getChartPath('shop', version, 'shop');
  await helm('install', 'store', chart('1.0.0'), '-n', 'shop', '--create-namespace', '--set', 'greeting=hi');
  await cluster.settle();
  const spec = (values: string) =>
    `  source: {directory: ./shop}\n  helm: {release: store, values: ${values}}\n`;
  expect(await applyProduct('shop', spec('{tag: 1.10}'))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Helm reads 1.10 as the number 1.1'),
  });
  expect((await applyProduct('shop', spec('{tag: "1.10", size: 3, tls: yes, unset: null}'))).code).toBe(0);

  await hub.ok('upgrade shop --to 1.2 --yes');
  const running = async () => {
    const { spec: live } = await cluster.api.get('/apis/apps/v1/namespaces/shop/deployments/web');
    const [{ image, args }] = live.template.spec.containers;
    return { image, ...JSON.parse(args[0]) };
  };
  const values = { greeting: 'hi', tag: '1.10', size: 3, tls: true };
  expect(await running()).toEqual({ image: 'example.com/shop:1.2.0', level: 2, ...values });
  expect(await getHistory('store', 'shop')).toEqual([
    'shop-1.0.0 superseded',
    'shop-1.1.0 superseded',
    'shop-1.2.0 deployed',
  ]);
  expect((await hub.json('versions shop')).items).toMatchObject([{ version: '1.2.0' }]);

  await helm('upgrade', 'store', chart('1.3.0'), '-n', 'shop');
  expect(await running()).toEqual({ image: 'example.com/shop:1.3.0', level: 3, ...values });
});

test('a rollback after two halted attempts restores the last good revision', async () => {
  for (const minor of [0, 1]) {
    await writeFiles(`ledger/1.${minor}.0`, {
      'Chart.yaml': `apiVersion: v2\nname: ledger\nversion: 1.${minor}.0\n`,
      'templates/web.yaml': workload('web', 'example.com/ledger'),
    });
  }
  await helm('install', 'ledger', getChartPath('ledger', '1.0.0'), '-n', 'ledger', '--create-namespace');
  await cluster.settle();
  await applyProduct('ledger', '  source: {directory: ./ledger}\n  helm: {release: ledger}\n');
  cluster.kubelet.setRule((image) => (image === 'example.com/ledger:1.1.0' ? 'crash-loop' : undefined));
  onTestFinished(() => cluster.kubelet.setRule(() => undefined));
  const getImage = async () =>
    (await cluster.api.get('/apis/apps/v1/namespaces/ledger/deployments/web')).spec.template.spec
      .containers[0].image;

  for (const name of ['halted', 'halted-again']) {
    await hub.apply({
      kind: 'Rollout',
      metadata: { name },
      spec: { product: 'ledger', to: '1.1', onFailure: 'halt' },
    });
    await expect.poll(() => hub.json(`get rollout ${name}`)).toMatchObject({ status: { phase: 'Failed' } });
    expect(await getImage()).toBe('example.com/ledger:1.1.0');
  }
  await hub.ok('rollout rollback halted-again');
  expect(await getImage()).toBe('example.com/ledger:1.0.0');
  expect((await getHistory('ledger', 'ledger')).at(-1)).toBe('ledger-1.0.0 deployed');
});

describe.skipIf(!RELEASES)("the cert-manager preset, with cert-manager's real CRDs", () => {
  const VERSIONS = ['v1.5.5', 'v1.6.3', 'v1.7.3', 'v1.8.2'];
  const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
  const CERTIFICATES = `${CRDS}/certificates.cert-manager.io`;
  const NAMESPACE = 'cert-manager';
  const chart = (version: string) => getChartPath('cert-manager', version);
  let caBundle: string;

  beforeAll(async () => {
    for (const version of VERSIONS) {
      await cp(join(RELEASES!, 'cert-manager', version, 'deploy/crds'), join(chart(version), 'definitions'), {
        recursive: true,
      });
      await writeFiles(`cert-manager/${version}`, {
        'Chart.yaml': `apiVersion: v2\nname: cert-manager\nversion: ${version}\n`,
        'values.yaml': 'installCRDs: false\ncreator: helm\nwebhook: {url: {}}\n',
        'templates/_helpers.tpl': [
          '{{- define "cert-manager.name" }}cert-manager{{ end }}',
          '{{- define "webhook.fullname" }}cert-manager-webhook{{ end }}',
          '{{- define "webhook.caRef" }}{{ .Release.Namespace }}/cert-manager-webhook-ca{{ end }}',
          '{{- define "labels" }}app.kubernetes.io/version: {{ .Chart.Version }}{{ end }}',
        ].join('\n'),
        'templates/crds.yaml':
          '{{- if .Values.installCRDs }}{{ range $path, $_ := .Files.Glob "definitions/*" }}\n---\n{{ tpl ($.Files.Get $path) $ }}{{ end }}{{ end }}',
        'templates/webhook.yaml': workload('cert-manager-webhook', 'quay.io/jetstack/cert-manager-webhook'),
        'templates/service.yaml': `
apiVersion: v1
kind: Service
metadata: {name: cert-manager-webhook, namespace: {{ .Release.Namespace }}}
spec: {selector: {app: cert-manager-webhook}, ports: [{port: 443}]}`,
      });
    }
    const convert = (object: any, apiVersion: string) => ({ ...object, apiVersion });
    ({ caBundle } = await cluster.serveWebhook(`cert-manager-webhook.${NAMESPACE}.svc`, { convert }));
    await cluster.api.create('/api/v1/namespaces', { metadata: { name: NAMESPACE } });
    const applied = await applyProduct(
      'cert-manager',
      '  preset: cert-manager\n  source: {directory: ./cert-manager}\n',
    );
    expect(applied.code).toBe(0);
  });

  const listCrds = async () =>
    (await cluster.api.get(CRDS)).items.filter(({ spec }: any) => spec.group.endsWith('cert-manager.io'));
  const certificates = async () =>
    (await cluster.api.get('/apis/cert-manager.io/v1/certificates')).items.map(({ metadata, spec }: any) => [
      metadata.uid,
      spec,
    ]);

  test('takes a Helm release from v1.5 to v1.8 with its stored objects intact', async () => {
    await helm('install', 'cert-manager', chart('v1.5.5'), '-n', NAMESPACE, '--set', 'installCRDs=true');
    const injected = { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } };
    for (const { metadata } of await listCrds())
      await cluster.api.patch(`${CRDS}/${metadata.name}`, injected);
    await cluster.settle();

    // As on a cluster that began with cert-manager 0.11: its objects are stored as v1alpha2.
    const storeAs = async (name: string) => {
      const { spec } = await cluster.api.get(CERTIFICATES);
      const versions = spec.versions.map((version: any) => ({ ...version, storage: version.name === name }));
      await cluster.api.patch(`${CERTIFICATES}?fieldManager=helm`, { spec: { versions } });
      // The API server swaps a changed CRD's storage a moment later, and answers 503 meanwhile.
      await sleep(1000);
    };
    await storeAs('v1alpha2');
    for (const name of ['one', 'two', 'three']) {
      await cluster.api.create(`/apis/cert-manager.io/v1alpha2/namespaces/${NAMESPACE}/certificates`, {
        apiVersion: 'cert-manager.io/v1alpha2',
        kind: 'Certificate',
        metadata: { name },
        spec: { secretName: name, dnsNames: [`${name}.example.com`], issuerRef: { name: 'ca' } },
      });
    }
    await storeAs('v1');
    const before = await certificates();
    expect((await cluster.api.get(CERTIFICATES)).status.storedVersions).toContain('v1alpha2');

    // The Certificates were last written as v1alpha2, which v1.6 stops serving.
    await hub.ok('upgrade cert-manager --to 1.8 --yes --accept unserved-version');
    expect(await certificates()).toEqual(before);
    expect(before).toHaveLength(3);
    expect(
      (await listCrds()).map(({ metadata, spec, status }: any) => [
        metadata.labels['app.kubernetes.io/version'],
        spec.conversion.strategy,
        status.storedVersions,
      ]),
    ).toEqual(Array.from({ length: 6 }, () => ['v1.8.2', 'None', ['v1']]));
    expect(await getHistory('cert-manager', NAMESPACE)).toEqual(
      VERSIONS.map(
        (version) => `cert-manager-${version} ${version === 'v1.8.2' ? 'deployed' : 'superseded'}`,
      ),
    );
    await helm('upgrade', 'cert-manager', chart('v1.8.2'), '-n', NAMESPACE);
    await helm('uninstall', 'cert-manager', '-n', NAMESPACE, '--wait');
  });

  const published = async (version: string, ...only: string[]) =>
    helm('template', 'cert-manager', chart(version), '-n', NAMESPACE, '--set', 'installCRDs=true', ...only);
  const expectVersion = async (version: string) => {
    const { spec } = await cluster.api.get(
      `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/cert-manager-webhook`,
    );
    expect(spec.template.spec.containers[0].image).toMatch(new RegExp(`:${version}$`));
    const labels = (await listCrds()).map(
      ({ metadata }: any) => metadata.labels['app.kubernetes.io/version'],
    );
    expect(labels).toEqual(Array(6).fill(version));
  };

  test('upgrades an installation from manifests as manifests', async () => {
    const manifests = await published('v1.7.3');
    await cluster.apply(manifests, '--server-side');
    await cluster.settle();
    await hub.ok('upgrade cert-manager --to 1.8 --yes');
    await expectVersion('v1.8.2');
    expect(JSON.parse(await helm('list', '-n', NAMESPACE, '-o', 'json'))).toEqual([]);
    await cluster.kubectl(['delete', '-f', '-'], manifests);
  });

  test('upgrades the CRDs that were applied beside a Helm release', async () => {
    await cluster.apply(await published('v1.7.3', '--show-only', 'templates/crds.yaml'), '--server-side');
    await helm('install', 'cert-manager', chart('v1.7.3'), '-n', NAMESPACE);
    await cluster.settle();
    await hub.ok('upgrade cert-manager --to 1.8 --yes');
    await expectVersion('v1.8.2');
    expect(await helm('get', 'manifest', 'cert-manager', '-n', NAMESPACE)).not.toContain(
      'CustomResourceDefinition',
    );
  });
});
