import { RefusalError, type Refusal, type ResolvedProduct } from '#model';
import { getMinorReleases, type Catalog } from './catalog.js';
import { compareMinors, compareVersions, isVersion, getMinor, satisfiesRange } from './version.js';

type BuildMonths = ResolvedProduct['buildMonths'];

/** The latest month (YYYY-MM) in which `buildMonths` lists a release that satisfies `predicate`. */
function findLatestMonth(
  buildMonths: BuildMonths,
  predicate: (version: string) => boolean,
): string | undefined {
  return Object.entries(buildMonths ?? {})
    .filter(([, versions]) => versions.some((version) => isVersion(version) && predicate(version)))
    .map(([month]) => month)
    .sort()
    .at(-1);
}

/** Exact for a listed `version`. An unlisted one is at least as recent as the patches before it. */
function getEarliestMonth(buildMonths: BuildMonths, version: string): string | undefined {
  return findLatestMonth(
    buildMonths,
    (listed) => compareMinors(listed, version) === 0 && compareVersions(listed, version) <= 0,
  );
}

/** Returns a refusal if `buildMonths` proves that `to` was built in an earlier month than `from`. */
export function checkBuildOrder(buildMonths: BuildMonths, from: string, to: string): Refusal | undefined {
  const fromMonth = getEarliestMonth(buildMonths, from);
  const toMonth = findLatestMonth(buildMonths, (listed) => compareVersions(listed, to) === 0);
  if (!fromMonth || !toMonth || fromMonth <= toMonth) return undefined;
  return {
    code: 'incompatible',
    message: `${to} was built in ${toMonth}, before ${from}, and its upgrade would exit rather than replace a newer build. Choose or add a release of ${getMinor(to)} or later that was built in ${fromMonth} or later.`,
  };
}

/**
 * Returns `path` with each intermediate release that was built after its successor replaced by the newest earlier
 * patch that was not, and that satisfies the same stops. Throws a `RefusalError` if no such path exists.
 */
export function orderByBuildMonth(catalog: Catalog, from: string, path: string[]): string[] {
  const { buildMonths, stops } = catalog;
  if (!buildMonths) return path;
  const versions = [from, ...path];
  for (let index = versions.length - 2; index >= 0; index--) {
    const [current = from, next = from] = versions.slice(index);
    const refusal = checkBuildOrder(buildMonths, current, next);
    if (!refusal) continue;

    const previous = versions[index - 1];
    const ranges = stops.filter(
      ({ range, floor }) => compareMinors(floor, current) === 0 && satisfiesRange(current, range),
    );
    const replacement = getMinorReleases(catalog, getMinor(current)).findLast(
      ({ version, status }) =>
        previous !== undefined &&
        status === 'superseded' &&
        compareVersions(previous, version) < 0 &&
        ranges.every(({ range }) => satisfiesRange(version, range)) &&
        !checkBuildOrder(buildMonths, version, next),
    );
    if (!replacement) throw new RefusalError(refusal);
    versions[index] = replacement.version;
  }
  return versions.slice(1);
}
