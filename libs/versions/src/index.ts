export { selectMergeBase, buildCatalog, listReleases, resolveTarget, type Catalog } from './catalog.js';
export { checkBuildOrder } from './build-months.js';
export { computeVersionLag } from './version-lag.js';
export { getMinorRank, computeUpgradePath } from './upgrade-path.js';
export {
  compareMinors,
  compareVersions,
  isAtVersion,
  isMinor,
  matchesVersionName,
  isWildcardPatch,
  isVersion,
  getMinor,
  parseVersion,
  satisfiesRange,
} from './version.js';
export { decideAutoUpgrade, isChannel, type AutoUpgradeDecision } from './auto-upgrade-policy.js';
export {
  computeFirstSeen,
  hasRemoteSource,
  getListingKey,
  selectListings,
  partitionVersions,
  getListingSubjects,
  withListings,
} from './listings.js';
