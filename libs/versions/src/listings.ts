import { createHash } from 'node:crypto';
import {
  getSourceKind,
  getSourceLocationKey,
  type ListingCache,
  type VersionAvailability,
  type ResolvedProduct,
  type ResolvedSource,
  type VersionsSource,
} from '#model';
import { compareVersions, isMinor, isVersion } from './version.js';

/** The distinct sources, and the `versions`, that workers must list before the catalog can be built. */
export function getListingSubjects({ parts, versions }: ResolvedProduct): {
  sources: ResolvedSource[];
  versions?: VersionsSource;
} {
  const listable = parts.map(({ source }) => source).filter(isListable);
  return {
    sources: [...new Map(listable.map((source) => [getListingKey(source), source])).values()],
    versions: Array.isArray(versions) ? undefined : versions,
  };
}

function isListable({ remote, url }: ResolvedSource): boolean {
  return remote !== undefined && url === undefined;
}

/** Whether any of the product's releases or versions come from a remote source. */
export function hasRemoteSource(product: ResolvedProduct): boolean {
  return (
    product.parts.some(({ source }) => source.remote) || getListingSubjects(product).versions !== undefined
  );
}

/** The cache key of a listing. It covers each field that affects the result, and no credentials. */
export function getListingKey(subject: ResolvedSource | VersionsSource): string {
  const keyFields =
    'releases' in subject
      ? [getSourceLocationKey(subject), subject.remote]
      : [
          subject.channel,
          subject.api,
          subject.kdm ?? subject.graph,
          subject.digest,
          subject.distribution,
          subject.rancher,
        ];
  return createHash('sha256').update(JSON.stringify(keyFields)).digest('hex').slice(0, 32);
}

/** The entries of `listings` that `product` uses. */
export function selectListings(product: ResolvedProduct, listings: ListingCache = {}): ListingCache {
  const { sources, versions } = getListingSubjects(product);
  const keys = [sources, versions ?? []].flat().map(getListingKey);
  return Object.fromEntries(Object.entries(listings).filter(([key]) => keys.includes(key)));
}

/** Copies the listed releases into `product`. A source that has no listing is unchanged. */
export function withListings(product: ResolvedProduct, all: ListingCache): ResolvedProduct {
  const listings = selectListings(product, all);
  if (Object.keys(listings).length === 0) return product;
  const { versions } = getListingSubjects(product);
  const versionsAvailability = versions && listings[getListingKey(versions)]?.offer;
  const prereleases = Object.values(listings).flatMap(
    ({ offer: availability }) => availability.prereleases ?? [],
  );
  const availability: VersionAvailability = {
    ...versionsAvailability,
    prereleases: [...new Set(prereleases)].sort(),
  };

  const availableReleases =
    versionsAvailability?.versions &&
    Object.fromEntries(versionsAvailability.versions.map((version) => [version, '']));
  const getReleases = (source: ResolvedSource): ResolvedSource['releases'] | undefined => {
    if (isListable(source)) return listings[getListingKey(source)]?.releases;
    return source.url || !getSourceKind(source) ? availableReleases : undefined;
  };
  const parts = product.parts.map((part) => ({
    ...part,
    source: { ...part.source, releases: getReleases(part.source) ?? part.source.releases },
  }));
  return { ...product, parts, offer: availability };
}

/** Sorts the valid versions in `names`, oldest first, and returns the reason for excluding each other name. */
export function partitionVersions(names: string[]): { versions: string[]; setAside: Record<string, string> } {
  const distinct = [...new Set(names)];
  const excluded = distinct
    .filter((name) => !isVersion(name))
    .map((name) => [
      name,
      isMinor(name) ? 'it names a minor, not a release' : 'it is not a version such as v1.2.3',
    ]);
  // Of two spellings, the one with a "v" and a "+" is the usual one.
  const getSpellingRank = (name: string): number =>
    Number(!name.startsWith('v')) + Number(!name.includes('+'));
  const sorted = distinct
    .filter(isVersion)
    .sort((a, b) => compareVersions(a, b) || getSpellingRank(a) - getSpellingRank(b) || (a < b ? -1 : 1));
  const versions: string[] = [];
  for (const name of sorted) {
    const last = versions.at(-1);
    if (last && compareVersions(last, name) === 0) excluded.push([name, `it is another spelling of ${last}`]);
    else versions.push(name);
  }
  return { versions, setAside: Object.fromEntries(excluded) };
}

/** The time at which each version was first seen. Changed content resets it, so that `minAge` applies again. */
export function computeFirstSeen(
  product: ResolvedProduct,
  previous: { resolved: ResolvedProduct; firstSeen: Record<string, number> } | undefined,
  now: number,
): Record<string, number> {
  const listRevisions = ({ parts }: ResolvedProduct): [string, string][] =>
    parts.flatMap(({ source }) => Object.entries(source.releases));
  const known = new Set(previous && listRevisions(previous.resolved).map(String));
  const revisions = listRevisions(product);
  const changedVersions = new Set(
    revisions.filter((availability) => !known.has(String(availability))).map(([version]) => version),
  );
  return Object.fromEntries(
    revisions.map(([version]) => [
      version,
      changedVersions.has(version) ? now : (previous?.firstSeen[version] ?? now),
    ]),
  );
}
