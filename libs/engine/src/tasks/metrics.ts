import type { TaskResult } from '#scheduler';
import type { FailureCause } from '#store';
import type { TaskContext } from './task-context.js';

const CAUSES: Record<string, FailureCause> = { upgrade: 'hop', soak: 'soak', rollback: 'rollback' };

/** Counts a task that has ended, for `/metrics`. */
export function recordTaskMetrics(
  {
    workerContext,
    planInput,
    entry,
    task,
  }: Pick<TaskContext, 'workerContext' | 'planInput' | 'entry' | 'task'>,
  { kind }: TaskResult,
  startedAt: number,
): void {
  const { counters } = workerContext.store;
  const product = planInput.product.name;
  const cause = CAUSES[task.kind];
  if (!cause) return;
  if (kind === 'failed') counters.increment('failures', product, cause);
  if (kind === 'refused') counters.increment('failures', product, cause === 'hop' ? 'refused' : cause);
  if (kind !== 'healthy') return;

  const getElapsedSeconds = (time: number): number => Math.max(0, Date.now() - time) / 1000;
  if (task.kind === 'rollback') counters.recordHopDuration(product, 'rollback', getElapsedSeconds(startedAt));
  // Finalizing only closes a hop that was counted when it was applied.
  if (task.kind === 'upgrade' && entry.workItems[entry.next]?.phase !== 'settle')
    counters.recordHopDuration(product, 'upgrade', getElapsedSeconds(entry.openedAt ?? startedAt));
}
