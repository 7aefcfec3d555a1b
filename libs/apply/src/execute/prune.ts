import { hasStatus, isExtensionFailure, retryOnConflict } from '#kube';
import { formatDuration } from '#model';
import { getDisplayName, isWorkload, type KubeObject, getValueAt } from '#objects';
import { mapConcurrently } from '../collections.js';
import { DATA_KINDS, isDeployment } from '../kinds.js';
import { formatLabelSelector, createLabelMatcher } from '../selectors.js';
import { EarlyExit } from './early-exit.js';
import type { ApplyContext } from './context.js';

/** A generated name starts with at least this many characters of its owner's name. */
const GENERATED_PREFIX_LENGTH = 50;

/** Deletes `objects`. Direct and indirect dependents of a kind in `DATA_KINDS` are preserved. */
export async function deleteObjects(io: ApplyContext, objects: KubeObject[]): Promise<void> {
  if (objects.length === 0) return;
  const ownsData = await findDataOwners(io, objects);
  await mapConcurrently(objects, async (object) => {
    const orphan = ownsData(object);
    await deleteObject(io, object, orphan);
    if (!orphan || !isWorkload(object)) return;
    await waitForDeletion(io, object);
    await pruneOrphans(io, object);
  });
}

export function hasFinalizers({ metadata }: KubeObject): boolean {
  return Boolean(metadata.finalizers?.length);
}

/** Deletes the objects, and waits until their controllers have finalized them. */
export async function deleteAndFinalize(io: ApplyContext, objects: KubeObject[]): Promise<void> {
  await deleteObjects(io, objects);
  await mapConcurrently(objects, (object) => waitForDeletion(io, object));
}

/** Deletes `object` and waits until it is gone, so that a replacement can use its name. */
export async function deleteAndWait(io: ApplyContext, object: KubeObject, orphan: boolean): Promise<void> {
  // The replacement is merged from `object`, so a conflict is not retried here.
  const keepsDependents = orphan || (await findDataOwners(io, [object]))(object);
  await io.writer.delete(object, {
    propagation: keepsDependents ? 'Orphan' : 'Background',
    signal: io.signal,
  });
  await waitForDeletion(io, object);
}

export async function waitForDeletion(
  { reader, timeout, signal }: ApplyContext,
  object: KubeObject,
): Promise<void> {
  if (await reader.waitForDeletion(object, { timeout, signal })) return;
  const reason = `${getDisplayName(object)} was deleted, and still exists after ${formatDuration(timeout)}. Check its finalizers.`;
  throw new EarlyExit({ state: 'failed', reason });
}

/** Deletes the orphaned ReplicaSets or pods of a deleted workload, except those that its replacement adopts. */
export async function pruneOrphans(io: ApplyContext, workload: KubeObject): Promise<void> {
  const { reader, signal } = io;
  const { name, namespace } = workload.metadata;
  const labelSelector = formatLabelSelector(getValueAt(workload, 'spec', 'selector'));
  if (!labelSelector) return;
  const type = isDeployment(workload)
    ? { apiVersion: 'apps/v1', kind: 'ReplicaSet' }
    : { apiVersion: 'v1', kind: 'Pod' };
  const [children, successor] = await Promise.all([
    reader.listAll({ ...type, namespace, labelSelector, metadataOnly: true }, { signal }),
    reader.get(workload, { signal }),
  ]);
  const adopts = createLabelMatcher(getValueAt(successor, 'spec', 'selector'));
  const isOrphan = ({ metadata }: KubeObject): boolean =>
    metadata.name.startsWith(name.slice(0, GENERATED_PREFIX_LENGTH)) &&
    !metadata.ownerReferences?.some(({ controller }) => controller) &&
    !adopts(metadata.labels);
  await deleteObjects(io, children.filter(isOrphan));
}

async function deleteObject(
  { reader, writer, signal }: ApplyContext,
  object: KubeObject,
  orphan: boolean,
): Promise<void> {
  const deleteLatest = async (attemptNumber: number): Promise<void> => {
    const current = attemptNumber === 1 ? object : await reader.get(object, { metadataOnly: true, signal });
    if (current && current.metadata.uid === object.metadata.uid)
      await writer.delete(current, { propagation: orphan ? 'Orphan' : 'Background', signal });
  };
  await retryOnConflict(deleteLatest, { maxAttempts: Infinity });
}

/** Returns a predicate for whether deleting an object would cascade to a kind in `DATA_KINDS`. */
async function findDataOwners(
  io: ApplyContext,
  objects: KubeObject[],
): Promise<(object: KubeObject) => boolean> {
  const { reader, signal } = io;
  const owners = new Set<string>();
  const collectOwners = async ({ metadata }: KubeObject): Promise<void> => {
    for (const { apiVersion, kind, name, uid } of metadata.ownerReferences ?? []) {
      if (owners.has(uid)) continue;
      owners.add(uid);
      const identity = { apiVersion, kind, metadata: { name, namespace: metadata.namespace } };
      if (!metadata.namespace && (await reader.resource(identity))?.namespaced) continue;
      const owner = await reader.get(identity, { metadataOnly: true, signal });
      if (owner) await collectOwners(owner);
    }
  };
  // A namespaced object can own only objects in its namespace.
  const namespaces = new Set(objects.map(({ metadata }) => metadata.namespace));
  const queries = namespaces.has(undefined)
    ? DATA_KINDS
    : [...namespaces].flatMap((namespace) =>
        DATA_KINDS.filter((kind) => kind.namespaced).map((kind) => ({ ...kind, namespace })),
      );
  const isKnown = await mapConcurrently(queries, async (query) => {
    for await (const dataObject of reader.list({ ...query, metadataOnly: true }, { signal }))
      await collectOwners(dataObject);
  }).catch((error: unknown) => {
    if (!hasStatus(error, 403) && !isExtensionFailure(error)) throw error;
  });
  // If a list failed, assume that every object owns data.
  return ({ metadata }) => !isKnown || owners.has(metadata.uid ?? '');
}
