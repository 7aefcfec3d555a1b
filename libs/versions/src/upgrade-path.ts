import { RefusalError } from '#model';
import { orderByBuildMonth } from './build-months.js';
import { getMinorReleases, getExclusionReason, type Catalog, type RequiredVersion } from './catalog.js';
import { computeGraphPath, type UpdateRisks } from './graph-path.js';
import {
  compareMinors,
  comparePrecedence,
  compareVersions,
  getMinor,
  parseMinor,
  satisfiesRange,
} from './version.js';

const MAX_HOPS = 30;

/**
 * The releases that a cluster at `from` installs in order, ending in `target`. Empty if it is already at `target`.
 * `updateRisks` is the cluster's own evaluation of the edges of an update graph.
 */
export function computeUpgradePath(
  catalog: Catalog,
  from: string,
  target: string,
  updateRisks?: UpdateRisks,
): string[] {
  if (comparePrecedence(from, target) > 0) {
    throw new RefusalError({
      code: 'downgrade',
      message: `${catalog.product} ${from} is installed, which is newer than ${target}. fleetstep never downgrades: choose a newer target, or exclude this cluster with a selector.`,
    });
  }
  if (compareVersions(from, target) >= 0) return [];
  if (catalog.graph) return computeGraphPath(catalog, catalog.graph, from, target, updateRisks);
  if (catalog.byOffers) return computeWildcardPath(catalog, from, target);

  const path: string[] = [];
  let minor = getMinor(from);
  for (; compareMinors(minor, target) < 0; minor = getNextMinor(catalog, minor)) {
    const stops = listRequiredReleases(catalog, minor, from, target);
    if (stops.length || minor === getMinor(from)) path.push(...stops);
    else path.push(catalog.picks[minor] ?? throwMissingMinor(catalog, minor, path.at(-1) ?? from, target));
  }
  path.push(...listRequiredReleases(catalog, getMinor(target), from, target), target);
  return orderByBuildMonth(catalog, from, path);
}

function computeWildcardPath({ product }: Catalog, from: string, target: string): string[] {
  const [{ major, minor }, end] = [parseMinor(from), parseMinor(target)];
  const intermediateCount = Math.max(0, end.minor - minor - 1);
  if (end.major === major && intermediateCount < MAX_HOPS)
    return [
      ...Array.from({ length: intermediateCount }, (_, index) => `${major}.${minor + index + 1}.z`),
      target,
    ];
  if (end.major === major + 1 && end.minor === 0) return [target];
  throw new RefusalError({
    code: 'missing-minor',
    message: `The minors between ${product} ${from} and ${target} are not known. Choose a nearer target, or add \`versions: {graph: URL}\` to the Product.`,
  });
}

function getNextMinor(catalog: Catalog, current: string): string {
  let next = current;
  do {
    const { major, minor } = parseMinor(next);
    const isLastMinor = minor >= (catalog.lastMinors[major] ?? 0) && hasMajorAfter(catalog, major);
    next = isLastMinor ? `${major + 1}.0` : `${major}.${minor + 1}`;
  } while (catalog.skippedMinors.includes(next));
  return next;
}

function hasMajorAfter(catalog: Catalog, major: number): boolean {
  const newest = catalog.releases.findLast(({ status }) => status !== 'skipped');
  return newest !== undefined && parseMinor(newest.version).major > major;
}

/** The releases of `minor` that its stops require, oldest first. */
function listRequiredReleases(catalog: Catalog, minor: string, from: string, target: string): string[] {
  const unmetStops = catalog.stops.filter(
    ({ range, floor }) =>
      getMinor(floor) === minor &&
      compareVersions(from, floor) < 0 &&
      !(minor === getMinor(target) && (satisfiesRange(target, range) || compareVersions(target, floor) < 0)),
  );
  const required = unmetStops
    .map((stop) => ({ stop, version: selectStopRelease(catalog, stop, target) }))
    .sort((a, b) => compareVersions(a.version, b.version));

  const versions: string[] = [];
  for (const { stop, version } of required) {
    if (!versions.some((selected) => satisfiesRange(selected, stop.range))) versions.push(version);
  }
  return versions;
}

function selectStopRelease(catalog: Catalog, { range, floor }: RequiredVersion, target: string): string {
  const release = getMinorReleases(catalog, getMinor(floor)).findLast(
    ({ version, status }) =>
      (status === 'recommended' || status === 'superseded') &&
      satisfiesRange(version, range) &&
      compareVersions(version, target) < 0,
  );
  if (release) return release.version;
  throw new RefusalError({
    code: 'missing-minor',
    message: `${catalog.product} must run "${range}" on the path to ${target}, but no such release of ${getMinor(floor)} is available. Add one to the source, or correct the Product's stops.`,
  });
}

function throwMissingMinor(catalog: Catalog, minor: string, before: string, target: string): never {
  const excluded = getMinorReleases(catalog, minor).at(-1);
  const outlier = findOutlierRelease(catalog, minor, target);
  const sentences = [
    `No release of ${catalog.product} ${minor} is available, and the path from ${getMinor(before)} to ${target} leads through it.`,
    excluded && getExclusionReason(catalog, excluded),
    outlier && `If ${outlier} is a stray tag, add it to the Product: skip: [${outlier}].`,
    `${outlier ? 'Otherwise add' : 'Add'} a release of ${minor} to the source or, if there never was one, add "${minor}" to the Product's skip list.`,
  ];
  throw new RefusalError({ code: 'missing-minor', message: sentences.filter(Boolean).join(' ') });
}

/** A single release after `missingMinor`, at the end of a major that the path leaves, may be a mistaken tag. */
function findOutlierRelease(catalog: Catalog, missingMinor: string, target: string): string | undefined {
  const { major } = parseMinor(missingMinor);
  const laterReleases = catalog.releases.filter(
    ({ version, status }) =>
      (status === 'recommended' || status === 'superseded') &&
      parseMinor(version).major === major &&
      compareMinors(version, missingMinor) > 0,
  );
  return major < parseMinor(target).major && laterReleases.length === 1
    ? laterReleases[0]?.version
    : undefined;
}

/**
 * Numbers the minors so that each is one more than the minor before it on a path. A skipped minor, and one
 * past the known end of an earlier major, share the number of the minor before them.
 */
export function getMinorRank(catalog: Catalog, version: string): number {
  const { major, minor } = parseMinor(version);
  const getLastMinor = (majorVersion: number): number => catalog.lastMinors[majorVersion] ?? 0;
  const position = hasMajorAfter(catalog, major) ? Math.min(minor, getLastMinor(major)) : minor;

  // Each earlier major contributes its last minor number, plus one for minor 0.
  let rank = major + position;
  for (const [earlier, last] of Object.entries(catalog.lastMinors)) {
    if (Number(earlier) < major) rank += last;
  }
  const excluded = catalog.skippedMinors
    .map(parseMinor)
    .filter(
      (skipped) =>
        skipped.major <= major &&
        skipped.minor <= (skipped.major < major ? getLastMinor(skipped.major) : position),
    );
  return rank - excluded.length;
}
