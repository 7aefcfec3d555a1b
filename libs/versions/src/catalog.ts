import minVersion from 'semver/ranges/min-version.js';
import {
  getSourceKind,
  RefusalError,
  type ReleaseView,
  type ResolvedProduct,
  type UpdateGraph,
} from '#model';
import {
  compareVersions,
  isMinor,
  matchesVersionName,
  isWildcardPatch,
  isVersion,
  getMinor,
  parseVersion,
} from './version.js';

export interface RequiredVersion {
  range: string;
  /** The lowest version in the range. Its minor is the one that the stop applies to. */
  floor: string;
}

/** The available releases of a product. JSON-serializable. */
export interface Catalog {
  product: string;
  /** Oldest first, spelled as the source spells them. */
  releases: ReleaseView[];
  /** The same releases, by minor. */
  minors: Record<string, ReleaseView[]>;
  /** The recommended release of each minor. */
  picks: Record<string, string>;
  /** The highest released minor of each major. Pre-releases and skipped releases do not count. */
  lastMinors: Record<number, number>;
  /** Minors that the product never had, which a path skips. */
  skippedMinors: string[];
  stops: RequiredVersion[];
  buildMonths?: ResolvedProduct['buildMonths'];
  /** Versions by channel name. */
  channels: Record<string, string>;
  /** Unsupported releases that every part has. They can still be the merge base of a cluster that runs one. */
  retired: string[];
  /** No part has content, and so nothing is merged. */
  contentless: boolean;
  /** If set, upgrade paths follow its edges. */
  graph?: UpdateGraph & { accepted: string[] };
  /** True if there is no release list: each cluster reports its own available updates. */
  byOffers?: boolean;
}

export function buildCatalog(product: ResolvedProduct): Catalog {
  const { offer: availability = {}, versions } = product;
  const withContent = product.parts.filter(({ source }) => getSourceKind(source));
  const versionsByPart = (withContent.length > 0 ? withContent : product.parts).map(({ source }) =>
    Object.keys(source.releases).filter(isVersion),
  );
  const allowed = Array.isArray(versions)
    ? versions
    : availability.exclusive
      ? availability.versions
      : undefined;
  const isAllowed = allowed ? createVersionMatcher(allowed) : () => true;
  const isRetired = createVersionMatcher(availability.unsupported);
  const isMarkedPrerelease = createVersionMatcher(availability.prereleases);
  const retired: string[] = [];
  const skippedMinors = [...new Set(product.skip.filter(isMinor).map(getMinor))];
  const withdrawn = product.skip.filter(isVersion);

  const releases = mergePartVersions(versionsByPart).map(({ version, parts }): ReleaseView => {
    if (
      skippedMinors.includes(getMinor(version)) ||
      withdrawn.some((name) => matchesVersionName(version, name))
    ) {
      return { version, status: 'skipped' };
    }
    if (parts.size < versionsByPart.length) return { version, status: 'unsupported' };
    if (isRetired(version) || !isAllowed(version)) {
      retired.push(version);
      return { version, status: 'unsupported' };
    }
    const isPrerelease = parseVersion(version).prerelease || isMarkedPrerelease(version);
    return { version, status: isPrerelease ? 'prerelease' : 'superseded' };
  });

  const minors: Catalog['minors'] = {};
  for (const release of releases) (minors[getMinor(release.version)] ??= []).push(release);

  const conditionalOnly = findConditionalOnlyVersions(availability.graph);
  const recommendedByMinor: Catalog['picks'] = {};
  const lastMinors: Catalog['lastMinors'] = {};
  for (const release of releases.toReversed()) {
    const { major, minor, prerelease } = parseVersion(release.version);
    if (prerelease || release.status === 'skipped' || release.status === 'prerelease') continue;
    lastMinors[major] ??= minor;
    if (
      release.status !== 'superseded' ||
      recommendedByMinor[getMinor(release.version)] ||
      conditionalOnly.has(release.version)
    )
      continue;
    release.status = 'recommended';
    recommendedByMinor[getMinor(release.version)] = release.version;
  }
  const stops = product.stops.flatMap(parseStops);
  // A stop proves that its minor exists, even if the source ends the major before it.
  for (const { major, minor } of stops.map(({ floor }) => parseVersion(floor)))
    if (major in lastMinors) lastMinors[major] = Math.max(lastMinors[major] ?? 0, minor);
  const openshift = product.parts[0]?.openshift;
  const extras = {
    channels: availability.channels ?? {},
    retired,
    ...(product.buildMonths && { buildMonths: product.buildMonths }),
    contentless: withContent.length === 0,
    ...(availability.graph && { graph: { ...availability.graph, accepted: openshift?.acceptRisks ?? [] } }),
    ...(openshift && !versions && { byOffers: true }),
  };
  return {
    product: product.name,
    releases,
    minors,
    picks: recommendedByMinor,
    lastMinors,
    skippedMinors,
    stops,
    ...extras,
  };
}

/** The releases to which only conditional edges lead. None is recommended. */
function findConditionalOnlyVersions({
  nodes = [],
  edges = [],
  conditional = [],
}: Partial<UpdateGraph> = {}): Set<string | undefined> {
  const reached = new Set(edges.flat());
  return new Set(conditional.filter(({ to }) => !reached.has(to)).map(({ to }) => nodes[to]));
}

/** Returns a predicate for membership in `versions` that ignores differences in spelling. */
function createVersionMatcher(versions: string[] = []): (version: string) => boolean {
  const byMinor = new Map<string, string[]>();
  for (const version of versions.filter(isVersion)) {
    byMinor.set(getMinor(version), [...(byMinor.get(getMinor(version)) ?? []), version]);
  }
  return (version) =>
    byMinor.get(getMinor(version))?.some((candidate) => compareVersions(candidate, version) === 0) ?? false;
}

/** Each version once, oldest first, with the parts that have it. The first spelling wins. */
function mergePartVersions(versionsByPart: string[][]): { version: string; parts: Set<number> }[] {
  const merged: { version: string; parts: Set<number> }[] = [];
  const all = versionsByPart.flatMap((versions, part) => versions.map((version) => ({ version, part })));
  for (const { version, part } of all.sort((a, b) => compareVersions(a.version, b.version))) {
    const last = merged.at(-1);
    if (last && compareVersions(last.version, version) === 0) last.parts.add(part);
    else merged.push({ version, parts: new Set([part]) });
  }
  return merged;
}

function parseStops(ranges: string): RequiredVersion[] {
  return ranges.split('||').flatMap((range) => {
    const floor = minVersion(range)?.version;
    return floor ? [{ range: range.trim(), floor }] : [];
  });
}

export function listReleases(catalog: Catalog): ReleaseView[] {
  return catalog.releases;
}

export function getMinorReleases(catalog: Catalog, minor: string): ReleaseView[] {
  return catalog.minors[minor] ?? [];
}

/** The release that `to` names: a channel, `latest`, a minor, or an exact version. */
export function resolveTarget(catalog: Catalog, to: string): string {
  if (catalog.byOffers) return resolveTargetWithoutCatalog(catalog, to);
  const recommended = Object.values(catalog.picks).sort(compareVersions);
  const throwUnknownVersion = (cause: string): never => {
    const hint = recommended.length
      ? `Its newest minors end in ${recommended.slice(-5).join(', ')}`
      : 'It has no release to recommend';
    const message = `${cause} ${hint}; "fleetstep releases ${catalog.product}" lists all available releases.`;
    throw new RefusalError({ code: 'unknown-version', message });
  };

  // Channels named `latest` or `v1.30` may point to a pre-release, so such names are not resolved as channels.
  const channel = to !== 'latest' && !isMinor(to) && !isVersion(to) && Object.hasOwn(catalog.channels, to);
  if (channel) return resolveTarget(catalog, catalog.channels[to] ?? '');
  if (to === 'latest')
    return recommended.at(-1) ?? throwUnknownVersion(`${catalog.product} has no latest release.`);
  if (!isMinor(to) && !isVersion(to)) {
    const names = Object.keys(catalog.channels).filter((name) => name !== 'latest' && !isMinor(name));
    const channels = names.length > 0 ? ` Its channels are ${names.slice(0, 10).join(', ')}.` : '';
    return throwUnknownVersion(
      `"${to}" is not a minor such as 1.2, a version such as v1.2.3, or latest.${channels}`,
    );
  }

  const matchingReleases = getMinorReleases(catalog, getMinor(to)).filter(
    ({ version }) => isMinor(to) || matchesVersionName(version, to),
  );
  const selected = isMinor(to) ? catalog.picks[getMinor(to)] : selectExactVersion(matchingReleases, to);
  const newest = matchingReleases.at(-1);
  return (
    selected ??
    throwUnknownVersion(
      newest ? getExclusionReason(catalog, newest) : `${catalog.product} has no release ${to}.`,
    )
  );
}

function resolveTargetWithoutCatalog({ product }: Catalog, to: string): string {
  if (isMinor(to) || isWildcardPatch(to)) return `${getMinor(to)}.z`;
  if (isVersion(to)) return to.replace(/^v/, '');
  throw new RefusalError({
    code: 'unknown-version',
    message: `${product} has no list of releases, so "${to}" names none. Give a minor such as 4.16 or an exact version, or add \`versions: {graph: URL}\` to the Product.`,
  });
}

function selectExactVersion(matchingReleases: ReleaseView[], to: string): string | undefined {
  const usable = matchingReleases.filter(({ status }) => status !== 'skipped' && status !== 'unsupported');
  return (usable.find(({ version }) => compareVersions(version, to) === 0) ?? usable.at(-1))?.version;
}

export function getExclusionReason({ retired }: Catalog, { version, status }: ReleaseView): string {
  if (retired.includes(version)) return `${version} is not supported by the Product's versions.`;
  if (status === 'skipped') return `${version} is excluded by the Product's skip list.`;
  if (status === 'unsupported') return `${version} is missing from the source of one of the Product's parts.`;
  return `${version} is a pre-release, which is taken only as a target that is named exactly.`;
}

/** The merge base for `installed`: that release, or else the nearest patch of its minor. */
export function selectMergeBase(catalog: Catalog, installed: string): string {
  if (catalog.contentless) return installed;
  const { patch } = parseVersion(installed);
  // A withdrawn release is still the most accurate base for a cluster that runs it.
  const candidates = getMinorReleases(catalog, getMinor(installed))
    .filter(({ version, status }) => status !== 'unsupported' || catalog.retired.includes(version))
    .map(({ version }) => version);
  if (candidates.includes(installed)) return installed;
  const same = candidates.find((version) => compareVersions(version, installed) === 0);
  if (same) return same;

  const released = candidates.filter((version) => !parseVersion(version).prerelease);
  const pool = released.length ? released : candidates;
  const below = pool.findLast((version) => compareVersions(version, installed) < 0);
  const above = pool.find((version) => compareVersions(version, installed) > 0);
  const getPatchDistance = (version?: string): number =>
    version ? Math.abs(parseVersion(version).patch - patch) : Infinity;
  const nearest = getPatchDistance(below) <= getPatchDistance(above) ? below : above;
  if (nearest) return nearest;

  throw new RefusalError({
    code: 'unknown-version',
    message: `${catalog.product} ${installed} is installed, but the source has no release of ${getMinor(installed)}, so local changes cannot be distinguished from the release's own. Add ${installed}, or another patch of ${getMinor(installed)}, to the source.`,
  });
}
