import type { KubeReader } from '#kube';
import type { DiscoveredInstallation, ResolvedProduct } from '#model';
import { getContainers, INVENTORY, type KubeObject } from '#objects';
import { listHelmReleases } from '../helm/release-storage.js';
import { CLUSTER_VERSION, getInstalledVersion } from '../openshift/cluster-version.js';
import { detectInstallations } from './detect-presets.js';

const CRDS = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', metadataOnly: true };

/** Finds the presets and Helm releases that are installed on a cluster, without downloading any release. */
export async function discoverInstallations(
  reader: KubeReader,
  presets: ResolvedProduct[],
): Promise<DiscoveredInstallation[]> {
  const [images, crds, inventory, releases, kubernetes, clusterVersion] = await Promise.all([
    listImages(reader),
    reader.listAll(CRDS),
    reader.listAll(INVENTORY),
    listHelmReleases(reader),
    reader.getServerVersion(),
    reader.get(CLUSTER_VERSION),
  ]);
  const openshift = clusterVersion && getInstalledVersion(clusterVersion);
  return detectInstallations({ images, crds, inventory, releases, kubernetes, openshift }, presets);
}

async function listImages(reader: KubeReader): Promise<{ image: string; release?: string }[]> {
  const images: { image: string; release?: string }[] = [];
  for (const kind of ['Deployment', 'StatefulSet', 'DaemonSet']) {
    for await (const workload of reader.list({ apiVersion: 'apps/v1', kind })) {
      const release = getOwningRelease(workload);
      images.push(...getContainers(workload).map(({ image = '' }) => ({ image, release })));
    }
  }
  return images;
}

function getOwningRelease({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.['meta.helm.sh/release-name'];
}
