import { redactFields } from '#model';
import type { PlanInput } from '#planner';
import { getClusterLeaseName, type RolloutState } from '#rollouts';
import {
  isTaskDue,
  applyTaskResult,
  setBlockedBy,
  findTaskEntry,
  type SchedulerState,
  type ClusterRolloutState,
  type ClusterTask,
} from '#scheduler';
import { STORED_TASK_KINDS, type Lease } from '#store';
import { buildCatalog, hasRemoteSource } from '#versions';
import { recordTaskMetrics } from './tasks/metrics.js';
import { findOtherRollout, getTaskLeaseName } from './tasks/leases.js';
import type { TaskContext } from './tasks/task-context.js';
import { runTask } from './tasks/run-task.js';
import { loadProtectedInput } from './tasks/protection.js';
import type { WorkerContext } from './worker-context.js';

/** The minimum interval between stored progress updates. A shorter hop stores none. */
const PROGRESS_INTERVAL_MS = 700;

interface DueTask {
  entry: ClusterRolloutState;
  task: ClusterTask;
  target: string;
}

/** Runs a cluster's tasks until none is due. If a task's lease is held, its holder runs them instead. */
export async function reconcileCluster(
  workerContext: WorkerContext,
  rollout: string,
  cluster: string,
): Promise<void> {
  const { store, rolloutRepository, leaseMs, stopping } = workerContext;
  const state = await rolloutRepository.findById(rollout);
  if (!state) return;
  const holder = state.storedRollout.resource.metadata.name;
  const loadDueTask = (): Promise<DueTask | undefined> =>
    state.read((scheduler) => findDueTask(scheduler, cluster));
  // Check again after each release of the lease: the job of a task that was assigned meanwhile was dropped.
  for (let due = await loadDueTask(); due && !stopping.aborted; due = await loadDueTask()) {
    const { task } = due;
    const leaseName = getTaskLeaseName(state, due.entry);
    const lease = await store.leases.acquire(leaseName, leaseMs, holder);
    if (!lease) {
      const blocker = findOtherRollout(state, await store.leases.getHolder(leaseName));
      if (blocker) await state.change((scheduler) => setBlockedBy(scheduler, cluster, task.id, blocker));
      return;
    }
    let clusterLease: Lease | undefined;
    try {
      if (task.kind === 'rollback') {
        // Holding the cluster lease blocks new hops. Proceed without it only if another rollout holds it.
        const name = getClusterLeaseName(cluster);
        clusterLease = await store.leases.acquire(name, leaseMs, holder);
        if (!clusterLease && !findOtherRollout(state, await store.leases.getHolder(name))) return;
      }
      await runDueTasks(workerContext, state, lease, async () => {
        const next = await loadDueTask();
        return next && getTaskLeaseName(state, next.entry) === leaseName ? next : undefined;
      });
    } catch (error) {
      if (!lease.signal.aborted && !stopping.aborted) throw error;
      return;
    } finally {
      await Promise.all([clusterLease?.release(), lease.release()]);
    }
  }
}

function findDueTask(scheduler: SchedulerState, cluster: string): DueTask | undefined {
  const entry = scheduler.live ? scheduler.entries.get(cluster) : undefined;
  const task = entry?.task;
  return entry && task && isTaskDue(task, Date.now())
    ? { entry, task, target: scheduler.header.target ?? '' }
    : undefined;
}

async function runDueTasks(
  workerContext: WorkerContext,
  state: RolloutState,
  lease: Lease,
  loadDueTask: () => Promise<DueTask | undefined>,
): Promise<void> {
  const signal = AbortSignal.any([lease.signal, workerContext.stopping]);
  let isAfterHealthyHop = false;
  for (let due = await loadDueTask(); due; due = await loadDueTask()) {
    signal.throwIfAborted();
    const { entry, task, target } = due;
    if (task.blockedBy)
      await state.change((scheduler) => setBlockedBy(scheduler, entry.name, task.id, undefined));
    const progressReporter = createProgressReporter(state, entry.name, task.id);
    const taskContext: Omit<TaskContext, 'reportProgress'> = {
      workerContext,
      state,
      planInput: await loadProtectedInput(workerContext, await loadPlanInput(workerContext, state, target)),
      entry,
      task,
      lease,
      signal,
      isAfterHealthyHop,
    };
    const logFields = {
      rollout: state.storedRollout.resource.metadata.name,
      cluster: entry.name,
      task: STORED_TASK_KINDS[task.kind],
    };
    const reportProgress = (activity: string): void => {
      workerContext.log.debug({ ...logFields, activity }, 'Working');
      progressReporter.reportProgress(activity);
    };
    workerContext.log.debug(logFields, 'Task started');
    const startedAt = Date.now();
    const result = await runTask({ ...taskContext, reportProgress }).finally(progressReporter.stop);
    isAfterHealthyHop =
      task.kind === 'upgrade' && result?.kind === 'healthy' && entry.workItems[entry.next]?.phase === 'both';
    if (!result) continue;
    await state.change((scheduler, now) => {
      lease.guard();
      applyTaskResult(scheduler, entry.name, task.id, redactFields(result), now);
    }, entry.name);
    recordTaskMetrics(taskContext, result, startedAt);
    if (result.kind !== 'unreachable' && (task.kind !== 'soak' || result.kind !== 'healthy')) {
      workerContext.log.info({ ...logFields, outcome: result.kind }, 'Task ended');
    }
  }
}

const planInputs = new WeakMap<RolloutState, PlanInput>();

async function loadPlanInput(
  { rolloutRepository }: WorkerContext,
  state: RolloutState,
  target: string,
): Promise<PlanInput> {
  const cached = planInputs.get(state);
  if (cached) return cached;
  const { resource, plan, product: requested } = state.storedRollout;
  // A rollout may be created before its plan is complete, and only the plan has the source listings.
  const product = hasRemoteSource(requested)
    ? (await rolloutRepository.plans.require(plan)).product
    : requested;
  const planInput = planInputs.get(state) ?? {
    spec: resource.spec,
    product,
    catalog: buildCatalog(product),
    target,
  };
  planInputs.set(state, planInput);
  return planInput;
}

function createProgressReporter(
  state: RolloutState,
  cluster: string,
  task: number,
): { reportProgress(activity: string): void; stop(): void } {
  let latest = '';
  let timer: NodeJS.Timeout | undefined;
  const store = (): void => {
    timer = undefined;
    const pendingWrite = state.change((scheduler) => {
      const entry = findTaskEntry(scheduler, cluster, task);
      const to = entry?.workItems[entry.next]?.to;
      const reason = `Upgrading to ${to}: ${latest}`;
      if (entry?.task.kind === 'upgrade' && entry.reason !== reason) scheduler.put({ ...entry, reason });
    });
    // Progress text is informational, so a failed write is ignored.
    pendingWrite.catch(() => {});
  };
  return {
    reportProgress(activity) {
      latest = activity;
      timer ??= setTimeout(store, PROGRESS_INTERVAL_MS);
    },
    stop: () => clearTimeout(timer),
  };
}
