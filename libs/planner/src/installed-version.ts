import { isHashDriven, type Part, type ResolvedProduct } from '#model';
import { compareMinors, compareVersions, isVersion, getMinor } from '#versions';
import { getClusterParts, type ObservedPart, type ClusterObservation } from './types.js';

export type InstalledVersion =
  | { state: 'absent' }
  | { state: 'unknown'; reason: string; unreachable?: boolean }
  | { state: 'known'; lowest: string; highest: string };

/** The lowest and highest version that a part's own objects report. */
export function getReportedRange({
  versions,
}: ObservedPart): { lowest: string; highest: string } | undefined {
  const sorted = versions.filter(isVersion).sort(compareVersions);
  const [lowest, highest] = [sorted[0], sorted.at(-1)];
  return lowest && highest ? { lowest, highest } : undefined;
}

/** True if the part is installed and none of its objects has a version. */
export function isVersionless(observed: ObservedPart | undefined): boolean {
  return !!observed?.installed && observed.versions.length === 0 && observed.unreadable === undefined;
}

/** Resolves the installed version of each part in one cluster group. */
export class InstalledVersionResolver {
  private readonly derivedVersions = new Map<string, InstalledVersion | undefined>();

  constructor(
    private readonly product: ResolvedProduct,
    private readonly group: ClusterObservation[],
    private readonly assumed: string | undefined,
  ) {}

  resolveVersion(observation: ClusterObservation, part: Part): InstalledVersion {
    const observed = observation.parts.get(part.name);
    if (!observed || !isVersionless(observed)) return this.getReportedVersion(observation, part);

    if (!this.derivedVersions.has(part.name)) this.derivedVersions.set(part.name, this.deriveVersion(part));
    const derived = this.derivedVersions.get(part.name);
    const recorded = observed.record?.version ?? observed.record?.open?.from ?? undefined;
    if (derived?.state === 'known') return toKnownVersion(this.chooseVersion(part, derived.lowest, recorded));
    const version = derived ? undefined : (recorded ?? this.assumed);
    if (version) return toKnownVersion(version);
    return derived ?? { state: 'unknown', reason: `Nothing in the part ${part.name} shows a version.` };
  }

  private getReportedVersion({ member, parts }: ClusterObservation, part: Part): InstalledVersion {
    const observed = parts.get(part.name);
    if (!observed) return { state: 'unknown', reason: `${member.name} was never seen.`, unreachable: true };
    if (!observed.installed) return { state: 'absent' };
    if (isHashDriven(part) && observed.versions[0]) return toKnownVersion(observed.versions[0]);
    const reported = getReportedRange(observed);
    if (reported) return { state: 'known', ...reported };
    if (this.assumed) return toKnownVersion(this.assumed);
    return { state: 'unknown', reason: observed.unreadable ?? `"${observed.versions[0]}" is not a version.` };
  }

  /**
   * A part is never ahead of an earlier one, so its version is at least the highest version of the next part on any
   * cluster. It is derived from an earlier part only if no later part reports a version.
   */
  private deriveVersion(part: Part): InstalledVersion | undefined {
    const { parts } = this.product;
    const index = parts.indexOf(part);
    for (const leader of [...parts.slice(index + 1), ...parts.slice(0, index).reverse()]) {
      const lowestVersions = this.group.flatMap(
        (observation) => this.getLowestVersion(observation, leader) ?? [],
      );
      const known = lowestVersions.flatMap((lowestVersion) =>
        lowestVersion.state === 'known' ? [lowestVersion.lowest] : [],
      );
      const version = known.sort(compareVersions).at(parts.indexOf(leader) > index ? -1 : 0);
      if (lowestVersions.length > 0) return version ? toKnownVersion(version) : lowestVersions[0];
    }
    return undefined;
  }

  /**
   * The lowest version among the parts with the role of `leader`. Undefined if `leader` is absent or versionless
   * here.
   */
  private getLowestVersion(observation: ClusterObservation, leader: Part): InstalledVersion | undefined {
    const versionedParts = getClusterParts(this.product, observation.member).filter((part) => {
      const observed = observation.parts.get(part.name);
      return part.role === leader.role && (!observed || (observed.installed && !isVersionless(observed)));
    });
    if (!versionedParts.includes(leader)) return undefined;
    const all = versionedParts.map((part) => this.getReportedVersion(observation, part));
    const known = all.flatMap((item) => (item.state === 'known' ? [item.lowest] : [])).sort(compareVersions);
    return known[0] ? toKnownVersion(known[0]) : all[0];
  }

  /**
   * A manual reinstall makes `recorded` stale, and repeating a hop is harmless. So `recorded` is used only if it is
   * lower than `derived`, or if `derived` would downgrade the part by a minor.
   */
  private chooseVersion(part: Part, derived: string, recorded: string | undefined): string {
    if (!recorded) return derived;
    const later = this.product.parts.slice(this.product.parts.indexOf(part) + 1);
    if (later.length === 0) return compareVersions(recorded, derived) < 0 ? recorded : derived;
    const [major, minor] = getMinor(derived).split('.').map(Number);
    const isAhead = (minors: number): boolean =>
      compareMinors(recorded, `${major}.${(minor ?? 0) + minors}`) > 0;
    return isAhead(1) && !isAhead(Math.max(...later.map(({ maxSkew }) => maxSkew))) ? recorded : derived;
  }
}

function toKnownVersion(version: string): InstalledVersion {
  return { state: 'known', lowest: version, highest: version };
}
