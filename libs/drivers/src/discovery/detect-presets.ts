import type { DiscoveredInstallation, Part, ResolvedProduct } from '#model';
import { normalizeRepository, type KubeObject, matchesWildcard, parseImage } from '#objects';
import { compareVersions, isVersion } from '#versions';
import type { HelmRelease } from '../helm/release-storage.js';

export interface ClusterInventory {
  /** The workloads' container images, each with the Helm release that owns it. */
  images: { image: string; release?: string }[];
  crds: KubeObject[];
  inventory: KubeObject[];
  releases: HelmRelease[];
  kubernetes: string;
  openshift?: string;
}

/** An installation by Helm is listed as a Helm release, since only a chart can upgrade it. */
export function detectInstallations(
  clusterInventory: ClusterInventory,
  presets: ResolvedProduct[],
): DiscoveredInstallation[] {
  const releases = clusterInventory.releases.map(({ name, namespace, chart, version }) => ({
    preset: presets.find(({ parts }) => parts.some(({ source }) => source.chart?.endsWith(`/${chart}`)))
      ?.name,
    helm: { release: name, namespace, chart },
    version,
  }));
  const others = presets.flatMap(({ name, parts }) => {
    const versions = parts.flatMap((part) => detectVersions(clusterInventory, name, part));
    const version = versions.filter(isVersion).sort(compareVersions)[0] ?? versions[0];
    return version ? [{ preset: name, version }] : [];
  });
  return [...others, ...releases];
}

function detectVersions(clusterInventory: ClusterInventory, preset: string, part: Part): string[] {
  const { images, crds, inventory, kubernetes, openshift } = clusterInventory;
  const { version, provider } = part;
  if (part.openshift) return openshift ? [openshift] : [];
  if (provider)
    return inventory
      .filter(({ metadata }) => metadata.name === provider)
      .map((entry) => String(entry.version));
  // A distribution puts its name in the version: v1.30.4+k3s1.
  if (version === 'kubelet') return kubernetes.includes(`+${preset}`) ? [kubernetes] : [];
  if (version) return crds.flatMap(({ metadata }) => metadata.annotations?.[version.annotation] ?? []);
  return images
    .flatMap(({ image, release }) => (release ? [] : [parseImage(image)]))
    .filter(({ repository }) =>
      part.images?.some((glob) => matchesWildcard(glob, normalizeRepository(repository))),
    )
    .map(({ tag = 'latest' }) => tag);
}
