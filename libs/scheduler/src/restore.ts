import type { SchedulerState } from './scheduler-state.js';
import { withTask } from './cluster-state.js';
import type { ClusterRolloutState } from './types.js';

/**
 * Pauses a rollout from a backup. It may have been aborted or rolled back since, so its approvals are void and
 * nothing that was writing continues by itself.
 */
export function resetAfterRestore(scheduler: SchedulerState, now: number): void {
  const { stop, pausedBy = 'a restore from backup' } = scheduler.header;
  scheduler.updateHeader({ approvals: [], isRestored: true, pausedBy: stop ? undefined : pausedBy });
  for (const entry of scheduler.getEntries(scheduler.entries.keys())) {
    const reset = resetEntry(entry, now);
    if (reset) scheduler.put(reset);
  }
}

function resetEntry(entry: ClusterRolloutState, now: number): ClusterRolloutState | undefined {
  const { phase, task, rollbackFromRelease, openedAt } = entry;
  const idle = {
    ...entry,
    task: undefined,
    openedAt: undefined,
    hasPartialWrites: entry.hasPartialWrites ?? (openedAt !== undefined || undefined),
  };
  if (rollbackFromRelease !== undefined && (phase === 'Pending' || phase === 'Upgrading')) {
    const reason = 'It was being rolled back when the backup was made. Inspect it, then roll back or retry';
    return { ...idle, phase: 'Failed', reason, failure: entry.failure ?? { reason } };
  }
  if (task?.kind === 'soak')
    return {
      ...idle,
      phase: 'Unverified',
      reason: 'It was soaking when the backup was made. Retry to continue',
    };
  if (openedAt === undefined || task?.kind !== 'upgrade') return undefined;
  return { ...withTask(idle, 'replan', now), phase: 'Pending', reason: undefined };
}
