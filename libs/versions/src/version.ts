import { LRUCache } from 'lru-cache';
import semverSatisfies from 'semver/functions/satisfies.js';
import { RefusalError } from '#model';

export interface MinorVersion {
  major: number;
  minor: number;
}

interface Version extends MinorVersion {
  patch: number;
  /** A distribution's own release of this patch: `k3s2`, `rancher1-2`, `eks-a5ec690`. */
  revision: string;
  prerelease: string;
  /** Any other text after `+`. */
  metadata: string;
}

const MINOR = /^v?(\d{1,15})\.(\d{1,15})$/;
const VERSION =
  /^v?(\d{1,15})\.(\d{1,15})\.(\d{1,15})(-[\da-zA-Z][-.\da-zA-Z]*)?(\+[\da-zA-Z][-.\da-zA-Z]*)?$/;
// An image tag cannot contain "+", so a revision may follow "+" or "-".
const REVISION = /[-+](?:k3s|k0s|rke2|rancher|eksbuild|eks|gke)(?:r?\d|[-.]|$)/;
const MAX_VERSION_LENGTH = 128;
const WILDCARD_PATCH = /^\d{1,15}\.\d{1,15}\.z$/;
const LAST_PATCH = '999999';

const versionCache = new LRUCache<string, Version>({ max: 10_000 });

function tryParseVersion(text: string): Version | undefined {
  const cached = versionCache.get(text);
  if (cached) return cached;
  const match = text.length <= MAX_VERSION_LENGTH && VERSION.exec(text);
  if (!match) return undefined;

  const suffix = (match[4] ?? '') + (match[5] ?? '');
  const revisionIndex = REVISION.exec(suffix)?.index ?? suffix.length;
  const [prerelease = '', metadata = ''] = suffix.slice(0, revisionIndex).split('+');
  const version = {
    major: Number(match[1]),
    minor: Number(match[2]),
    patch: Number(match[3]),
    revision: suffix.slice(revisionIndex + 1),
    prerelease: prerelease.slice(1),
    metadata,
  };
  versionCache.set(text, version);
  return version;
}

export function parseVersion(text: string): Version {
  const version = tryParseVersion(isWildcardPatch(text) ? text.replace('z', LAST_PATCH) : text);
  if (version) return version;
  throw new RefusalError({
    code: 'unknown-version',
    message: `"${text}" is not a version. Write one with three numbers, such as v1.2.3.`,
  });
}

/** Accepts a minor such as `1.2`, or a full version. */
export function parseMinor(text: string): MinorVersion {
  const match = MINOR.exec(text);
  return match ? { major: Number(match[1]), minor: Number(match[2]) } : parseVersion(text);
}

export function isVersion(text: string): boolean {
  return tryParseVersion(text) !== undefined;
}

/** `4.7.z` is a wildcard for the newest 4.7 patch available to a cluster. It sorts after every 4.7 patch. */
export function isWildcardPatch(text: string): boolean {
  return WILDCARD_PATCH.test(text);
}

/** Whether `version` equals `to`, which may have a wildcard patch. */
export function isAtVersion(version: string, to: string): boolean {
  return (isWildcardPatch(to) ? compareMinors(version, to) : compareVersions(version, to)) === 0;
}

export function isMinor(text: string): boolean {
  return MINOR.test(text);
}

/** Returns `1.2` for `v1.2.3+k3s1`. */
export function getMinor(version: string): string {
  const { major, minor } = parseMinor(version);
  return `${major}.${minor}`;
}

/** Orders by major and minor alone. Either side may be a minor or a whole version. */
export function compareMinors(a: string, b: string): number {
  const [left, right] = [parseMinor(a), parseMinor(b)];
  return Math.sign(left.major - right.major || left.minor - right.minor);
}

/** -1, 0 or 1. Two spellings of one version, such as `v1.2.3+k3s1` and `1.2.3-k3s1`, compare equal. */
export function compareVersions(a: string, b: string): number {
  return comparePrecedence(a, b) || compareNatural(parseVersion(a).metadata, parseVersion(b).metadata);
}

/** Like `compareVersions`, but ignores build metadata, which does not reliably indicate order. */
export function comparePrecedence(a: string, b: string): number {
  const [left, right] = [parseVersion(a), parseVersion(b)];
  return (
    comparePatches(left, right) ||
    // The revision comes first: -rc1+k3s2 is the candidate for +k3s2, and newer than +k3s1.
    compareNatural(left.revision, right.revision) ||
    Number(!left.prerelease) - Number(!right.prerelease) ||
    compareNatural(left.prerelease, right.prerelease)
  );
}

/** Whether `name` refers to `version`. A `name` without a revision matches every revision. */
export function matchesVersionName(version: string, name: string): boolean {
  const [actual, expected] = [parseVersion(version), parseVersion(name)];
  if (expected.revision || expected.metadata) return compareVersions(version, name) === 0;
  return (
    comparePatches(actual, expected) === 0 && compareNatural(actual.prerelease, expected.prerelease) === 0
  );
}

/** Tests a range such as `>=1.7.3`, ignoring revisions. Returns false if `version` is invalid. */
export function satisfiesRange(version: string, range: string): boolean {
  if (!isVersion(version) && !isWildcardPatch(version)) return false;
  const found = parseVersion(version);
  const plain = `${found.major}.${found.minor}.${found.patch}${found.prerelease && `-${found.prerelease}`}`;
  return semverSatisfies(plain, range, { includePrerelease: true, loose: true });
}

function comparePatches(left: Version, right: Version): number {
  return Math.sign(left.major - right.major || left.minor - right.minor || left.patch - right.patch);
}

/** Runs of digits compare as numbers, so `rc2` is below `rc10`. Separators do not count. */
function compareNatural(a: string, b: string): number {
  if (a === b) return 0;
  const [left, right] = [toSortKey(a), toSortKey(b)];
  return Number(left > right) - Number(left < right);
}

function toSortKey(text: string): string {
  const runs = text.match(/\d+|[a-z]+/gi) ?? [];
  return runs.map((run) => (/^\d/.test(run) ? run.padStart(MAX_VERSION_LENGTH, '0') : run)).join(' ');
}
