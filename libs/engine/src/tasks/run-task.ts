import { getErrorMessage } from '#model';
import type { TaskResult } from '#scheduler';
import { toOutageError, LeaseLostError } from '#store';
import { StateConfigMap } from '../cluster/state-config-map.js';
import { classifyError, toRolloutError } from '../cluster/classify-error.js';
import type { TaskContext } from './task-context.js';
import { runInterruptibly } from './interruption.js';
import { runUpgrade } from './upgrade.js';
import { refreshObservation } from './record-observation.js';
import { isStartOfHop } from './protection-rules.js';
import { checkProtection } from './protection.js';
import { probeSoak } from './soak.js';
import { replanCluster } from './replan.js';
import { rollBackWorkItem } from './rollback.js';

const TASK_HANDLERS = { upgrade: runUpgrade, rollback: rollBackWorkItem, soak: probeSoak };

/** Runs a task. Throws if the lease is lost, the worker stops or the store is unavailable; the task then stays due. */
export async function runTask(taskContext: TaskContext): Promise<TaskResult | undefined> {
  const { kind } = taskContext.task;
  const running = kind === 'upgrade' ? runInterruptibly(taskContext, attemptTask) : attemptTask(taskContext);
  const result = await running.catch((error: unknown) => toErrorResult(taskContext, error));
  const isUnsuccessful = result?.kind === 'failed' || result?.kind === 'unverified';
  if (!result || !(kind === 'rollback' ? result.kind !== 'unreachable' : isUnsuccessful)) return result;
  try {
    return { ...result, observedVersion: await refreshObservation(taskContext) };
  } catch (error) {
    taskContext.workerContext.log.warn({ err: error, ...getLogFields(taskContext) }, 'Observing failed');
    return result;
  }
}

async function attemptTask(taskContext: TaskContext): Promise<TaskResult | undefined> {
  const { workerContext, entry, task, planInput, lease, signal } = taskContext;
  const [blockingResult, view] = await Promise.all([
    isStartOfHop(entry) && checkProtection(taskContext),
    workerContext.store.clusters.get(entry.name),
  ]);
  if (blockingResult) return blockingResult;
  if (task.kind === 'replan') return replanCluster(taskContext);
  if (!view) return { kind: 'skipped', reason: 'It is no longer registered' };
  // An open hop is always finished or rolled back. On an unmanaged cluster, a successful hop is not rolled back.
  const isFinishedHop = task.kind === 'rollback' && entry.openedAt === undefined && !entry.failure;
  if (view.spec.managementState === 'Unmanaged' && isFinishedHop)
    return { kind: 'skipped', reason: 'It is unmanaged' };

  const handler = TASK_HANDLERS[task.kind];
  return workerContext.connections.use(view, (connected) => {
    const writer = connected.connection.writer(() => {
      lease.guard();
      signal.throwIfAborted();
    });
    return handler({
      ...taskContext,
      connected,
      writer,
      record: new StateConfigMap(connected.connection.reader, planInput.product.name),
    });
  });
}

function getLogFields({ state, entry }: TaskContext): { rollout: string; cluster: string } {
  return { rollout: state.storedRollout.resource.metadata.name, cluster: entry.name };
}

function toErrorResult(taskContext: TaskContext, error: unknown): TaskResult {
  const { signal, workerContext } = taskContext;
  signal.throwIfAborted();
  if (error instanceof LeaseLostError || toOutageError(error)) throw error;
  try {
    return toRolloutError(classifyError(error));
  } catch {
    workerContext.log.error({ err: error, ...getLogFields(taskContext) }, 'A task failed');
    return { kind: 'failed', reason: `fleetstep itself failed: ${getErrorMessage(error)}` };
  }
}
