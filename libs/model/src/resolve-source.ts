import { isHashDriven } from './nodes.js';
import { getPartKind } from './part-kind.js';
import { PROVIDER_METADATA } from './providers.js';
import { normalizeProviderSource } from './resolve-providers.js';
import type { PartSpec } from './resources/part.js';
import {
  getVersionsFile,
  type Credentials,
  type ResolvedSource,
  type Source,
  type Versions,
} from './resources/source.js';
import { getSourceKind } from './source-kind.js';
import { createSpecError } from './validate.js';

export function needsContent(part: object): boolean {
  return ['manifests', 'helm'].includes(getPartKind(part));
}

export function withoutCredentials<SourceType extends Credentials>(
  source: SourceType,
): Omit<SourceType, keyof Credentials> {
  const { token: _token, username: _username, password: _password, ...rest } = source;
  return rest;
}

/** The key is equal for sources with the same location. */
export function getSourceLocationKey(rawSource: Source | ResolvedSource): string {
  const source = normalizeProviderSource(rawSource);
  const kind = getSourceKind(source);
  return JSON.stringify([kind, kind && source[kind], source.api, source.content, source.tagPrefix]);
}

/** `parts` must contain their inherited fields. `releases` is empty if a worker must list the source. */
export function resolveSource(
  part: PartSpec,
  { product, parts, versions }: { product: string; parts: PartSpec[]; versions?: Versions },
): ResolvedSource {
  const { source } = part;
  const listed = Object.fromEntries(Array.isArray(versions) ? versions.map((version) => [version, '']) : []);
  if (!needsContent(part)) {
    if (versions || part.openshift || isHashDriven(part) || parts.some(needsContent))
      return { releases: listed };
    throw createSpecError('versions', 'is required; list the available versions, as in versions: [v1.2.3]');
  }
  if (!source) {
    throw createSpecError(
      'source',
      'is required; set the location of the releases, as in source: {directory: ./releases}',
    );
  }
  if (source.directory !== undefined) {
    const { directory, releases = {} } = source;
    if (Object.keys(releases).length > 0) return { directory, releases };
    throw createSpecError(
      'source',
      `"${directory}" contains no release. The hub opens no path: run "fleetstep apply -f", which uploads each version's directory, or list their digests in source.releases`,
    );
  }
  if (source.url && !versions) {
    throw createSpecError(
      'versions',
      'is required, since a url cannot be listed; give it as in versions: [v1.2.3]',
    );
  }
  const partsWithSource = parts.filter(
    (other) => other.source && getSourceLocationKey(other.source) === getSourceLocationKey(source),
  );
  const toSortedUnique = (globs: string[]): string[] => [...new Set(globs)].sort();
  return {
    ...withoutCredentials(source),
    releases: source.url ? listed : {},
    remote: {
      product,
      files: toSortedUnique(
        partsWithSource.flatMap(({ files = [], provider }) =>
          provider ? [...files, PROVIDER_METADATA] : files,
        ),
      ),
      kustomize: toSortedUnique(partsWithSource.flatMap(({ kustomize }) => kustomize ?? [])),
      whole: partsWithSource.some(({ files, kustomize }) => !files && !kustomize),
    },
  };
}

export function resolveVersions(versions: Versions): Versions {
  if (Array.isArray(versions)) return versions;
  if (getVersionsFile(versions) && !versions.digest) {
    throw createSpecError(
      'versions',
      'names a file, and the hub opens none. "fleetstep apply -f" uploads it for you',
    );
  }
  return withoutCredentials(versions);
}
