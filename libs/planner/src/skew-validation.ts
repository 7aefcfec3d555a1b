import { formatList, type Refusal, type RolloutSpec } from '#model';
import { describeSkew, violatesSkew, type PartVersion } from '#scheduler';
import type { ClusterPlan } from './types.js';

/** Clusters that remain at the same version of a part. */
interface FixedVersion {
  names: string[];
  partVersion: PartVersion;
  ignoresSkew: boolean;
}

/**
 * Refuses work items that clusters at a fixed version would block permanently. With `skipBlocked`, a refused cluster
 * is fixed too, and may block others.
 */
export function refuseFixedSkew(
  spec: RolloutSpec,
  group: ClusterPlan[],
  selected: ReadonlySet<string>,
): ClusterPlan[] {
  const isExcluded = ({ member, skipped }: ClusterPlan): boolean =>
    !selected.has(member.name) || skipped !== undefined;
  const isExcludedOrBlocked = (clusterPlan: ClusterPlan): boolean =>
    isExcluded(clusterPlan) || clusterPlan.refusals.length > 0;

  let clusterPlans = addSkewRefusals(spec, group, isExcluded);
  while (spec.skipBlocked) {
    const previous = clusterPlans;
    clusterPlans = addSkewRefusals(spec, previous, isExcludedOrBlocked);
    if (clusterPlans.every((clusterPlan, index) => clusterPlan === previous[index])) break;
  }
  return clusterPlans;
}

function addSkewRefusals(
  spec: RolloutSpec,
  group: ClusterPlan[],
  isFixed: (clusterPlan: ClusterPlan) => boolean,
): ClusterPlan[] {
  const fixedVersions = new Map<string, FixedVersion>();
  for (const { member, partVersions } of group.filter(isFixed)) {
    const ignoresSkew = spec.ignoreSkew?.includes(member.name) ?? false;
    for (const partVersion of partVersions) {
      const key = `${partVersion.index}/${partVersion.rank}/${ignoresSkew}`;
      fixedVersions.getOrInsert(key, { names: [], partVersion, ignoresSkew }).names.push(member.name);
    }
  }
  return group.map((clusterPlan) => {
    if (isFixed(clusterPlan) || clusterPlan.unreachable) return clusterPlan;
    const refusals = [...fixedVersions.values()].flatMap((fixedVersion) =>
      refuseSkew(clusterPlan, fixedVersion),
    );
    return refusals.length > 0
      ? { ...clusterPlan, refusals: [...clusterPlan.refusals, ...refusals] }
      : clusterPlan;
  });
}

const MAX_LISTED_NAMES = 20;

function refuseSkew(
  { workItems }: ClusterPlan,
  { names, partVersion, ignoresSkew }: FixedVersion,
): Refusal[] {
  const workItem = workItems.find((candidate) => violatesSkew(partVersion, candidate, ignoresSkew));
  if (!workItem) return [];
  const later = workItem.steps.every(({ index }) => index < partVersion.index);
  const pronoun = names.length > 1 ? 'them' : 'it';
  const remedy = later
    ? `, choose a nearer target, or leave ${pronoun} behind with --ignore-skew ${names.slice(0, MAX_LISTED_NAMES).join()}`
    : '';
  const message = `${describeSkew(names[0] ?? '', partVersion, workItem)}. This rollout does not move ${formatList(names, MAX_LISTED_NAMES)}: include ${pronoun} or upgrade ${pronoun} first${remedy}.`;
  return [{ code: 'skew', message }];
}
