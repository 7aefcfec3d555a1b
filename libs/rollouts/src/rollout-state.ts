import { SchedulerState, dispatchTasks, getRolloutStatus, type ClusterRolloutState } from '#scheduler';
import { FIELD_MAPPINGS, OptimisticCache, type Job, type Store, type StoredRollout } from '#store';

export function createClusterJob(rollout: string, { name, phase }: ClusterRolloutState): Job {
  return { kind: phase === 'Deferred' ? 'survey' : 'visit', rollout, cluster: name };
}

/** One rollout's scheduler state, synchronized with the store. */
export class RolloutState {
  readonly cache: OptimisticCache<SchedulerState>;

  constructor(
    private readonly store: Store,
    readonly storedRollout: StoredRollout,
  ) {
    this.cache = new OptimisticCache(
      store.versionedHashes,
      storedRollout.id,
      () => new SchedulerState(),
      FIELD_MAPPINGS.rolloutState,
    );
  }

  read<Result>(select: (scheduler: SchedulerState) => Result): Promise<Result> {
    return this.cache.transact(select);
  }

  /**
   * Applies `change`, dispatches the tasks that it allows, and stores both atomically. `change` may run more than
   * once. No job is added for `currentCluster`, whose worker continues by itself.
   */
  async change<Result>(
    change: (scheduler: SchedulerState, now: number) => Result,
    currentCluster?: string,
  ): Promise<Result> {
    const {
      result,
      due,
      ending: finalPhase,
    } = await this.cache.transact((scheduler) => {
      const now = Date.now();
      const wasLive = scheduler.live;
      const changed = change(scheduler, now);
      dispatchTasks(scheduler, now);
      const assigned = scheduler.takeAssigned();
      return {
        result: changed,
        ending: wasLive && !scheduler.live ? getRolloutStatus(scheduler).phase : undefined,
        due: assigned.filter(({ name, task }) => name !== currentCluster && task && task.dueAt <= now),
      };
    });
    if (finalPhase) this.store.counters.increment('ended', this.storedRollout.product.name, finalPhase);
    await this.store.jobs.addAll(due.map((entry) => createClusterJob(this.storedRollout.id, entry)));
    return result;
  }
}
