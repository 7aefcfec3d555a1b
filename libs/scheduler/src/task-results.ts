import { formatDuration, type Refusal } from '#model';
import type { SchedulerState } from './scheduler-state.js';
import { getVersionsAfter, withNewPath, withTask } from './cluster-state.js';
import { getStopReason } from './start-conditions.js';
import { withHop, withLastHop } from './history.js';
import type { ClusterRolloutState, WorkItem, PartVersion, ClusterTask } from './types.js';
import { recordFailure, completeRollback } from './failure-rollback.js';
import { advanceSoak, getReconnectDelayMs } from './task-timing.js';
import type { WindowAdmission } from './windows/index.js';

/** Longer than the timeouts of the requests that find a cluster unreachable. */
const MAX_FAILING_ATTEMPT_MS = 120_000;

export type TaskResult = TaskOutcome & Pick<ClusterRolloutState, 'observedVersion'>;

type TaskOutcome =
  /** `probeMs` is how long a soak's probe took, and `note` what was not verified or not rolled back. */
  | { kind: 'healthy'; workloads?: 'running' | 'idle'; probeMs?: number; note?: string }
  | { kind: 'unverified'; reason: string }
  | { kind: 'failed'; reason: string; detail?: string }
  | { kind: 'refused'; refusal: Refusal }
  | { kind: 'unreachable'; reason: string }
  /** The work item stopped between two batches. `calendar` is as in `WindowDecision`. */
  | { kind: 'suspended'; wait?: { reason: string; until: number }; calendar?: string }
  /** The installed version differs from the planned one. */
  | { kind: 'moved' }
  /** The work item was aborted because it is marked for rollback. */
  | { kind: 'interrupted' }
  /** `requireApproval` was set on the cluster after the plan. */
  | { kind: 'unapproved' }
  | { kind: 'skipped'; reason: string }
  | { kind: 'routed'; partVersions: PartVersion[]; workItems: WorkItem[]; unverified?: string };

type EntryWithTask = ClusterRolloutState & { task: ClusterTask };

export function findTaskEntry(
  scheduler: SchedulerState,
  name: string,
  id: number,
): EntryWithTask | undefined {
  const entry = scheduler.entries.get(name);
  return entry?.task?.id === id ? (entry as EntryWithTask) : undefined;
}

export interface WindowDecision {
  admission: WindowAdmission;
  /** The revision of the Windows and labels from which `admission` was computed. */
  calendar: string;
}

/** Cancels the task unless its work item may start now. Returns true if the worker may proceed. */
export function admitTask(
  scheduler: SchedulerState,
  name: string,
  id: number,
  { admission, calendar }: WindowDecision,
): boolean {
  const entry = findTaskEntry(scheduler, name, id);
  if (!entry || entry.openedAt !== undefined) return entry !== undefined;
  const waiting = { ...entry, task: undefined };
  if (getStopReason(scheduler) || scheduler.header.pausedBy) scheduler.put(waiting);
  else if (admission.state === 'open') return true;
  else if (admission.state === 'never')
    blockCluster(scheduler, entry, { code: 'no-window', message: admission.reason });
  else
    scheduler.put({
      ...waiting,
      windowBlock: { reason: admission.reason, until: admission.until, calendar },
    });
  return false;
}

/** Records that the task waits for the lease that the rollout `holder` has or, without `holder`, no longer waits. */
export function setBlockedBy(
  scheduler: SchedulerState,
  name: string,
  id: number,
  holder: string | undefined,
): void {
  const entry = findTaskEntry(scheduler, name, id);
  if (entry && entry.task.blockedBy !== holder)
    scheduler.put({ ...entry, task: { ...entry.task, blockedBy: holder } });
}

/** Whether an open work item may start its next batch. */
export function canStartBatch(
  scheduler: SchedulerState,
  name: string,
  id: number,
  admission: WindowAdmission,
): boolean {
  const entry = findTaskEntry(scheduler, name, id);
  if (!entry) return false;
  // The cluster is reachable again, so a later outage, as when its next server restarts, gets a new timeout.
  if (entry.task.unreachableSince !== undefined)
    scheduler.put({ ...entry, task: { ...entry.task, unreachableSince: undefined } });
  const stopped = getStopReason(scheduler) ?? scheduler.header.pausedBy ?? entry.rollbackFromRelease;
  return stopped === undefined && admission.state === 'open';
}

/** Allows the work item to write. From here on it is always finished or rolled back, unless it suspends itself. */
export function openWorkItem(
  scheduler: SchedulerState,
  entry: ClusterRolloutState,
  now: number,
  irreversible?: string,
): void {
  const workItems = entry.workItems.map((workItem, index) =>
    index === entry.next ? { ...workItem, irreversible } : workItem,
  );
  const openedAt = entry.openedAt ?? entry.suspended?.openedAt ?? now;
  scheduler.put({ ...entry, workItems, phase: 'Upgrading', openedAt, suspended: undefined });
}

export function applyTaskResult(
  scheduler: SchedulerState,
  name: string,
  id: number,
  result: TaskResult,
  now: number,
): void {
  const current = findTaskEntry(scheduler, name, id);
  if (!current) return;
  const entry = { ...current, observedVersion: result.observedVersion };
  const writing = entry.task.kind === 'upgrade' ? entry.openedAt !== undefined : entry.task.kind !== 'replan';
  if (!writing) return applyPreWriteResult(scheduler, entry, result, now);

  if (result.kind === 'unreachable') {
    // An attempt that ran for this long had reached the cluster, so this is a new outage.
    const isNewOutage = now - entry.task.dueAt > MAX_FAILING_ATTEMPT_MS;
    const unreachableSince = isNewOutage ? now : Math.min(entry.task.unreachableSince ?? now, now);
    if (now - unreachableSince < scheduler.rules.unreachableTimeoutMs) {
      const task = {
        ...entry.task,
        unreachableSince,
        dueAt: now + getReconnectDelayMs(now - unreachableSince),
      };
      return scheduler.put({ ...entry, task, reason: `Unreachable, trying again: ${result.reason}` });
    }
  }
  if (entry.task.kind === 'upgrade') return applyUpgradeResult(scheduler, entry, result, now);
  if (entry.task.kind === 'soak') return applySoakResult(scheduler, entry, result, now);
  if (result.kind === 'healthy') return scheduler.put(completeRollback(entry, now, result.note));
  const cause = entry.failure ? `${entry.failure.reason}. ` : '';
  const reason = `${cause}The rollback ${result.kind === 'unverified' ? 'is unverified' : 'failed'}: ${describeResult(scheduler, result)}`;
  scheduler.put({ ...entry, task: undefined, phase: 'Failed', reason, failure: entry.failure ?? { reason } });
}

function applyPreWriteResult(
  scheduler: SchedulerState,
  entry: EntryWithTask,
  result: TaskResult,
  now: number,
): void {
  const idle = { ...entry, task: undefined };
  switch (result.kind) {
    case 'routed': {
      const { unverified } = result;
      const unplanned = entry.task.keepsPlan ? findUnplannedMove(entry, result.workItems) : undefined;
      if (unplanned) return blockCluster(scheduler, entry, refuseUnplannedMove(unplanned));
      const workItems = result.workItems.map((workItem) =>
        entry.task.keepsPlan ? withPlannedFingerprints(entry, workItem) : workItem,
      );
      const replanned = withNewPath(idle, result.partVersions, workItems);
      return scheduler.put(
        unverified ? { ...replanned, phase: 'Unverified', reason: unverified } : withoutTask(replanned),
      );
    }
    case 'moved':
      return scheduler.put(withTask(entry, 'replan', now, { keepsPlan: true }));
    case 'unapproved': {
      const { rules } = scheduler;
      const stages = rules.stages.map((stage, index) =>
        index === entry.stage ? { ...stage, approval: true } : stage,
      );
      scheduler.updateHeader({ rules: { ...rules, stages } });
      return scheduler.put(idle);
    }
    case 'skipped':
      return scheduler.put({ ...idle, phase: 'Skipped', reason: result.reason });
    case 'unreachable': {
      const since = entry.phase === 'Deferred' ? entry.task.since : now;
      const dueAt = now + getReconnectDelayMs(now - since);
      const later = withTask(entry, 'replan', since, { dueAt, keepsPlan: entry.task.keepsPlan });
      return scheduler.put({ ...later, phase: 'Deferred', reason: result.reason });
    }
    case 'refused':
      return blockCluster(scheduler, entry, result.refusal);
    default: {
      const reason = describeResult(scheduler, result);
      return scheduler.put({ ...idle, phase: 'Failed', reason, failure: { reason } });
    }
  }
}

/** A work item of `path` that is not among the entry's remaining ones, as after a manual downgrade. */
function findUnplannedMove({ workItems, next }: ClusterRolloutState, path: WorkItem[]): WorkItem | undefined {
  const planned = new Set(workItems.slice(next).map(({ to }) => to));
  return path.find(({ to }) => !planned.has(to));
}

/** A replan must not take a later local change for one that the plan showed. */
function withPlannedFingerprints({ workItems }: ClusterRolloutState, workItem: WorkItem): WorkItem {
  const planned = workItems.find(({ order }) => order === workItem.order);
  return planned ? { ...workItem, fingerprints: planned.fingerprints } : workItem;
}

function refuseUnplannedMove({ steps, to }: WorkItem): Refusal {
  return {
    code: 'stale-plan',
    message: `The cluster was changed after the plan. It now needs a hop from ${steps[0]?.from ?? 'no installation'} to ${to}, which is not among its remaining steps. Review a new plan, or run "fleetstep rollout retry" to make that hop.`,
  };
}

function blockCluster(
  scheduler: SchedulerState,
  entry: ClusterRolloutState,
  { code, message }: Refusal,
): void {
  const reason = `${code}: ${message}`;
  const failure = scheduler.rules.skipBlocked ? undefined : { reason };
  scheduler.put({ ...entry, task: undefined, phase: 'Blocked', reason, failure });
}

function applyUpgradeResult(
  scheduler: SchedulerState,
  entry: EntryWithTask,
  result: TaskResult,
  now: number,
): void {
  const workItem = entry.workItems[entry.next];
  if (!workItem) throw new Error(`${entry.name} has no remaining work item.`);
  if (result.kind === 'interrupted') return scheduler.put({ ...entry, task: undefined, phase: 'Pending' });
  if (result.kind === 'suspended') {
    // It is queued again like an unstarted work item, so the start condition that stopped it applies.
    return scheduler.put({
      ...withoutTask(entry),
      openedAt: undefined,
      hasPartialWrites: true,
      suspended: { openedAt: entry.openedAt ?? now, isCanary: entry.task.isCanary },
      windowBlock: result.wait && { ...result.wait, calendar: result.calendar ?? '' },
    });
  }
  if (result.kind === 'unverified') {
    const stopped = {
      ...withHop(entry, 'Unverified', now, result.reason),
      task: undefined,
      reason: result.reason,
    };
    return scheduler.put({
      ...stopped,
      phase: entry.rollbackFromRelease === undefined ? 'Unverified' : 'Pending',
    });
  }
  if (result.kind !== 'healthy') {
    const reason = describeResult(scheduler, result);
    return recordFailure(scheduler, withHop(entry, 'Failed', now, reason), reason, getFailureDetail(result));
  }

  const done = {
    ...withHop(entry, 'Succeeded', now, result.note),
    workItems: entry.workItems.with(entry.next, { ...workItem, workloads: result.workloads }),
    partVersions: getVersionsAfter(entry.partVersions, workItem),
    next: entry.next + 1,
    hasPartialWrites: undefined,
    openedAt: undefined,
  };
  const following = entry.workItems[done.next];
  const shouldSoak = !following || (entry.soaksEachHop && following.release !== workItem.release);
  const soakMs = shouldSoak ? (scheduler.rules.stages[entry.stage]?.soak ?? 0) : 0;
  if (soakMs === 0 || entry.rollbackFromRelease !== undefined) return scheduler.put(withoutTask(done));
  const soaking = withTask(done, 'soak', now, { until: now + soakMs, isCanary: entry.task.isCanary });
  scheduler.put(scheduler.header.stop ? withSoakCancelled(soaking) : { ...soaking, reason: 'Soaking' });
}

function applySoakResult(
  scheduler: SchedulerState,
  entry: EntryWithTask,
  result: TaskResult,
  now: number,
): void {
  if (result.kind === 'unreachable') {
    const reason = `The soak could not be observed. ${describeResult(scheduler, result)}`;
    const unverified = withLastHop(entry, 'Unverified', now, reason);
    return scheduler.put({ ...unverified, task: undefined, phase: 'Unverified', reason });
  }
  if (result.kind !== 'healthy') {
    const reason = `Failed in its soak: ${describeResult(scheduler, result)}`;
    return recordFailure(
      scheduler,
      withLastHop(entry, 'Failed', now, reason),
      reason,
      getFailureDetail(result),
    );
  }
  const soakMs = scheduler.rules.stages[entry.stage]?.soak ?? 0;
  const task = advanceSoak(entry.task, soakMs, result.probeMs ?? 0, now);
  scheduler.put(task ? { ...entry, reason: 'Soaking', task } : withoutTask(entry));
}

/** Cancels soaks and unstarted work items, which may be waiting for a lease while they hold a slot. */
export function stopTasks(scheduler: SchedulerState): void {
  for (const entry of scheduler.getEntries(scheduler.withTasks)) {
    if (entry.task?.kind === 'soak') scheduler.put(withSoakCancelled(entry));
    if (entry.task?.kind === 'upgrade' && entry.openedAt === undefined)
      scheduler.put({ ...entry, task: undefined });
  }
}

function withSoakCancelled(entry: ClusterRolloutState): ClusterRolloutState {
  return {
    ...entry,
    task: undefined,
    phase: 'Unverified',
    reason: 'The rollout stopped before the soak was over',
  };
}

/** The entry with no task: waiting for its next work item, or done. */
function withoutTask(entry: ClusterRolloutState): ClusterRolloutState {
  const idle = { ...entry, task: undefined, reason: undefined, detail: undefined };
  if (entry.next < entry.workItems.length || entry.rollbackFromRelease !== undefined)
    return { ...idle, phase: 'Pending' };
  const lastHop = entry.workItems.filter(({ release }) => release === entry.workItems.at(-1)?.release);
  const workloadStates = new Set(lastHop.map(({ workloads }) => workloads));
  if (!workloadStates.has('idle') || workloadStates.has('running')) return { ...idle, phase: 'Succeeded' };
  return {
    ...idle,
    phase: 'Unverified',
    reason: 'Its workloads have no desired pods, so the release was not seen to run',
  };
}

function describeResult(scheduler: SchedulerState, result: TaskResult): string {
  if (result.kind === 'refused') return `${result.refusal.code}: ${result.refusal.message}`;
  if (result.kind === 'unreachable')
    return `Unreachable for ${formatDuration(scheduler.rules.unreachableTimeoutMs)}: ${result.reason}`;
  return 'reason' in result ? result.reason : 'The cluster changed in the middle of the hop';
}

function getFailureDetail(result: TaskResult): string | undefined {
  return result.kind === 'failed' ? result.detail : undefined;
}
