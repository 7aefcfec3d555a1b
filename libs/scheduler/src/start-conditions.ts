import type { ClusterPhase } from '#model';
import type { SchedulerState } from './scheduler-state.js';
import { changesVersion, getVerificationKey } from './cluster-state.js';
import type { WaitQueue } from './wait-queues.js';
import type { WorkItem } from './types.js';
import { getFirst } from './set-multimap.js';

/** The active stage, and the stage whose clusters run in it. They differ only if skew makes stages alternate. */
interface StagePosition {
  activeStage: number;
  stage: number;
}

export type BlockReason =
  | { kind: 'stopped' | 'paused' | 'turn' | 'unproven' | 'window' | 'canary' | 'slot'; reason: string }
  | { kind: 'approval'; reason: string; stage: string };

/** The reason why the rollout has stopped starting new work, if it has. */
export function getStopReason(scheduler: SchedulerState): string | undefined {
  const { stop } = scheduler.header;
  if (stop) return `${stop.kind === 'abort' ? 'Aborted' : 'Rollback requested'} by ${stop.by}`;
  const [canary] = scheduler.getEntries([getFirst(scheduler.failedCanaries) ?? '']);
  if (canary) return `The canary ${canary.name} failed: ${canary.failure?.reason}`;
  const { maxFailures } = scheduler.rules;
  if (scheduler.failures.size <= maxFailures) return undefined;
  return `${describeFailures(scheduler)}${maxFailures > 0 ? ` (maxFailures is ${maxFailures})` : ''}`;
}

export function describeFailures(scheduler: SchedulerState): string {
  const [first] = scheduler.getEntries([getFirst(scheduler.failures) ?? '']);
  const count = scheduler.failures.size > 1 ? `${scheduler.failures.size} clusters failed, among them ` : '';
  return `${count}${first?.name}${count ? '' : ' failed'}: ${first?.failure?.reason}`;
}

export function needsCanary(scheduler: SchedulerState, workItem: WorkItem): boolean {
  return (
    scheduler.rules.canary &&
    changesVersion(workItem) &&
    scheduler.verifications.count(getVerificationKey(workItem)) === 0
  );
}

/**
 * Finds what blocks a wait queue, other than its federation. Any change to the scheduler state invalidates the
 * instance.
 */
export class StartConditions {
  readonly queues: WaitQueue[];
  readonly current?: StagePosition;

  constructor(private readonly scheduler: SchedulerState) {
    this.queues = scheduler.queues.listReadyQueues();
    const working = scheduler
      .getEntries(scheduler.busy.getFirstMembers())
      .map(({ task, stage }) => ({ activeStage: task?.activeStage ?? 0, stage }));
    this.current = [...this.queues, ...working]
      .filter(({ stage }) => stage >= scheduler.header.currentStageIndex)
      .map((work) => this.getStagePosition(work))
      .sort((a, b) => a.activeStage - b.activeStage || a.stage - b.stage)[0];
  }

  getStagePosition({ activeStage, stage }: StagePosition): StagePosition {
    return {
      activeStage: Math.min(stage, Math.max(activeStage, this.scheduler.header.currentStageIndex)),
      stage,
    };
  }

  findBlockReason(queue: WaitQueue): BlockReason | undefined {
    const { scheduler } = this;
    // A rollback is never blocked. Only a manual one, which may cover the fleet, is subject to the concurrency limit.
    if (queue.rollback)
      return scheduler.header.stop?.kind === 'rollback' ? this.checkConcurrency(queue) : undefined;

    const stopped = getStopReason(scheduler);
    if (stopped) return { kind: 'stopped', reason: 'The rollout stopped before this cluster was done' };
    if (scheduler.header.pausedBy)
      return { kind: 'paused', reason: `Paused by ${scheduler.header.pausedBy}` };
    const unverified = scheduler.header.isRestored ? getFirst(scheduler.replanning) : undefined;
    if (unverified) return { kind: 'canary', reason: `Waiting for ${unverified} to be observed again` };
    return (
      this.activeStage(queue) ??
      this.checkApproval(queue) ??
      this.checkWindow(queue) ??
      this.checkCanary(queue) ??
      this.checkConcurrency(queue)
    );
  }

  private activeStage(queue: WaitQueue): BlockReason | undefined {
    const { scheduler, current } = this;
    // A suspended work item's stage was already active. It may be the canary that the current stage waits for.
    if (!current || queue.suspended || queue.stage < scheduler.header.currentStageIndex) return undefined;
    if (queue.stage !== current.stage || this.getStagePosition(queue).activeStage !== current.activeStage) {
      return { kind: 'turn', reason: `Waiting for stage ${this.getStageName(current.stage)}` };
    }
    for (let stage = scheduler.header.currentStageIndex; stage < queue.stage; stage++) {
      const hasPhase = (phase: ClusterPhase): boolean => scheduler.stagePhases.count(`${stage}/${phase}`) > 0;
      // A stage that waits for this one, because of skew, cannot have a verified cluster yet.
      if (scheduler.verifiedStages.count(stage) > 0 || (stage >= current.activeStage && hasPhase('Pending')))
        continue;
      if (hasPhase('Deferred') || hasPhase('Unverified') || hasPhase('Pending')) {
        const reason = `Stage ${this.getStageName(stage)} has no verified cluster: none of its clusters was upgraded and seen healthy`;
        return { kind: 'unproven', reason };
      }
    }
    return undefined;
  }

  private checkApproval(queue: WaitQueue): BlockReason | undefined {
    const { rules, header } = this.scheduler;
    const stage = this.getStageName(queue.stage);
    if (
      !rules.stages[queue.stage]?.approval ||
      header.approvals.some((approval) => approval.stage === stage)
    ) {
      return undefined;
    }
    return { kind: 'approval', stage, reason: `Waiting for approval of stage ${stage}` };
  }

  private checkWindow(queue: WaitQueue): BlockReason | undefined {
    return queue.held ? { kind: 'window', reason: 'Waiting for a window' } : undefined;
  }

  private checkCanary({ workItem, suspended }: WaitQueue): BlockReason | undefined {
    if (suspended || !changesVersion(workItem)) return undefined;
    // A retry starts on the cluster that failed, so that a release that is still broken reaches no second cluster.
    const retried = needsCanary(this.scheduler, workItem) ? getFirst(this.scheduler.replanning) : undefined;
    const canary = getFirst(this.scheduler.canaries.get(workItem.release)) ?? retried;
    return canary
      ? { kind: 'canary', reason: `Waiting for the canary ${canary} to try ${workItem.to}` }
      : undefined;
  }

  private checkConcurrency({ stage }: WaitQueue): BlockReason | undefined {
    const limit = this.scheduler.rules.stages[stage]?.concurrency ?? 1;
    if (this.scheduler.slots.count(stage) < limit) return undefined;
    return {
      kind: 'slot',
      reason: `Waiting for one of the ${limit} slots of stage ${this.getStageName(stage)}`,
    };
  }

  private getStageName(stage: number): string {
    return this.scheduler.rules.stages[stage]?.name ?? '';
  }
}
