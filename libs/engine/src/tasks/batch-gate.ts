import type { BatchGate } from '#drivers';
import { canStartBatch, getWorkKey } from '#scheduler';
import { getWindowDecision } from '../window-admission.js';
import type { ConnectedTaskContext } from './task-context.js';
import { checkProtection } from './protection.js';

/** Applies the Windows, and the rollout's pause and stop, to each batch of a work item, such as a node. */
export function createBatchGate(taskContext: ConnectedTaskContext): BatchGate {
  const { state, planInput, entry, task } = taskContext;
  const { store } = taskContext.workerContext;
  const product = planInput.product.name;
  const workItem = task.kind === 'upgrade' ? entry.workItems[entry.next] : undefined;
  return {
    async canStart() {
      // A rollback is never blocked.
      if (!workItem) return true;
      if (await checkProtection(taskContext)) return false;
      const { admission } = await getWindowDecision(store, product, entry.name, workItem);
      return state.change((scheduler) => canStartBatch(scheduler, entry.name, task.id, admission));
    },
    async recordDuration(durationMs) {
      if (workItem) await store.hops.addDuration(product, getWorkKey(workItem), durationMs);
    },
  };
}
