import { formatList } from '#model';
import { getDisplayName, isWorkload, getObjectKey, type KubeObject } from '#objects';
import type { ExecuteResult } from '../types.js';
import { type ObjectChange, type ApplyStage, STAGES, type ChangeSet } from '../change-set.js';
import { indexByKey, mapConcurrently } from '../collections.js';
import { waitUntilHealthy } from '../health/index.js';
import { isDeployment, isJob } from '../kinds.js';
import type { ApplyContext } from './context.js';
import { EarlyExit } from './early-exit.js';
import { waitForCaInjection } from './ca-injection.js';
import { pruneOrphans } from './prune.js';
import { writeObject } from './write.js';

export type HealthyResult = Extract<ExecuteResult, { state: 'healthy' }>;

/** Stages whose objects must be healthy before the next starts. The last waits for all remaining objects. */
const HEALTH_WAIT_STAGES: ApplyStage[] = ['servers', 'registrations', 'workloads'];

/** Throws `EarlyExit` unless `objects` become healthy. */
export async function requireHealthy(
  io: ApplyContext,
  objects: KubeObject[],
  tolerated: string[] = [],
): Promise<HealthyResult> {
  if (objects.length === 0) return { state: 'healthy' };
  const outcome = await waitUntilHealthy(io.reader, objects, { ...io, tolerate: new Set(tolerated) });
  if (outcome.state !== 'healthy') throw new EarlyExit(outcome);
  return outcome;
}

/** Writes the edits stage by stage, and waits until they and `watched` are healthy. Ignores `removals`. */
export async function applyStages(
  io: ApplyContext,
  changeSet: ChangeSet,
  writeEdit = writeObject,
): Promise<HealthyResult> {
  const withdrawn = indexByKey(await writeEdits(io, changeSet.withdrawals, writeEdit));
  const rebaseEdit = (edit: ObjectChange): ObjectChange => {
    const live = withdrawn.get(getObjectKey(edit.after));
    return live
      ? {
          ...edit,
          live,
          before: changeSet.withdrawals.find(({ after }) => getObjectKey(after) === getObjectKey(live))
            ?.after,
        }
      : edit;
  };
  const workloadStates = new Set<HealthyResult['workloads']>();
  let pending: KubeObject[] = [];
  let registered: KubeObject[] = [];

  for (const stage of STAGES) {
    const edits = changeSet.edits.filter((edit) => edit.stage === stage).map(rebaseEdit);
    const written = await writeEdits(io, edits, writeEdit);
    const keys = new Set(written.map(getObjectKey));
    const unwritten = changeSet.watched.filter(
      (entry) => entry.stage === stage && !keys.has(getObjectKey(entry.object)),
    );
    const stageObjects = [
      ...written,
      ...(await readWatched(
        io,
        unwritten.map(({ object }) => object),
      )),
    ];
    pending.push(...stageObjects);
    if (!HEALTH_WAIT_STAGES.includes(stage)) continue;

    // A DaemonSet's or a StatefulSet's old pods hold the ports, names and volumes that the new ones need.
    const blocking = changeSet.superseded.filter(
      (old) =>
        !isDeployment(old) && stageObjects.some((object) => getObjectKey(object) === getObjectKey(old)),
    );
    await mapConcurrently(blocking, (old) => pruneOrphans(io, old));
    const hasMore = changeSet.edits.some((edit) => STAGES.indexOf(edit.stage) > STAGES.indexOf(stage));
    if (stage === 'registrations') registered = written;
    if (stage !== 'workloads' && !hasMore) continue;
    // A Job in this stage may depend on an object that a later stage writes.
    const awaited = new Set(
      stage === 'workloads' ? pending : stageObjects.filter((object) => !isJob(object)),
    );
    workloadStates.add((await requireHealthy(io, [...awaited], changeSet.tolerated)).workloads);
    await waitForCaInjection(io, registered.splice(0));
    pending = pending.filter((object) => !awaited.has(object));
  }
  await mapConcurrently(changeSet.superseded.filter(isDeployment), (old) => pruneOrphans(io, old));

  const workloads = (['running', 'idle'] as const).find((state) => workloadStates.has(state));
  return { state: 'healthy', ...(workloads && { workloads }) };
}

async function writeEdits(
  io: ApplyContext,
  edits: ObjectChange[],
  writeEdit: typeof writeObject,
): Promise<KubeObject[]> {
  if (edits.length > 0) io.report(`Writing ${formatList(edits.map(({ after }) => getDisplayName(after)))}`);
  return mapConcurrently(edits, (edit) => writeEdit(io, edit));
}

async function readWatched({ reader, signal }: ApplyContext, objects: KubeObject[]): Promise<KubeObject[]> {
  const found = await mapConcurrently(objects, async (identity) => {
    const object = identity.metadata.uid ? identity : await reader.get(identity, { signal });
    if (object || !isWorkload(identity)) return object ?? [];
    throw new EarlyExit({ state: 'failed', reason: `${getDisplayName(identity)} no longer exists.` });
  });
  return found.flat();
}
