import { UserError } from '#model';
import type { SchedulerState } from './scheduler-state.js';
import { getGroupName } from './claims.js';
import { listStartedWorkItems } from './cluster-state.js';
import type { ClusterRolloutState } from './types.js';
import { stopTasks } from './task-results.js';
import { hasStartedRelease, markForRollback, findIrreversibleReason } from './failure-rollback.js';

/**
 * Rolls back each cluster's last hop. A federation is rolled back entirely or not at all, to stay within its skew
 * limits.
 */
export function requestRollback(
  scheduler: SchedulerState,
  entries: ClusterRolloutState[],
  by: string,
  taken: ReadonlySet<string>,
): void {
  const controlPlaneReleases = getLastControlPlaneReleases(entries);
  const candidates = entries.flatMap((entry) => {
    const lastRelease =
      entry.phase === 'RolledBack' ? undefined : listStartedWorkItems(entry).at(-1)?.release;
    const release =
      entry.rollbackFromRelease ?? controlPlaneReleases.get(getGroupName(entry)) ?? lastRelease ?? Infinity;
    return hasStartedRelease(entry, release) ? [{ entry, release, unit: getGroupName(entry) }] : [];
  });

  const blockers = new Map<string, string>();
  for (const entry of scheduler.getEntries(taken))
    blockers.set(getGroupName(entry), `a later rollout has ${entry.name}`);
  for (const { entry, release, unit: group } of candidates) {
    const reason = findIrreversibleReason(entry, release);
    if (reason) blockers.set(group, `the hop on ${entry.name} cannot be rolled back: ${reason}`);
  }
  if (candidates.every(({ unit: group }) => blockers.has(group))) {
    const reason = candidates[0]
      ? blockers.get(candidates[0].unit)
      : 'no cluster has a hop of this rollout to roll back';
    throw new UserError('conflict', `Nothing can be rolled back: ${reason}.`);
  }

  scheduler.updateHeader({ stop: { kind: 'rollback', by }, pausedBy: undefined, endedAt: undefined });
  stopTasks(scheduler);
  for (const {
    entry: { name },
    release,
    unit: group,
  } of candidates) {
    const blocker = blockers.get(group);
    for (const entry of scheduler.getEntries([name])) {
      const marked = blocker
        ? { ...entry, reason: `Not rolled back: ${blocker}` }
        : markForRollback(entry, release);
      scheduler.put({ ...marked, isRollbackSkipped: blocker !== undefined || undefined });
    }
  }
}

/** A federation's last hop is its control plane's. Infinity if that was already rolled back. */
function getLastControlPlaneReleases(entries: ClusterRolloutState[]): Map<string, number> {
  const releases = new Map<string, number>();
  for (const entry of entries) {
    const isRolledBack = entry.phase === 'RolledBack' && entry.workItems[entry.next]?.phase === 'apply';
    const release = isRolledBack
      ? Infinity
      : listStartedWorkItems(entry).findLast(({ phase }) => phase === 'apply')?.release;
    if (release !== undefined)
      releases.set(getGroupName(entry), Math.max(release, releases.get(getGroupName(entry)) ?? 0));
  }
  return releases;
}
