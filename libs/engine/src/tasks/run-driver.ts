import type { HopPhase, ExecuteOptions, ExecuteResult } from '#drivers';
import { getHopTimeoutMs } from '#planner';
import type { PartHopContext, ConnectedTaskContext } from './task-context.js';
import { createBatchGate } from './batch-gate.js';

export type FinalExecuteResult = Exclude<ExecuteResult, { state: 'working' }>;

/** Calls `driver.execute` with a change, or a rollback, until it returns a final state. */
export async function executeChange(
  taskContext: ConnectedTaskContext,
  { driverContext, part }: PartHopContext,
  change: unknown,
  phase: HopPhase,
): Promise<FinalExecuteResult> {
  const { workerContext, writer, signal, planInput } = taskContext;
  const prefix = planInput.product.parts.length > 1 ? `${part.name}: ` : '';
  const attempt: ExecuteOptions = {
    writer,
    phase,
    signal,
    batchGate: createBatchGate(taskContext),
    timeout: getHopTimeoutMs(planInput.spec, part),
    report: (activity: string) => taskContext.reportProgress(prefix + activity),
  };
  let cursor: unknown;
  for (;;) {
    signal.throwIfAborted();
    const progress = await workerContext
      .getDriver(part)
      .execute(driverContext, change, { ...attempt, cursor });
    if (progress.state !== 'working') return progress;
    cursor = progress.cursor;
  }
}
