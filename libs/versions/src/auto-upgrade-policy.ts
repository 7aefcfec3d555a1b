import { RefusalError } from '#model';
import type { Catalog } from './catalog.js';
import { computeUpgradePath } from './upgrade-path.js';
import { compareMinors, comparePrecedence, compareVersions, getMinor, parseVersion } from './version.js';

export interface AutoUpgradeInput {
  /** `patch`, `minor`, or a channel's name. */
  follow: string;
  catalog: Catalog;
  /** The versions installed on the selected clusters. */
  installed: string[];
  /** For each version, the time at which it reaches `minAge`. */
  eligibleAt: Record<string, number>;
  /** Targets of earlier rollouts, regardless of their outcome. */
  tried: string[];
  /** Releases that failed on a cluster, or whose rollout was stopped. */
  failed: string[];
  now: number;
}

export type AutoUpgradeDecision =
  /** `from` is the range of installed versions that the rollout is for. */
  { action: 'start'; to: string; from: string } | { action: 'wait'; reason: string; until?: number };

/** The next rollout that an AutoUpgrade should start. With `patch`, the oldest minor goes first. */
export function decideAutoUpgrade(input: AutoUpgradeInput): AutoUpgradeDecision {
  const { follow, catalog, installed, eligibleAt, tried, failed, now } = input;
  if (catalog.byOffers)
    return {
      action: 'wait',
      reason: `${catalog.product} has no list of releases; give it versions: {graph: URL}`,
    };
  if (isChannel(follow) && !Object.hasOwn(catalog.channels, follow)) {
    const names = Object.keys(catalog.channels).slice(0, 10).join(', ') || 'none';
    return { action: 'wait', reason: `${catalog.product} has no channel ${follow}; it has ${names}` };
  }
  const sorted = [...new Set(installed)].sort(compareVersions);
  const groups = follow === 'patch' ? groupByMinor(sorted) : [sorted];
  const pendingReleases: { version: string; until: number }[] = [];
  let blockedReason: string | undefined;

  for (const group of groups) {
    for (const to of listCandidates(input, group)) {
      // Never fall back to a release older than one that was tried.
      if (tried.includes(to) || failed.includes(to)) {
        if (failed.includes(to))
          blockedReason ??= `${to} failed or was stopped, and is not retried automatically`;
        break;
      }
      // Intermediate hops are checked as well as the target.
      const hops = group.flatMap((from) =>
        comparePrecedence(from, to) < 0 ? listHops(catalog, from, to) : [],
      );
      const failedHop = hops.find((hop) => failed.includes(hop));
      const until = Math.max(...hops.map((hop) => eligibleAt[hop] ?? now));
      if (failedHop)
        blockedReason ??= `The upgrade path to ${to} leads through ${failedHop}, which failed and is not retried automatically`;
      else if (until > now)
        pendingReleases.push({ version: hops.find((hop) => eligibleAt[hop] === until) ?? to, until });
      else return { action: 'start', to, from: buildSourceRange(to, follow) };
    }
  }

  const [earliest] = pendingReleases.sort((a, b) => a.until - b.until);
  if (earliest)
    return { action: 'wait', reason: `${earliest.version} is younger than minAge`, until: earliest.until };
  const idleReason = sorted.length
    ? 'Waiting for a new release'
    : `No selected cluster is known to run ${catalog.product}`;
  return { action: 'wait', reason: blockedReason ?? idleReason };
}

export function isChannel(follow: string): boolean {
  return follow !== 'patch' && follow !== 'minor';
}

function groupByMinor(versions: string[]): string[][] {
  const minors = [...new Set(versions.map(getMinor))];
  return minors.map((minor) => versions.filter((version) => getMinor(version) === minor));
}

/** Releases newer than the group's oldest installed version, newest first. */
function listCandidates({ follow, catalog }: AutoUpgradeInput, [oldest]: string[]): string[] {
  if (!oldest) return [];
  if (isChannel(follow)) {
    const head = catalog.channels[follow] ?? '';
    return catalog.releases
      .filter(
        ({ version, status }) =>
          status !== 'skipped' && status !== 'unsupported' && compareVersions(version, head) === 0,
      )
      .map(({ version }) => version)
      .filter((version) => comparePrecedence(version, oldest) > 0);
  }
  return catalog.releases
    .filter(({ status }) => status === 'recommended' || status === 'superseded')
    .map(({ version }) => version)
    .filter((version) => comparePrecedence(version, oldest) > 0)
    .filter((version) => follow === 'minor' || compareMinors(version, oldest) === 0)
    .reverse();
}

/** If there is no path, the rollout still starts, so that its refusal names the cluster and the remedy. */
function listHops(catalog: Catalog, from: string, to: string): string[] {
  try {
    return computeUpgradePath(catalog, from, to);
  } catch (error) {
    if (error instanceof RefusalError) return [to];
    throw error;
  }
}

function buildSourceRange(to: string, follow: AutoUpgradeInput['follow']): string {
  const upTo = `<=${getMinor(to)}.${parseVersion(to).patch}`;
  return follow === 'patch' ? `${getMinor(to)}.x ${upTo}` : upTo;
}
