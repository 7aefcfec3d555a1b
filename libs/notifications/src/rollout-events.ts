import type { ClusterStatus, EventType, RolloutPhase, RolloutStatus } from '#model';

/** The maximum number of clusters named in one rollout's events. The counts are always complete. */
export const MAX_REPORTED_CLUSTERS = 100;

export interface RolloutEvent {
  /** The deduplication key: stable, and unique within the rollout. */
  key: string;
  type: EventType;
  at: string;
  stage?: string;
  by?: string;
  cluster?: ClusterStatus;
}

const END_EVENT_TYPES: Partial<Record<RolloutPhase, EventType>> = {
  Succeeded: 'rollout.succeeded',
  Failed: 'rollout.failed',
  Aborted: 'rollout.aborted',
  Refused: 'rollout.refused',
};

/** Derives the events whose keys are not in `sentKeys` from a rollout's state, in delivery order. */
export function getNewEvents(
  { status, failedClusters }: { status: RolloutStatus; failedClusters: ClusterStatus[] },
  sentKeys: string[],
  now: string,
): RolloutEvent[] {
  const { phase, awaitingApproval: stage, endedAt, createdAt, createdBy, approvals, stalled } = status;
  const sentKeySet = new Set(sentKeys);
  const isNew = (event: RolloutEvent | false | undefined): event is RolloutEvent =>
    !!event && !sentKeySet.has(event.key);
  const countSentKeys = (kind: string): number => sentKeys.filter((key) => key.startsWith(`${kind}/`)).length;
  const pauseIndex = countSentKeys('resumed');
  const endEventType = END_EVENT_TYPES[phase];

  const candidates: (RolloutEvent | false | undefined)[] = [
    // It has a digest once it has been planned.
    phase !== 'Refused' &&
      status.digest !== undefined && {
        key: 'started',
        type: 'rollout.started',
        at: createdAt,
        by: createdBy,
      },
    ...approvals.map((approval): RolloutEvent => ({
      key: `approved/${approval.stage}`,
      type: 'rollout.approved',
      ...approval,
    })),
    ...failedClusters
      .map((cluster) => getClusterEvent(cluster, now))
      .filter(isNew)
      .slice(0, MAX_REPORTED_CLUSTERS - countSentKeys('cluster')),
    phase === 'Paused' && { key: `paused/${pauseIndex}`, type: 'rollout.paused', at: now },
    phase !== 'Paused' &&
      !endEventType &&
      sentKeySet.has(`paused/${pauseIndex}`) && {
        key: `resumed/${pauseIndex}`,
        type: 'rollout.resumed',
        at: now,
      },
    stage !== undefined && { key: `approval/${stage}`, type: 'rollout.approval_needed', at: now, stage },
    stalled && !endEventType && { key: 'stalled', type: 'rollout.stalled', at: now },
    // A retry or a rollback reopens it, and then it ends again.
    endEventType && endedAt !== undefined && { key: `ended/${endedAt}`, type: endEventType, at: endedAt },
  ];
  return candidates.filter(isNew);
}

function getClusterEvent(cluster: ClusterStatus, now: string): RolloutEvent | undefined {
  const { name, phase, hops } = cluster;
  if (phase === 'Blocked')
    return { key: `cluster/${name}/blocked`, type: 'cluster.blocked', at: now, cluster };
  const hop = hops.at(-1);
  // Rolled back on request, or because another cluster in its federation failed.
  if (phase === 'RolledBack' && hop?.reason === undefined) return undefined;
  return {
    key: `cluster/${name}/${hop?.startedAt}`,
    type: 'cluster.failed',
    at: hop?.endedAt ?? now,
    cluster,
  };
}
