import type { SchedulerState } from './scheduler-state.js';
import { withTask } from './cluster-state.js';
import { StartConditions, needsCanary, getStopReason } from './start-conditions.js';
import type { WaitQueue } from './wait-queues.js';
import { getFirst } from './set-multimap.js';

/** Assigns every task that may start, and ends the rollout when none can. Call it after each change. */
export function dispatchTasks(scheduler: SchedulerState, now: number): void {
  if (!scheduler.live || !scheduler.header.rules) return;
  for (;;) {
    const conditions = new StartConditions(scheduler);
    const queue = conditions.queues
      .sort(comparePriority)
      .find((candidate) => !conditions.findBlockReason(candidate));
    if (!queue) return isFinished(scheduler, conditions) ? endRollout(scheduler, now) : undefined;
    const { activeStage } = conditions.getStagePosition(queue);
    startTask(
      scheduler,
      queue,
      queue.suspended ? Math.min(activeStage, scheduler.header.currentStageIndex) : activeStage,
      now,
    );
  }
}

/** Started work has priority, so that few clusters are between versions at any time. */
function comparePriority(a: WaitQueue, b: WaitQueue): number {
  const getPartIndex = ({ workItem }: WaitQueue): number => workItem.steps[0]?.index ?? 0;
  const getProgressRank = (queue: WaitQueue): number =>
    Number(queue.started || (!!queue.federation && getPartIndex(queue) > 0));
  return (
    Number(b.rollback) - Number(a.rollback) ||
    Number(b.suspended) - Number(a.suspended) ||
    getProgressRank(b) - getProgressRank(a) ||
    (getProgressRank(a) ? b.workItem.order - a.workItem.order : a.workItem.order - b.workItem.order)
  );
}

function startTask(scheduler: SchedulerState, queue: WaitQueue, activeStage: number, now: number): void {
  const entry = scheduler.entries.get(getFirst(queue.clusters) ?? '');
  if (!entry) throw new Error('A ready wait queue has no clusters.');
  if (queue.rollback)
    return scheduler.put({ ...withTask(entry, 'rollback', now, { activeStage }), phase: 'Upgrading' });

  if (activeStage > scheduler.header.currentStageIndex)
    scheduler.updateHeader({ currentStageIndex: activeStage });
  const isCanary = needsCanary(scheduler, queue.workItem);
  scheduler.put({ ...withTask(entry, 'upgrade', now, { activeStage, isCanary }), reason: undefined });
}

/** True if no task runs, and none will until a cluster becomes reachable or a user intervenes. */
export function isIdle(scheduler: SchedulerState, conditions: StartConditions): boolean {
  if (scheduler.busy.keys().length > 0) return false;
  return conditions.queues.every((queue) =>
    ['stopped', 'unproven', 'turn'].includes(conditions.findBlockReason(queue)?.kind ?? ''),
  );
}

function isFinished(scheduler: SchedulerState, conditions: StartConditions): boolean {
  const mayReturn = scheduler.phases.count('Deferred') + scheduler.phases.count('Unverified') > 0;
  return isIdle(scheduler, conditions) && (!mayReturn || getStopReason(scheduler) !== undefined);
}

function endRollout(scheduler: SchedulerState, now: number): void {
  for (const entry of scheduler.getEntries(scheduler.phases.get('Pending'))) {
    if (entry.rollbackFromRelease === undefined) continue;
    scheduler.put({
      ...entry,
      phase: 'Failed',
      reason: `Not rolled back: ${scheduler.queues.findQueue(entry)?.blocker}`,
    });
  }
  scheduler.updateHeader({ endedAt: now });
}
