import { UserError, type ApprovalRequest, type RolloutAction } from '#model';
import type { SchedulerState } from './scheduler-state.js';
import { getGroupName, releaseClusters } from './claims.js';
import { isInProgress, withTask } from './cluster-state.js';
import { StartConditions, getStopReason } from './start-conditions.js';
import type { ExecutionPlan, ClusterRolloutState } from './types.js';
import { stopTasks } from './task-results.js';
import { requestRollback } from './manual-rollback.js';
import { isTaskDue } from './task-timing.js';

export function beginRollout(
  scheduler: SchedulerState,
  { rules, entries }: ExecutionPlan,
  now: number,
): void {
  scheduler.updateHeader({ rules });
  for (const entry of entries)
    scheduler.put(entry.phase === 'Deferred' ? withTask(entry, 'replan', now) : entry);
}

/** Unblocks the clusters whose window has opened, or whose Windows or labels may have changed. */
export function clearWindowBlocks(scheduler: SchedulerState, calendar: string, now: number): void {
  for (const entry of scheduler.getEntries(scheduler.windowBlocked)) {
    const { until = Infinity, calendar: blockRevision } = entry.windowBlock ?? {};
    if (until <= now || blockRevision !== calendar) scheduler.put({ ...entry, windowBlock: undefined });
  }
}

export function listDueEntries(scheduler: SchedulerState, now: number): ClusterRolloutState[] {
  return scheduler.live
    ? scheduler.getEntries(scheduler.withTasks).filter(({ task }) => task && isTaskDue(task, now))
    : [];
}

/** Returns false if the stage was approved already. */
export function approveStage(
  scheduler: SchedulerState,
  request: ApprovalRequest,
  by: string,
  now: number,
): boolean {
  const stage = resolveApprovalStage(scheduler, request);
  const { approvals } = scheduler.header;
  if (approvals.some((approval) => approval.stage === stage)) return false;
  scheduler.updateHeader({ approvals: [...approvals, { stage, by, at: now }] });
  return true;
}

export function resolveApprovalStage(scheduler: SchedulerState, request: ApprovalRequest): string {
  requireActive(scheduler, 'approved');
  requireNoRollback(scheduler, 'approved');
  const { digest, approvals, rules } = scheduler.header;
  if (!rules)
    throw new UserError('conflict', 'The rollout is still being planned. Approve it once it has a digest.');
  if (request.digest !== undefined && request.digest !== digest) {
    throw new UserError(
      'conflict',
      `The rollout's digest is ${digest}, not ${request.digest}. It is not the plan that you reviewed: review it again.`,
    );
  }
  const approvalStages = rules.stages.filter(({ approval }) => approval).map(({ name }) => name);
  const unapproved = approvalStages.filter((name) => !approvals.some(({ stage }) => stage === name));
  const stage = request.stage ?? findPendingApproval(scheduler) ?? unapproved[0];
  if (stage === undefined) throw new UserError('conflict', 'No stage of this rollout is left to approve.');
  if (!approvalStages.includes(stage)) {
    const known = approvalStages.length > 0 ? `These do: ${approvalStages.join(', ')}.` : 'None does.';
    throw new UserError('invalid', `This rollout has no stage ${stage} that needs approval. ${known}`);
  }
  return stage;
}

export function findPendingApproval(scheduler: SchedulerState): string | undefined {
  const conditions = new StartConditions(scheduler);
  return conditions.queues
    .map((queue) => conditions.findBlockReason(queue))
    .find((blockReason) => blockReason?.kind === 'approval')?.stage;
}

export interface CommandOptions {
  by: string;
  now: number;
  /** Clusters that a later rollout has written, or that another is working on. */
  taken: ReadonlySet<string>;
}

/** Each returns whether it changed the rollout. */
export const ROLLOUT_COMMANDS: Record<
  RolloutAction,
  (scheduler: SchedulerState, command: CommandOptions) => boolean
> = {
  pause(scheduler, { by }) {
    requireActive(scheduler, 'paused');
    requireNoRollback(scheduler, 'paused');
    if (scheduler.header.pausedBy || scheduler.header.stop) return false;
    scheduler.updateHeader({ pausedBy: by });
    return true;
  },

  resume(scheduler, { now }) {
    requireActive(scheduler, 'resumed');
    if (!scheduler.header.pausedBy) return false;
    scheduler.updateHeader({ pausedBy: undefined });
    // A cluster that succeeded in a backup may have been rolled back since, so it must be verified again.
    for (const entry of scheduler.header.isRestored
      ? scheduler.getEntries(scheduler.phases.get('Succeeded'))
      : [])
      scheduler.put({ ...withTask(entry, 'replan', now, { keepsPlan: true }), phase: 'Pending' });
    return true;
  },

  abort(scheduler, { by, now }) {
    if (scheduler.header.stop?.kind === 'abort') return false;
    requireActive(scheduler, 'aborted');
    requireNoRollback(scheduler, 'aborted');
    scheduler.updateHeader({ stop: { kind: 'abort', by }, pausedBy: undefined });
    if (!scheduler.header.rules) scheduler.updateHeader({ endedAt: now });
    stopTasks(scheduler);
    return true;
  },

  retry(scheduler, { now, taken }) {
    const entries = requirePlannedEntries(scheduler);
    if (
      entries.some(
        ({ phase, rollbackFromRelease }) => phase === 'Upgrading' && rollbackFromRelease !== undefined,
      )
    ) {
      throw new UserError('conflict', 'A rollback is still running. Wait for it to end, then retry.');
    }
    const unfinished = entries.filter(({ phase }) => phase !== 'Succeeded' && phase !== 'Skipped');
    if (unfinished.length === 0)
      throw new UserError('conflict', 'Every cluster is done, so there is nothing to retry.');
    const takenGroups = new Set(scheduler.getEntries(taken).map(getGroupName));
    if (unfinished.every((entry) => takenGroups.has(getGroupName(entry)))) {
      throw new UserError(
        'conflict',
        'Another rollout has taken over every unfinished cluster, so there is nothing to retry. Start a new rollout.',
      );
    }
    const retryable = unfinished.filter(
      (entry) =>
        entry.phase !== 'Upgrading' && (entry.phase !== 'Pending' || entry.rollbackFromRelease !== undefined),
    );
    if (scheduler.live && !scheduler.header.stop && retryable.length === 0) return false;
    scheduler.updateHeader({ stop: undefined, endedAt: undefined });
    for (const entry of entries)
      if (entry.isRollbackSkipped)
        scheduler.put({ ...entry, isRollbackSkipped: undefined, reason: undefined });
    for (const entry of scheduler.getEntries(retryable.map(({ name }) => name))) {
      const reset = {
        ...entry,
        failure: undefined,
        rollbackFromRelease: undefined,
        reason: undefined,
        detail: undefined,
      };
      scheduler.put({ ...withTask(reset, 'replan', now, { activeStage: entry.stage }), phase: 'Pending' });
    }
    releaseClusters(scheduler, taken, 'Another rollout has taken it over');
    return true;
  },

  rollback(scheduler, { by, taken }) {
    requestRollback(scheduler, requirePlannedEntries(scheduler), by, taken);
    return true;
  },
};

function requirePlannedEntries(scheduler: SchedulerState): ClusterRolloutState[] {
  if (scheduler.header.rules) return [...scheduler.entries.values()].filter(({ isSkewOnly }) => !isSkewOnly);
  throw new UserError('conflict', 'The rollout has written nothing. To plan it again, apply it again.');
}

function requireActive(scheduler: SchedulerState, action: string): void {
  if (!scheduler.live) throw new UserError('conflict', `The rollout has ended, so it cannot be ${action}.`);
}

/** A rollback runs to its end, so a command that could only affect the rollback is refused. */
function requireNoRollback(scheduler: SchedulerState, action: string): void {
  const { stop, rules } = scheduler.header;
  const isOnlyRollingBack =
    stop?.kind === 'rollback' ||
    (rules &&
      getStopReason(scheduler) !== undefined &&
      scheduler.soaking.size === 0 &&
      scheduler.entries
        .values()
        .some((entry) => isInProgress(entry) && entry.rollbackFromRelease !== undefined));
  if (isOnlyRollingBack)
    throw new UserError(
      'conflict',
      `The rollout is being rolled back, so it cannot be ${action}. Wait for the rollback to end.`,
    );
}
