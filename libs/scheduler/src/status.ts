import { clusterPhaseSchema, type ClusterStatus, type RolloutStatus } from '#model';
import type { SchedulerState } from './scheduler-state.js';
import { isIdle } from './dispatch.js';
import { findRollbackWorkItem } from './cluster-state.js';
import { describeFailures, StartConditions, getStopReason } from './start-conditions.js';
import type { ClusterRolloutState } from './types.js';
import { findPendingApproval } from './commands.js';
import { getFirst } from './set-multimap.js';

type PhaseStatus = Pick<RolloutStatus, 'phase' | 'reason'> & { until?: number; stalled?: boolean };

export function getRolloutStatus(scheduler: SchedulerState): RolloutStatus {
  const { plan, target, digest, createdBy, createdAt, endedAt, approvals, refused, rules } = scheduler.header;
  const { phase, reason, until, stalled = false } = getPhaseStatus(scheduler);
  const counts = clusterPhaseSchema.options.map((item) => [item, scheduler.phases.count(item)]);
  return {
    phase,
    reason,
    until: formatTime(until),
    stalled,
    awaitingApproval: rules && scheduler.live ? findPendingApproval(scheduler) : undefined,
    target,
    digest,
    plan,
    counts: Object.fromEntries(counts),
    blocked: refused?.blocked,
    createdBy,
    createdAt: new Date(createdAt).toISOString(),
    endedAt: formatTime(endedAt),
    approvals: approvals.map((approval) => ({ ...approval, at: new Date(approval.at).toISOString() })),
  };
}

function getPhaseStatus(scheduler: SchedulerState): PhaseStatus {
  const { refused, stop, rules, pausedBy } = scheduler.header;
  if (refused) return { phase: 'Refused', reason: refused.reason };
  if (!rules) return stop ? { phase: 'Aborted', reason: getStopReason(scheduler) } : { phase: 'Planning' };
  if (!scheduler.live) return getFinalStatus(scheduler);
  if (pausedBy) return { phase: 'Paused', reason: `Paused by ${pausedBy}` };

  const working = scheduler.busy.keys().reduce((sum, key) => sum + scheduler.busy.count(key), 0);
  if (working > scheduler.soaking.size + scheduler.leaseBlocked.size)
    return { phase: 'Running', reason: getStopReason(scheduler) };
  return { phase: 'Waiting', ...getWaitReason(scheduler) };
}

function getFinalStatus(scheduler: SchedulerState): PhaseStatus {
  const { stop } = scheduler.header;
  if (stop?.kind === 'rollback') return getRollbackResult(scheduler, stop.by);
  if (stop) return { phase: 'Aborted', reason: getStopReason(scheduler) };
  if (scheduler.failures.size > 0)
    return { phase: 'Failed', reason: getStopReason(scheduler) ?? describeFailures(scheduler) };
  const stuck = scheduler.entries.get(getFirst(scheduler.phases.get('Pending')) ?? '');
  if (!stuck)
    return scheduler.phases.count('Succeeded') > 0 ? { phase: 'Succeeded' } : getEmptyResult(scheduler);
  return {
    phase: 'Failed',
    reason: `${stuck.name} cannot continue. ${getClusterReason(scheduler, new StartConditions(scheduler), stuck)}`,
  };
}

/** Every cluster was skipped or blocked after the plan, which is no success. */
function getEmptyResult(scheduler: SchedulerState): PhaseStatus {
  const blocked = getFirst(scheduler.phases.get('Blocked'));
  const [entry] = scheduler.getEntries([blocked ?? getFirst(scheduler.phases.get('Skipped')) ?? '']);
  // The reason of a cluster with planned work is more informative than that of one that never ran the product.
  const planned = blocked
    ? undefined
    : scheduler.entries.values().find(({ workItems }) => workItems.length > 0);
  const { name, reason } = planned ?? entry ?? {};
  return {
    phase: blocked ? 'Failed' : 'Aborted',
    reason: `No cluster reached the target. ${name}: ${reason}`,
  };
}

function getRollbackResult(scheduler: SchedulerState, by: string): PhaseStatus {
  const describeEntries = ([first, ...others]: ClusterRolloutState[]): string =>
    `${first?.name}${others.length > 0 ? ` and ${others.length} more` : ''}: ${first?.reason}`;
  const failed = scheduler
    .getEntries(scheduler.phases.get('Failed'))
    .filter(({ rollbackFromRelease }) => rollbackFromRelease !== undefined);
  if (failed.length > 0)
    return { phase: 'Failed', reason: `The rollback by ${by} failed on ${describeEntries(failed)}` };
  const skipped = [...scheduler.entries.values()].filter(({ isRollbackSkipped }) => isRollbackSkipped);
  const exception = skipped.length > 0 ? `, except ${describeEntries(skipped)}` : '';
  return { phase: 'Aborted', reason: `Rolled back by ${by}${exception}` };
}

function describeLeaseWait(holder: string): string {
  return `Waiting for the rollout ${holder}, which is writing to the cluster`;
}

function getWaitReason(scheduler: SchedulerState): Omit<PhaseStatus, 'phase'> {
  const blocked = scheduler.entries.get(getFirst(scheduler.leaseBlocked) ?? '');
  if (blocked?.task?.blockedBy)
    return { reason: `${blocked.name}: ${describeLeaseWait(blocked.task.blockedBy)}` };

  const conditions = new StartConditions(scheduler);
  const blockReasons = conditions.queues.map((queue) => conditions.findBlockReason(queue));
  const approval = blockReasons.find((blockReason) => blockReason?.kind === 'approval');
  if (approval) return { reason: approval.reason };

  if (blockReasons.some((blockReason) => blockReason?.kind === 'window')) {
    const getOpeningTime = ({ windowBlock }: ClusterRolloutState): number => windowBlock?.until ?? Infinity;
    const next = scheduler
      .getEntries(scheduler.windowBlocked)
      .reduce((a, b) => (getOpeningTime(b) < getOpeningTime(a) ? b : a));
    return { reason: `${next.name}: ${next.windowBlock?.reason}`, until: next.windowBlock?.until };
  }
  if (scheduler.soaking.size > 0) {
    const getSoakEnd = ({ task }: ClusterRolloutState): number => task?.until ?? 0;
    const last = scheduler
      .getEntries(scheduler.soaking)
      .reduce((a, b) => (getSoakEnd(b) > getSoakEnd(a) ? b : a));
    const stopped = getStopReason(scheduler);
    const soak = `Waiting for the soak of stage ${scheduler.rules.stages[last.stage]?.name}`;
    return { reason: stopped ? `${stopped}. ${soak}` : soak, until: getSoakEnd(last) };
  }

  const waitingOn = (['Deferred', 'Unverified'] as const).flatMap((phase) => {
    const count = scheduler.phases.count(phase);
    const first = scheduler.entries.get(getFirst(scheduler.phases.get(phase)) ?? '');
    const subject = count > 1 ? `${first?.name} and ${count - 1} more are` : `${first?.name} is`;
    return first ? [`${subject} ${phase.toLowerCase()}: ${first.reason}`] : [];
  });
  const unverifiedStage = blockReasons.find((blockReason) => blockReason?.kind === 'unproven');
  const reason = [...(unverifiedStage ? [unverifiedStage.reason] : []), ...waitingOn].reduce(
    (text, next) => (text ? `${text.replace(/\.$/, '')}. ${next}` : next),
    '',
  );
  return { reason, stalled: isIdle(scheduler, conditions) };
}

export function getClusterStatuses(scheduler: SchedulerState, names: Iterable<string>): ClusterStatus[] {
  const entries = scheduler.getEntries(names).filter(({ isSkewOnly }) => !isSkewOnly);
  if (entries.length === 0) return [];
  const conditions = new StartConditions(scheduler);
  return entries.map((entry) => ({
    name: entry.name,
    stage: scheduler.rules.stages[entry.stage]?.name ?? '',
    phase: entry.phase,
    version: entry.observedVersion ?? getLowestVersion(entry),
    reason: getClusterReason(scheduler, conditions, entry),
    detail: entry.detail,
    until: formatTime(getWaitDeadline(scheduler, conditions, entry)),
    hops: entry.hops,
    hopStartedAt: entry.task?.kind === 'upgrade' ? formatTime(entry.openedAt) : undefined,
  }));
}

/** Parts are upgraded in order, so within a minor the last part has the lowest version. */
function getLowestVersion({ partVersions }: ClusterRolloutState): string | null {
  const known = partVersions.filter(({ version }) => version !== null);
  return known.sort((a, b) => (a.rank ?? 0) - (b.rank ?? 0) || b.index - a.index)[0]?.version ?? null;
}

function getClusterReason(
  scheduler: SchedulerState,
  conditions: StartConditions,
  entry: ClusterRolloutState,
): string {
  const queue = scheduler.queues.findQueue(entry);
  if (queue) {
    const blockReason = conditions.findBlockReason(queue);
    const windowReason = blockReason?.kind === 'window' ? entry.windowBlock?.reason : undefined;
    return queue.blocker ?? windowReason ?? blockReason?.reason ?? '';
  }
  if (entry.task?.blockedBy) return describeLeaseWait(entry.task.blockedBy);
  if (entry.task?.kind === 'rollback' && entry.task.unreachableSince === undefined) {
    return `Rolling back ${findRollbackWorkItem(entry)?.to}${entry.failure ? `: ${entry.failure.reason}` : ''}`;
  }
  if (entry.reason !== undefined) return entry.reason;
  if (entry.task?.kind === 'replan') return 'Being planned again';
  const workItem = entry.workItems[entry.next];
  const last = entry.hops.at(-1);
  const note = last?.outcome === 'Succeeded' && last.reason ? `. ${last.reason}` : '';
  if (!workItem) return entry.workItems.length > 0 ? `Upgraded${note}` : 'Up to date';
  return `${entry.openedAt === undefined ? 'Checking the hop' : 'Upgrading'} to ${workItem.to}`;
}

function getWaitDeadline(
  scheduler: SchedulerState,
  conditions: StartConditions,
  entry: ClusterRolloutState,
): number | undefined {
  const queue = entry.windowBlock && scheduler.queues.findQueue(entry);
  return queue && !queue.blocker && conditions.findBlockReason(queue)?.kind === 'window'
    ? entry.windowBlock?.until
    : entry.task?.until;
}

function formatTime(time: number | undefined): string | undefined {
  return time === undefined ? undefined : new Date(time).toISOString();
}
