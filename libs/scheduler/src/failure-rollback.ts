import type { SchedulerState } from './scheduler-state.js';
import { listStartedWorkItems, findRollbackWorkItem, getVersionsBefore } from './cluster-state.js';
import { withHopRolledBack } from './history.js';
import type { ClusterRolloutState } from './types.js';

/** The reason why a started work item of `release` or a later one is irreversible, if one is. */
export function findIrreversibleReason(entry: ClusterRolloutState, release: number): string | undefined {
  return listStartedWorkItems(entry).find((workItem) => workItem.release >= release && workItem.irreversible)
    ?.irreversible;
}

export function hasStartedRelease(entry: ClusterRolloutState, release: number): boolean {
  return listStartedWorkItems(entry).some((workItem) => workItem.release >= release);
}

/** Marks the work items from `release` on for rollback. A task that is writing ends first. */
export function markForRollback(entry: ClusterRolloutState, release: number): ClusterRolloutState {
  const marked = {
    ...entry,
    rollbackFromRelease: Math.min(release, entry.rollbackFromRelease ?? release),
    windowBlock: undefined,
  };
  const writing =
    entry.task?.kind === 'rollback' || (entry.task?.kind === 'upgrade' && entry.openedAt !== undefined);
  return writing ? marked : { ...marked, phase: 'Pending', task: undefined };
}

/** Records that a work item or its soak failed, and marks what must be rolled back as a result. */
export function recordFailure(
  scheduler: SchedulerState,
  entry: ClusterRolloutState,
  reason: string,
  detail?: string,
): void {
  const workItem = listStartedWorkItems(entry).at(-1);
  if (!workItem) throw new Error(`${entry.name} failed before it began.`);
  const isIndependent = workItem.phase === 'both';
  const failure = { reason, canary: entry.task?.isCanary, haltsFederation: !isIndependent };
  const failedEntry = { ...entry, task: undefined, failure, reason, detail };
  if (entry.rollbackFromRelease !== undefined)
    return scheduler.put(markForRollback(failedEntry, workItem.release));

  const others = isIndependent ? [] : scheduler.getGroup(entry).filter(({ name }) => name !== entry.name);
  const involved = others.filter((other) => hasStartedRelease(other, workItem.release));
  const blocker = [entry, ...involved]
    .map((item) => findIrreversibleReason(item, workItem.release))
    .find(Boolean);
  // A task that has not written yet would continue from a failed release.
  for (const other of others) {
    if (other.task?.kind === 'upgrade' && other.openedAt === undefined)
      scheduler.put({ ...other, task: undefined });
  }
  if (scheduler.rules.onFailure === 'halt' || blocker) {
    const fullReason = blocker ? `${reason}. Not rolled back: ${blocker}` : reason;
    return scheduler.put({ ...failedEntry, phase: 'Failed', reason: fullReason });
  }

  scheduler.put(markForRollback(failedEntry, workItem.release));
  for (const other of scheduler.getEntries(involved.map(({ name }) => name))) {
    const caused = other.failure ?? { reason: `${entry.name}, in the same federation, failed` };
    // A cluster whose rollback failed, or that another rollout took over, keeps its version. Earlier parts then do too.
    const keepsVersion = other.phase === 'Failed' || other.phase === 'Skipped';
    scheduler.put(
      keepsVersion
        ? { ...other, rollbackFromRelease: workItem.release }
        : { ...markForRollback(other, workItem.release), failure: caused },
    );
  }
}

export function completeRollback(
  entry: ClusterRolloutState,
  now: number,
  note?: string,
): ClusterRolloutState {
  const workItem = findRollbackWorkItem(entry);
  if (!workItem) throw new Error(`${entry.name} has no work item to roll back.`);
  const reverted = {
    ...withHopRolledBack(entry, workItem, now),
    partVersions: getVersionsBefore(entry.partVersions, workItem),
    next: entry.workItems.indexOf(workItem),
    openedAt: undefined,
    hasPartialWrites: undefined,
    suspended: undefined,
    task: undefined,
  };
  if (findRollbackWorkItem(reverted)) return { ...reverted, phase: 'Pending' };
  const cause = entry.failure?.reason ?? 'Rolled back';
  const reason = note ? `${cause.replace(/\.$/, '')}. ${note}` : cause;
  return { ...reverted, rollbackFromRelease: undefined, phase: 'RolledBack', reason };
}
