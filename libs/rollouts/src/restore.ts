import { resetAfterRestore, SchedulerState, HEADER_FIELD, type RolloutRecord } from '#scheduler';
import { FIELD_MAPPINGS, OptimisticCache, type ResourceCollections } from '#store';

/** Pauses and resets a backup's unfinished rollouts, and returns their names. */
export async function resetRestoredRollouts({
  rolloutIds,
  versionedHashes,
}: ResourceCollections): Promise<string[]> {
  const unfinished: string[] = [];
  for (const [name, id] of (await rolloutIds.getAll()).values) {
    const header = await versionedHashes.getField<RolloutRecord>(id, HEADER_FIELD);
    if (!header || header.endedAt !== undefined) continue;
    await new OptimisticCache(
      versionedHashes,
      id,
      () => new SchedulerState(),
      FIELD_MAPPINGS.rolloutState,
    ).transact((scheduler) => resetAfterRestore(scheduler, Date.now()));
    unfinished.push(name);
  }
  return unfinished;
}
