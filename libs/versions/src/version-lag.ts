import type { Catalog } from './catalog.js';
import { getMinorRank } from './upgrade-path.js';
import { compareVersions, isVersion } from './version.js';

/** How far a version is behind the newest recommended release, where both are known. */
export function computeVersionLag(
  catalog: Catalog,
  version: string,
): { newest?: string; minorsBehind?: number; outdated: boolean } {
  const newest = catalog.releases.findLast(({ status }) => status === 'recommended')?.version;
  if (!newest || !isVersion(version)) return { newest, outdated: false };
  const minorsBehind = Math.max(0, getMinorRank(catalog, newest) - getMinorRank(catalog, version));
  return { newest, minorsBehind, outdated: compareVersions(version, newest) < 0 };
}
