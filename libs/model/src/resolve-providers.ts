import { parseProviderAddress, parseProviderLabel } from './providers.js';
import type { PartSpec } from './resources/part.js';
import type { Source } from './resources/source.js';
import { createSpecError } from './validate.js';

/** Converts a `clusterctl` URL to a source of GitHub release assets. Returns any other source unchanged. */
export function normalizeProviderSource<SourceType extends Source>(source: SourceType): SourceType {
  const parsed = parseProviderAddress(source.clusterctl ?? '');
  if (!parsed) return source;
  const { clusterctl: _address, ...rest } = source;
  return { ...rest, github: parsed.github, api: source.api ?? parsed.api, content: 'assets' } as SourceType;
}

/** Translates `provider` into `source`, `files` and `substitute`. `parts` must contain their inherited fields. */
export function withProviders(parts: PartSpec[]): PartSpec[] {
  return parts.map((part) => {
    const { provider, source, files, kustomize } = part;
    if (provider === undefined) {
      if (source?.clusterctl === undefined) return part;
      throw createSpecError(
        'provider',
        'is required with a clusterctl source; give its label, as in infrastructure-docker',
      );
    }
    const isOnlyPart = parts.filter((other) => other.source?.clusterctl === source?.clusterctl).length === 1;
    const fileName = isOnlyPart ? /[^/]+\.ya?ml$/.exec(source?.clusterctl ?? '')?.[0] : undefined;
    return {
      ...part,
      substitute: 'envsubst',
      ...(!files && !kustomize && { files: [fileName ?? parseProviderLabel(provider).file] }),
      source: source && toDirectorySource(normalizeProviderSource(source), provider),
    };
  });
}

/** Sorts the provider parts in clusterctl's order. Other parts keep their indexes. */
export function sortProviders<Part extends Pick<PartSpec, 'provider'>>(parts: Part[]): Part[] {
  const getRank = ({ provider = '' }: Part): number => parseProviderLabel(provider).rank;
  const providers = parts.filter(({ provider }) => provider).sort((a, b) => getRank(a) - getRank(b));
  return parts.map((part) => (part.provider && providers.shift()) || part);
}

/** Selects the provider `label` from a local repository, whose releases are keyed by LABEL/VERSION. */
function toDirectorySource(source: Source, label: string): Source {
  if (source.clusterctl === undefined) return source;
  const providerReleases = Object.entries(source.releases ?? {})
    .filter(([path]) => path.startsWith(`${label}/`))
    .map(([path, digest]) => [path.slice(label.length + 1), digest]);
  if (source.releases && providerReleases.length === 0) {
    throw createSpecError(
      'source',
      `${source.clusterctl} has no directory ${label}/ with releases. Add it, or list under "parts" only the providers that you run, as in parts: [{name: core, provider: cluster-api}]`,
    );
  }
  return { directory: source.clusterctl, releases: Object.fromEntries(providerReleases) };
}
