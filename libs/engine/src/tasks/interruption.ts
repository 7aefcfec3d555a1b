import { findTaskEntry, type SchedulerState, type TaskResult } from '#scheduler';
import type { TaskContext } from './task-context.js';

const POLL_INTERVAL_MS = 500;

/** Runs `upgrade`, and aborts it once its task is cancelled or marked for rollback, without waiting for health. */
export async function runInterruptibly(
  taskContext: TaskContext,
  upgrade: (taskContext: TaskContext) => Promise<TaskResult | undefined>,
): Promise<TaskResult | undefined> {
  const { state, entry, task } = taskContext;
  if (entry.rollbackFromRelease !== undefined) return { kind: 'interrupted' };
  const interruption = new AbortController();
  const shouldStop = (scheduler: SchedulerState): boolean => {
    const current = findTaskEntry(scheduler, entry.name, task.id);
    return !current || current.rollbackFromRelease !== undefined;
  };
  const timer = setInterval(() => {
    state
      .read(shouldStop)
      .then((stop) => stop && interruption.abort())
      // A store outage expires the lease, which also aborts the upgrade.
      .catch(() => {});
  }, POLL_INTERVAL_MS);
  try {
    return await upgrade({
      ...taskContext,
      signal: AbortSignal.any([taskContext.signal, interruption.signal]),
    });
  } catch (error) {
    if (!interruption.signal.aborted) throw error;
    return { kind: 'interrupted' };
  } finally {
    clearInterval(timer);
  }
}
