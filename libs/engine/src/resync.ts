import { LRUCache } from 'lru-cache';
import { createClusterJob, PlanRepository, type RolloutState } from '#rollouts';
import { listDueEntries, clearWindowBlocks } from '#scheduler';
import type { Job } from '#store';
import { findOtherRollout, getTaskLeaseName } from './tasks/leases.js';
import { getCalendarRevision } from './window-admission.js';
import type { WorkerContext } from './worker-context.js';

/** A job that was added within this time is assumed to be still queued. */
const DEDUPLICATION_TTL_MS = 2000;

interface PendingJob {
  job: Job;
  lease: string;
  /** Changes each time that the work becomes due. */
  deduplicationKey: string;
  /** The rollout that the task is recorded as waiting for. */
  blockedBy?: string;
}

/** Adds a job for each due task that no worker is running: after an expired timer, a lost job or a worker crash. */
export class Resync {
  private readonly added = new LRUCache<string, true>({ max: 200_000, ttl: DEDUPLICATION_TTL_MS });

  constructor(private readonly workerContext: WorkerContext) {}

  async run(): Promise<void> {
    const { store, rolloutRepository } = this.workerContext;
    const states = await rolloutRepository.listActive();
    if (states.length === 0) return;
    const calendar = await getCalendarRevision(store);
    await Promise.all(
      states.map(async (state) => this.enqueueJobs(state, await listPendingJobs(state, calendar))),
    );
  }

  private async enqueueJobs(state: RolloutState, pendingJobs: PendingJob[]): Promise<void> {
    const { leases, jobs } = this.workerContext.store;
    const due = pendingJobs.filter(({ deduplicationKey }) => !this.added.has(deduplicationKey));
    for (const kind of new Set(due.map(({ job }) => job.kind))) {
      const jobsOfKind = due.filter(({ job }) => job.kind === kind);
      // During a backlog, duplicate jobs would only lengthen the queue.
      if (jobsOfKind[0] && (await jobs.isBacklogged(jobsOfKind[0].job))) continue;
      const isRunning = await Promise.all(
        jobsOfKind.map(async ({ lease, blockedBy }) => {
          const holder = await leases.getHolder(lease);
          // The job also records which rollout the task waits for.
          return holder !== undefined && (findOtherRollout(state, holder) ?? blockedBy) === blockedBy;
        }),
      );
      for (const { deduplicationKey } of jobsOfKind) this.added.set(deduplicationKey, true);
      await jobs.addAll(jobsOfKind.filter((_, index) => !isRunning[index]).map(({ job }) => job));
    }
  }
}

function listPendingJobs(state: RolloutState, calendar: string): Promise<PendingJob[]> {
  const { id, plan } = state.storedRollout;
  return state.change((scheduler, now): PendingJob[] => {
    if (!scheduler.live) return [];
    if (!scheduler.header.rules)
      return [
        {
          job: { kind: 'start', rollout: id },
          lease: PlanRepository.getLeaseName(plan),
          deduplicationKey: id,
        },
      ];
    clearWindowBlocks(scheduler, calendar, now);
    return listDueEntries(scheduler, now).map((entry) => ({
      job: createClusterJob(id, entry),
      lease: getTaskLeaseName(state, entry),
      blockedBy: entry.task?.blockedBy,
      deduplicationKey: `${id}/${entry.name}/${entry.task?.id}/${entry.task?.dueAt}`,
    }));
  });
}
