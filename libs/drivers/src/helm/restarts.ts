import {
  type ApplyContext,
  mapConcurrently,
  type ObjectChange,
  type UpgradeChangeSet,
  withRevision,
} from '#apply';
import { toWritable } from '#objects';

/** Helm does not restart workloads, so these edits are applied after it has run, to the live objects. */
export async function readRestartEdits(
  { reader, signal }: ApplyContext,
  { restarts = [] }: UpgradeChangeSet,
): Promise<ObjectChange[]> {
  const edits = await mapConcurrently(restarts, async ({ workload, revision }): Promise<ObjectChange[]> => {
    const live = await reader.get(workload, { signal });
    return live
      ? [{ stage: 'workloads', live, before: toWritable(live), after: withRevision(live, revision) }]
      : [];
  });
  return edits.flat();
}
