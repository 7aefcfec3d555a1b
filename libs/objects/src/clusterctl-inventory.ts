import { parseProviderLabel } from '#model';
import { getGroupKind, type KubeObject } from './object.js';

export const INVENTORY = { apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3', kind: 'Provider' };
export const PROVIDER_LABEL = 'cluster.x-k8s.io/provider';

export function isInventory(object: KubeObject): boolean {
  return getGroupKind(object) === 'Provider.clusterctl.cluster.x-k8s.io';
}

/** A provider's components as clusterctl installs them: with its labels, and its entry in the inventory. */
export function withClusterctlInventory(objects: KubeObject[], label: string, version: string): KubeObject[] {
  const { name: providerName, type } = parseProviderLabel(label);
  const namespace =
    objects.find(({ kind }) => kind === 'Namespace')?.metadata.name ??
    objects.find(({ kind }) => kind === 'Deployment')?.metadata.namespace;
  const metadata = {
    name: label,
    ...(namespace && { namespace }),
    labels: { 'clusterctl.cluster.x-k8s.io/core': 'inventory' },
  };
  const entry: KubeObject = { ...INVENTORY, metadata, providerName, type, version };
  const labels = { 'clusterctl.cluster.x-k8s.io': '', [PROVIDER_LABEL]: label };
  return [...objects, entry].map((object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...labels } },
  }));
}
