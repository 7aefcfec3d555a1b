import { needsContent, type Part } from '#model';
import type { PartState } from '#planner';
import type { WorkItem } from '#scheduler';
import type { PartWork, PartHopContext, HopCheckpoint, ConnectedTaskContext } from './task-context.js';

/** Stores each part's rollback data, then marks the hop as open on the cluster. Both precede the hop's first write. */
export async function recordHopStart(
  taskContext: ConnectedTaskContext,
  workItem: WorkItem,
  partWorks: PartWork[],
): Promise<void> {
  const { workerContext, lease, record, writer } = taskContext;
  for (const work of partWorks) {
    // Keep the first rollback data: a later attempt would compute it from a partially applied hop.
    if (work.stored || !work.prepared) continue;
    const { rollback, checkpoint, needsFinalize, workloads } = work.prepared;
    const previousPartState = await record.getPartState(work.part.name);
    const writerBefore =
      (await workerContext.store.hops.getLastWriter(work.id.product, work.id.cluster)) ?? null;
    work.stored = await inheritOpenHop(taskContext, work, {
      rollback,
      checkpoint,
      needsFinalize,
      workloads,
      previousPartState,
      writerBefore,
    });
    await workerContext.store.hops.put(work.id, work.stored, lease);
  }
  const opened = partWorks.map(
    ({ part, step, stored }) =>
      [part.name, { ...stored?.previousPartState, open: { from: step.from, to: workItem.to } }] as const,
  );
  await workerContext.store.redisHealth.waitForReplication();
  await record.write(writer, new Map(opened));
}

/**
 * If an earlier rollout left a hop open, as `onFailure: halt` does, `hop` starts from a release that was never
 * healthy. Its rollback is then combined with the earlier one, so that it restores the last healthy release.
 */
async function inheritOpenHop(
  { workerContext, entry }: ConnectedTaskContext,
  { id, part, step }: PartHopContext,
  hop: HopCheckpoint,
): Promise<HopCheckpoint> {
  const open = hop.previousPartState?.open;
  // The record is out of date if someone has installed a third version since.
  if (!open || (step.from !== open.from && step.from !== open.to)) return hop;
  // In a federation, rolling back further than the scheduler expects could violate the skew limit.
  if (open.to !== id.to && entry.federation !== undefined) return hop;
  let writer = hop.writerBefore;
  // This rollout may have written the cluster's earlier parts since.
  if (writer?.rollout === id.rollout) writer = await findEarlierWriter(workerContext, entry, id);
  const earlier =
    writer &&
    (await workerContext.store.hops.get<HopCheckpoint>({ ...id, rollout: writer.rollout, to: open.to }));
  const rollback =
    earlier && workerContext.getDriver(part).combineRollbacks?.(earlier.rollback, hop.rollback);
  return rollback ? { ...hop, rollback, previousPartState: earlier.previousPartState } : hop;
}

/** The writer that preceded this rollout's first hop on the cluster. */
async function findEarlierWriter(
  { store }: ConnectedTaskContext['workerContext'],
  { workItems: [first] }: ConnectedTaskContext['entry'],
  id: PartHopContext['id'],
): Promise<HopCheckpoint['writerBefore']> {
  const part = first?.steps[0]?.part;
  return part
    ? (await store.hops.get<HopCheckpoint>({ ...id, part, to: first.to }))?.writerBefore
    : undefined;
}

/** Closes the hop. The digest lets the next one merge from this content, even if `version` is republished. */
export async function recordInstalled(
  taskContext: ConnectedTaskContext,
  version: string,
  parts: Part[],
): Promise<void> {
  const records = parts.map(async (part) => {
    const digest = needsContent(part)
      ? await taskContext.workerContext.releases.digest(part, version)
      : undefined;
    return [part.name, { version, digest }] as const;
  });
  await writeRecords(taskContext, new Map(await Promise.all(records)));
}

/** Restores what was recorded before the hop. An earlier rollout may then roll back its own hop in turn. */
export async function recordRollback(
  taskContext: ConnectedTaskContext,
  { id, part }: PartHopContext,
  stored: HopCheckpoint,
): Promise<void> {
  const { hops } = taskContext.workerContext.store;
  await writeRecords(taskContext, new Map([[part.name, stored.previousPartState]]));
  await (stored.writerBefore === undefined
    ? hops.put(id, null, taskContext.lease)
    : hops.revert(id, stored.writerBefore ?? undefined, taskContext.lease));
}

async function writeRecords(
  { workerContext, planInput, entry, record, writer }: ConnectedTaskContext,
  records: Map<string, PartState | undefined>,
): Promise<void> {
  const { releases } = workerContext.store;
  await Promise.all([
    record.write(writer, records),
    ...[...records].map(
      ([part, written]) =>
        written?.digest && releases.markInstalled(planInput.product.name, entry.name, part, written.digest),
    ),
  ]);
}
