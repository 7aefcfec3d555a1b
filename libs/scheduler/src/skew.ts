import { UNKNOWN_RANK, type WorkItem, type PartVersion } from './types.js';

/**
 * Whether a part at `partVersion` forbids `workItem`: an earlier part that it would overtake, or a later part that
 * would exceed `maxSkew`. An upgrade within a minor does not increase the skew.
 */
export function violatesSkew(partVersion: PartVersion, workItem: WorkItem, ignoresSkew: boolean): boolean {
  const { rank, index, maxSkew } = partVersion;
  if (rank === null || workItem.phase === 'settle') return false;
  return workItem.steps.some((step) => {
    const raisesMinor = step.fromRank === null || step.fromRank < workItem.rank;
    if (index < step.index) return raisesMinor ? rank < workItem.rank : rank === UNKNOWN_RANK;
    return index > step.index && raisesMinor && !ignoresSkew && rank < workItem.rank - maxSkew;
  });
}

export function describeSkew(cluster: string, partVersion: PartVersion, workItem: WorkItem): string {
  const parts = workItem.steps.map(({ part }) => part).join(', ');
  const versionText = partVersion.version === null ? 'was never seen' : `is at ${partVersion.version}`;
  const earlier = workItem.steps.some(({ index }) => partVersion.index < index);
  const minors = partVersion.maxSkew === 1 ? 'one minor' : `${partVersion.maxSkew} minors`;
  const rule = earlier ? 'and must go first' : `and may fall no more than ${minors} behind`;
  return `${parts} cannot go to ${workItem.to}: ${partVersion.part} on ${cluster} ${versionText}, ${rule}`;
}
