import type { HopFailure } from '#drivers';
import { getDisplayName } from '#objects';
import type { TaskResult } from '#scheduler';
import { verifyClusterIdentity } from '../observe/observe-parts.js';
import { findCheckFailure, selectChecks } from '../plan/hop-validation.js';
import {
  createPartHopContexts,
  type PartHopContext,
  type HopCheckpoint,
  type ConnectedTaskContext,
} from './task-context.js';

/** Probes a soaking cluster once. The scheduler sets the time of the next probe, so a soak occupies no worker. */
export async function probeSoak(taskContext: ConnectedTaskContext): Promise<TaskResult> {
  const { workerContext, entry, task, signal } = taskContext;
  const workItem = entry.workItems[entry.next - 1];
  if (!workItem) throw new Error(`${entry.name} has a soak task but no completed work item.`);
  const startedAt = performance.now();
  await verifyClusterIdentity(workerContext, taskContext.connected);

  for (const partHop of createPartHopContexts(taskContext, workItem)) {
    const { driverContext, part } = partHop;
    const failures = await Promise.all([
      workerContext.getDriver(part).probe(driverContext, workItem.to, Math.min(task.since, Date.now())),
      findDeletedWorkload(taskContext, partHop),
    ]);
    const failure = failures.find(Boolean);
    if (failure) return { kind: 'failed', ...failure };
    const reason = await findCheckFailure(driverContext, workItem.to, signal, selectChecks(part, 'after'));
    if (reason) return { kind: 'failed', reason };
  }
  return { kind: 'healthy', probeMs: Math.round(performance.now() - startedAt) };
}

/** A driver cannot distinguish one deleted workload of several from one that the cluster omits. */
async function findDeletedWorkload(
  { workerContext, signal }: ConnectedTaskContext,
  { id, driverContext }: PartHopContext,
): Promise<HopFailure | undefined> {
  const { workloads = [] } = (await workerContext.store.hops.get<HopCheckpoint>(id)) ?? {};
  const live = await Promise.all(
    workloads.map((workload) => driverContext.reader.get(workload, { metadataOnly: true, signal })),
  );
  const deleted = workloads.find((_, index) => !live[index]);
  return deleted && { reason: `${getDisplayName(deleted)} has been deleted.` };
}
