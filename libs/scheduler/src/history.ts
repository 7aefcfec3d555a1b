import type { HopResult } from '#model';
import type { ClusterRolloutState, WorkItem } from './types.js';

function createHopResult(
  workItem: WorkItem,
  outcome: HopResult['outcome'],
  startedAt: number,
  now: number,
): HopResult {
  return {
    parts: workItem.steps.map(({ part }) => part),
    from: workItem.steps[0]?.from ?? null,
    to: workItem.to,
    outcome,
    startedAt: new Date(startedAt).toISOString(),
    endedAt: new Date(now).toISOString(),
  };
}

/** Adds the open work item to the entry's history. */
export function withHop(
  entry: ClusterRolloutState,
  outcome: HopResult['outcome'],
  now: number,
  reason?: string,
): ClusterRolloutState {
  const workItem = entry.workItems[entry.next];
  if (!workItem || (workItem.phase === 'settle' && outcome === 'Succeeded')) return entry;
  return {
    ...entry,
    hops: [...entry.hops, { ...createHopResult(workItem, outcome, entry.openedAt ?? now, now), reason }],
  };
}

/** Replaces the outcome of the latest hop, whose soak did not succeed. */
export function withLastHop(
  entry: ClusterRolloutState,
  outcome: HopResult['outcome'],
  now: number,
  reason: string,
): ClusterRolloutState {
  const last = entry.hops.at(-1);
  if (!last) return entry;
  return {
    ...entry,
    hops: entry.hops.with(-1, { ...last, outcome, reason, endedAt: new Date(now).toISOString() }),
  };
}

export function withHopRolledBack(
  entry: ClusterRolloutState,
  workItem: WorkItem,
  now: number,
): ClusterRolloutState {
  const rolledBack = createHopResult(workItem, 'RolledBack', now, now);
  const index = entry.hops.findLastIndex(
    ({ to, parts }) => to === workItem.to && `${parts}` === `${rolledBack.parts}`,
  );
  const existing = entry.hops[index];
  if (!existing) return { ...entry, hops: [...entry.hops, rolledBack] };
  return {
    ...entry,
    hops: entry.hops.with(index, { ...existing, outcome: 'RolledBack', endedAt: rolledBack.endedAt }),
  };
}
