import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { getCommandOutput } from '#sandbox';
import { createOpenCrd } from '#test';
import { parseManifests, getReleasePath } from './support.js';

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const REGISTRATIONS = '/apis/admissionregistration.k8s.io/v1';

export const CORE = {
  label: 'cluster-api',
  type: 'CoreProvider',
  project: 'cluster-api',
  config: 'config',
  file: 'core',
};
export const K3S = [
  { label: 'bootstrap-k3s', type: 'BootstrapProvider', config: 'bootstrap/config', file: 'bootstrap' },
  {
    label: 'control-plane-k3s',
    type: 'ControlPlaneProvider',
    config: 'controlplane/config',
    file: 'control-plane',
  },
].map((provider) => ({ ...provider, project: 'cluster-api-k3s' }));

/** Builds a release's assets as its Makefile does, into a local repository. Returns the components. */
export async function publishRelease(repository: string, { label, project, config, file }, version: string) {
  const built = await getCommandOutput('kustomize', [
    'build',
    getReleasePath(project, version, config, 'default'),
  ]);
  const components = built.replace(/(image: \S+-controller):\S+/g, `$1:${version}`);
  const directory = join(repository, label, version);
  await mkdir(directory, { recursive: true });
  await writeFile(join(directory, `${file}-components.yaml`), components);
  await copyFile(getReleasePath(project, version, 'metadata.yaml'), join(directory, 'metadata.yaml'));
  return components;
}

export async function buildAssets(repository: string, providers, version: string) {
  const assets = providers.flatMap(({ label, file }) =>
    [`${file}-components.yaml`, 'metadata.yaml'].map(async (name) => [
      name,
      await readFile(join(repository, label, version, name), 'utf8'),
    ]),
  );
  return Object.fromEntries(await Promise.all(assets));
}

export async function prepareCluster(cluster) {
  await cluster.apply([
    createOpenCrd('clusterctl.cluster.x-k8s.io', 'Provider', 'v1alpha3'),
    createOpenCrd('cert-manager.io', 'Certificate', 'v1'),
    createOpenCrd('cert-manager.io', 'Issuer', 'v1'),
  ]);
}

export const createInventoryEntry = ({ label, type }, version: string, namespace: string) => ({
  apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3',
  kind: 'Provider',
  metadata: { name: label, namespace, labels: { 'clusterctl.cluster.x-k8s.io/core': 'inventory' } },
  providerName: label.replace(/^(bootstrap|control-plane)-/, ''),
  type,
  version,
});

/** What `clusterctl init` does. */
export async function installProvider(cluster, provider, version: string, components: string, values = {}) {
  const objects = parseManifests(
    components.replace(/\$\{(\w+):=(.*?)\}/g, (_, name, fallback) => values[name] ?? fallback),
  );
  objects.push(createInventoryEntry(provider, version, objects[0].metadata.name));
  const labels = { 'clusterctl.cluster.x-k8s.io': '', 'cluster.x-k8s.io/provider': provider.label };
  for (const { metadata } of objects) metadata.labels = { ...metadata.labels, ...labels };
  const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  await cluster.kubectl(['create', '-f', '-', '--validate=false'], list);
  await cluster.served();
}

/** Stands in for cert-manager's cainjector, once. `authorities` gives each namespace's CA. */
export async function injectCaBundles(cluster, authorities: Record<string, string>) {
  const paths = [
    CRDS,
    ...['mutating', 'validating'].map((kind) => `${REGISTRATIONS}/${kind}webhookconfigurations`),
  ];
  for (const path of paths) {
    for (const object of (await cluster.api.get(path)).items) {
      const { name, annotations, resourceVersion } = object.metadata;
      const caBundle = authorities[annotations?.['cert-manager.io/inject-ca-from']?.split('/')[0]];
      const hooks = object.webhooks ?? [object.spec?.conversion?.webhook ?? []].flat();
      if (!caBundle || hooks.every(({ clientConfig }) => clientConfig.caBundle === caBundle)) continue;
      for (const { clientConfig } of hooks) clientConfig.caBundle = caBundle;
      const patch = object.webhooks ? { webhooks: hooks } : { spec: { conversion: object.spec.conversion } };
      await cluster.api
        .patch(`${path}/${name}`, { metadata: { resourceVersion }, ...patch })
        .catch((error) => {
          if (error.status !== 409 && error.status !== 404) throw error;
        });
    }
  }
}
