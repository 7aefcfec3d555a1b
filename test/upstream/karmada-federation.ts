import { existsSync } from 'node:fs';
import { createServer } from 'node:https';
import { getContainers, getPodSpec } from '#objects';
import { listen, createCertificate } from '#sandbox';
import { buildKustomization, parseManifests, readManifests, getReleasePath } from './support.js';

export const NAMESPACE = 'karmada-system';

const existing = (version, directory, names) =>
  names.map((name) => getReleasePath('karmada', version, directory, `${name}.yaml`)).filter(existsSync);
const tagged = (text, version) => text.replaceAll(':latest', `:${version}`);

/** What upstream's scripts put on the Karmada API server. `files` are those of artifacts/deploy beside the CRDs. */
export async function buildApiServerManifest(version, caBundle, files) {
  const values = {
    caBundle,
    name: 'karmada-webhook',
    namespace: NAMESPACE,
    ca_crt: caBundle,
    apiserver_address: 'https://karmada.example.invalid',
  };
  const directory = ['charts/karmada/_crds', 'charts/_crds']
    .map((path) => getReleasePath('karmada', version, path))
    .find(existsSync);
  const rest = await readManifests(existing(version, 'artifacts/deploy', ['namespace', ...files]), values);
  return `${await buildKustomization(directory, values)}\n---\n${rest}`;
}

/** The components on the host, with an estimator for each member named. */
export async function buildHostManifest(version, files, estimated = []) {
  const values = { KUBE_CACHE_MUTATION_DETECTOR: 'false' };
  const estimator = existing(version, 'artifacts/deploy', ['karmada-scheduler-estimator']);
  const texts = await Promise.all([
    readManifests(existing(version, 'artifacts/deploy', ['namespace', ...files]), values),
    ...estimated.map((member) => readManifests(estimator, { ...values, member_cluster_name: member })),
  ]);
  return tagged(texts.join('\n---\n'), version);
}

export async function buildAgentManifest(
  version,
  member,
  endpoint = `https://${member}.example.invalid:6443`,
) {
  const files = existing(version, 'artifacts/agent', [
    'namespace',
    'serviceaccount',
    'clusterrole',
    'clusterrolebinding',
    'karmada-agent',
  ]);
  const values = {
    image_pull_policy: 'IfNotPresent',
    karmada_context: 'karmada-apiserver',
    member_cluster_name: member,
    member_cluster_api_endpoint: endpoint,
  };
  return tagged(await readManifests(files, values), version);
}

/** The names of the Secrets that a manifest's pods mount. */
export const listMountedSecrets = (manifest) => [
  ...new Set(
    parseManifests(manifest).flatMap((object) =>
      (getPodSpec(object)?.volumes ?? []).flatMap(({ secret }) => secret?.secretName ?? []),
    ),
  ),
];

export async function createSecrets(cluster, names, namespace = NAMESPACE) {
  const path = `/api/v1/namespaces/${namespace}/secrets`;
  for (const name of names) {
    if (!(await cluster.api.find(`${path}/${name}`)))
      await cluster.api.create(path, { metadata: { name }, stringData: { key: name } });
  }
}

/** `kubectl apply`, and the Secrets that upstream's scripts generate. */
export async function installWorkloads(cluster, manifest, namespace) {
  await cluster.apply(manifest);
  await createSecrets(cluster, listMountedSecrets(manifest), namespace);
  await cluster.settle();
}

/** Each Deployment's one container, by the Deployment's name. */
export async function readContainers(cluster) {
  const { items } = await cluster.api.get('/apis/apps/v1/deployments');
  return Object.fromEntries(items.map((item) => [item.metadata.name, getContainers(item)[0]]));
}

const placement = { clusterAffinity: { clusterNames: ['member-1'] } };
const workload = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'shop' };
const SAMPLES = [
  [
    'policy.karmada.io/v1alpha1',
    'PropagationPolicy',
    'propagationpolicies',
    { resourceSelectors: [workload], placement },
  ],
  [
    'policy.karmada.io/v1alpha1',
    'OverridePolicy',
    'overridepolicies',
    {
      resourceSelectors: [workload],
      overrideRules: [
        { overriders: { plaintext: [{ path: '/spec/replicas', operator: 'replace', value: 2 }] } },
      ],
    },
  ],
  [
    'work.karmada.io/v1alpha2',
    'ResourceBinding',
    'resourcebindings',
    { resource: workload, replicas: 2, clusters: [{ name: 'member-1', replicas: 2 }] },
  ],
  [
    'work.karmada.io/v1alpha1',
    'Work',
    'works',
    { workload: { manifests: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'shop' } }] } },
  ],
];

/** Creates custom resources, and returns a way to read what they hold. */
export async function createSamples(apiServer) {
  await apiServer.served();
  const getPath = (apiVersion, plural) => `/apis/${apiVersion}/namespaces/default/${plural}`;
  for (const [apiVersion, kind, plural, spec] of SAMPLES) {
    await apiServer.api.create(getPath(apiVersion, plural), {
      apiVersion,
      kind,
      metadata: { name: 'shop' },
      spec,
    });
  }
  return () =>
    Promise.all(
      SAMPLES.map(async ([apiVersion, , plural]) => {
        const { metadata, spec } = await apiServer.api.get(`${getPath(apiVersion, plural)}/shop`);
        return { uid: metadata.uid, spec };
      }),
    );
}

/** Serves the endpoints of Karmada's webhook and aggregated API servers, whose containers do not run. */
export async function serveBackends(apiServer, namespace = NAMESPACE) {
  const webhook = await apiServer.serveWebhook(`karmada-webhook.${namespace}.svc`);
  const hosts = ['aggregated-apiserver', 'search', 'metrics-adapter'].map(
    (name) => `karmada-${name}.${namespace}.svc`,
  );
  const certificate = await createCertificate(hosts);
  const server = createServer(certificate, ({ url }, response) => {
    const [, groupVersion] = /^\/apis\/([^/]+\/[^/?]+)/.exec(url) ?? [];
    const discovery = { apiVersion: 'v1', kind: 'APIResourceList', groupVersion, resources: [] };
    response.writeHead(groupVersion ? 200 : 404, { 'content-type': 'application/json' });
    response.end(groupVersion && JSON.stringify(discovery));
  });
  const port = await listen(server.unref());
  for (const host of hosts) apiServer.routes.set(`${host}.cluster.local`, port);
  return {
    caBundle: btoa(atob(webhook.caBundle) + certificate.cert),
    stop: () => server.close().closeAllConnections(),
  };
}
