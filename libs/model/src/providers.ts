/** Cluster API provider types, in upgrade order. The core provider's label has no prefix. */
const TYPES = [
  ['core', 'CoreProvider'],
  ['bootstrap', 'BootstrapProvider'],
  ['control-plane', 'ControlPlaneProvider'],
  ['infrastructure', 'InfrastructureProvider'],
  ['ipam', 'IPAMProvider'],
  ['runtime-extension', 'RuntimeExtensionProvider'],
  ['addon', 'AddonProvider'],
] as const;

export const PROVIDER_METADATA = 'metadata.yaml';

export interface ClusterApiProvider {
  name: string;
  type: (typeof TYPES)[number][1];
  rank: number;
  /** The name that clusterctl's contract recommends for its manifests. */
  file: string;
}

/** Parses a clusterctl provider label, such as `cluster-api` or `bootstrap-k3s`. */
export function parseProviderLabel(label: string): ClusterApiProvider {
  const rank = Math.max(
    0,
    TYPES.findIndex(([prefix]) => label.startsWith(`${prefix}-`)),
  );
  const [prefix, type] = TYPES[rank] ?? TYPES[0];
  const name = rank > 0 ? label.slice(prefix.length + 1) : label;
  return { name, type, rank, file: `${prefix}-components.yaml` };
}

const RELEASE_ADDRESS =
  /^(https?:\/\/[^/@]+)\/([\w-]+\/(?!\.+\/)[\w.-]+)\/releases(?:\/[^?#]*?)?(?:\/([\w.-]+\.ya?ml))?$/;

/** Parses a provider URL in the format of clusterctl's configuration. */
export function parseProviderAddress(
  address: string,
): { github: string; api?: string; file?: string } | undefined {
  const [, origin, github, file] = RELEASE_ADDRESS.exec(address) ?? [];
  if (!github) return undefined;
  return { github, file, api: origin === 'https://github.com' ? undefined : `${origin}/api/v3` };
}
