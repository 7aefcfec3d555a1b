import { RefusalError } from '#model';
import { isAccepted } from '#objects';
import { refuseRollback } from '#planner';
import { findRollbackWorkItem, type WorkItem, type TaskResult } from '#scheduler';
import { compareVersions, isAtVersion, isVersion } from '#versions';
import { verifyClusterIdentity } from '../observe/observe-parts.js';
import { readDependencies } from '../plan/hop-validation.js';
import { executeChange } from './run-driver.js';
import {
  createPartHopContexts,
  type PartHopContext,
  type HopCheckpoint,
  type ConnectedTaskContext,
} from './task-context.js';
import { emitEvents } from './kubernetes-events.js';
import { recordRollback } from './hop-records.js';
import { joinNotes, toTaskResult } from './upgrade.js';
import { loadCurrentProduct } from './protection.js';
import { findSupersedingVersion } from './preconditions.js';

/** Rolls back one work item, last part first. A part with no checkpoint was never written, or is already rolled back. */
export async function rollBackWorkItem(taskContext: ConnectedTaskContext): Promise<TaskResult> {
  const { workerContext, entry } = taskContext;
  const workItem = findRollbackWorkItem(entry);
  if (!workItem) throw new Error(`${entry.name} has no work item to roll back.`);
  await verifyClusterIdentity(workerContext, taskContext.connected);

  const hops = await Promise.all(
    createPartHopContexts(taskContext, workItem).map(async (partHop) => {
      const stored = await workerContext.store.hops.get<HopCheckpoint>(partHop.id);
      return stored
        ? [
            {
              partHop,
              stored,
              objection: await checkRollback(taskContext, partHop, stored, workItem),
            },
          ]
        : [];
    }),
  );
  // No part is rolled back unless all can be.
  const blockingResult = hops.flat().find((hop) => hop.objection)?.objection;
  if (blockingResult) return blockingResult;

  const notes: (string | undefined)[] = [];
  for (const { partHop, stored } of hops.flat().reverse()) {
    const result = toTaskResult(await executeChange(taskContext, partHop, stored.rollback, 'both'));
    const reason = result.kind === 'healthy' ? 'RolledBack' : 'RollbackFailed';
    await emitEvents(taskContext, partHop, { reason, to: workItem.to, workloads: stored.workloads });
    if (result.kind !== 'healthy') return result;
    notes.push(result.note);
    await recordRollback(taskContext, partHop, stored);
  }
  return { kind: 'healthy', note: joinNotes(notes) };
}

async function checkRollback(
  taskContext: ConnectedTaskContext,
  partHop: PartHopContext,
  stored: HopCheckpoint,
  workItem: WorkItem,
): Promise<TaskResult | undefined> {
  const { workerContext, connected, planInput, record } = taskContext;
  const later =
    (await findSupersedingVersion(taskContext, partHop, stored)) ??
    (await findLaterVersion(taskContext, partHop, stored));
  if (later) return { kind: 'failed', reason: `Rollback skipped: the cluster is already at ${later}` };

  // A hop that is still open satisfies no requirement, so nothing can have come to depend on it.
  const { part, step, driverContext } = partHop;
  if ((await record.getPartState(part.name))?.open) return undefined;
  const { others, dependencies } = await readDependencies(workerContext, connected, planInput.product, [
    part,
  ]);
  const current = (await loadCurrentProduct(workerContext, planInput)).parts.find(
    ({ name }) => name === part.name,
  );
  const refusal = refuseRollback(
    planInput.product,
    { from: workItem.to, to: step.from },
    others,
    dependencies,
  ).find((item) => !isAccepted(item, { ...driverContext, part: current ?? part }));
  return refusal && { kind: 'refused', refusal };
}

/** A version that someone installed after the hop. The driver handles later edits to single objects. */
async function findLaterVersion(
  { workerContext, planInput }: ConnectedTaskContext,
  { part, driverContext, step, id }: PartHopContext,
  { previousPartState }: HopCheckpoint,
): Promise<string | undefined> {
  try {
    const reported = (await workerContext.getDriver(part).observe(driverContext, id.to)).versions.filter(
      isVersion,
    );
    const expected = [id.to, step.from, previousPartState?.version].filter(
      (version) => typeof version === 'string',
    );
    const unexpected = reported.filter((version) => !expected.some((item) => isAtVersion(version, item)));
    // Objects may have been between `id.to` and the target before the hop.
    const isReplaced = unexpected.length === reported.length;
    return unexpected.findLast((version) => isReplaced || compareVersions(version, planInput.target) > 0);
  } catch (error) {
    // The rollback data is stored, so an unreadable release does not block the rollback.
    if (error instanceof RefusalError) return undefined;
    throw error;
  }
}
