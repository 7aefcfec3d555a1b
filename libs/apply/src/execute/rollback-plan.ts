import { formatList } from '#model';
import { getDisplayName, isWorkload, getObjectKey, type KubeObject } from '#objects';
import type { ObjectChange, ObjectTransition } from '../change-set.js';
import { isDataKind, isApiService, isJob, isWebhookConfiguration } from '../kinds.js';
import { getReferencedKeys } from '../prepare/references.js';
import {
  describeRemainingImages,
  describeSupersededImages,
  getRevertEdit,
  type HopManagers,
  isChangedSinceAdded,
  isDeletedByHop,
  revertFields,
} from './later-changes.js';

/** A transition of the hop, and its live object. */
export interface ObjectState {
  transition: ObjectTransition;
  live?: KubeObject;
}

export interface RollbackPlan {
  edits: ObjectChange[];
  /** Live objects that the hop added. */
  removals: KubeObject[];
  /** Objects that the hop deleted and that are still terminating. They are restored once they are gone. */
  terminating: Required<ObjectState>[];
  /** Keys of the objects that someone else deleted. They stay deleted. */
  deletedKeys: Set<string>;
  /** Containers in which a later change keeps an image of the new release. */
  remainingImages: string[];
  /** One note for each change made after the hop. Notes contain no field values. */
  notes: string[];
}

/** Plans the writes that revert each object without overwriting changes made after the hop. */
export function planRollback(states: ObjectState[], managers: HopManagers): RollbackPlan {
  const plan: RollbackPlan = {
    edits: [],
    removals: [],
    terminating: [],
    deletedKeys: new Set(),
    remainingImages: [],
    notes: [],
  };
  const remaining: KubeObject[] = [];
  for (const state of states) {
    const { transition, live } = state;
    const { before, after } = transition;
    if (!before) continue;
    if (isDeletedByOthers(state)) {
      plan.deletedKeys.add(getObjectKey(before));
      plan.notes.push(`${getDisplayName(before)} was deleted after the upgrade, and was not restored.`);
    } else if (live?.metadata.deletionTimestamp) {
      plan.terminating.push({ transition, live });
    } else {
      const edit = getRevertEdit(transition, live, managers);
      if (edit) plan.edits.push(edit);
      remaining.push(edit?.after ?? live ?? before);
      if (!live) continue;
      const { object, keptPaths } = revertFields({ before, after }, live, managers);
      plan.remainingImages.push(...describeRemainingImages(transition, object));
      if (keptPaths.length > 0)
        plan.notes.push(`${getDisplayName(live)} keeps later changes to ${formatList(keptPaths)}.`);
    }
  }
  planRemovals(plan, states, getReferencedKeys(remaining), managers);
  return plan;
}

function isDeletedByOthers({ transition, live }: ObjectState): boolean {
  return (!live || Boolean(live.metadata.deletionTimestamp)) && !isDeletedByHop(transition);
}

function planRemovals(
  plan: RollbackPlan,
  states: ObjectState[],
  usedKeys: ReadonlySet<string>,
  managers: HopManagers,
): void {
  const added = states.flatMap(({ transition, live }) => {
    const { before, after } = transition;
    if (before || !after || !live || isDataKind(live)) return [];
    const isChanged = !live.metadata.deletionTimestamp && isChangedSinceAdded(after, live, managers);
    return [{ transition, live, isChanged }];
  });
  const usedByKept = getReferencedKeys(added.filter(({ isChanged }) => isChanged).map(({ live }) => live));
  for (const { transition, live, isChanged } of added) {
    const name = getDisplayName(live);
    // Without the new release's server, a registration would fail the requests that it matches.
    if (isChanged && (isWebhookConfiguration(live) || isApiService(live))) {
      plan.removals.push(live);
      plan.notes.push(
        `${name} was changed after the upgrade, and was deleted with the release that serves it.`,
      );
    } else if (isChanged) {
      plan.notes.push(`${name} was changed after the upgrade added it, and was not deleted.`);
      if (!isJob(live)) plan.remainingImages.push(...describeRemainingImages(transition, live));
    } else if (usedKeys.has(getObjectKey(live)) || usedByKept.has(getObjectKey(live))) {
      plan.notes.push(`${name} was not deleted, as a workload still uses it.`);
    } else plan.removals.push(live);
  }
}

/** Returns a failure reason if later changes have replaced or uninstalled the hop's release. */
export function getRollbackBlocker(states: ObjectState[], managers: HopManagers): string | undefined {
  const superseded = states.flatMap(({ transition, live }) =>
    live ? describeSupersededImages(transition, live, managers) : [],
  );
  if (superseded.length > 0)
    return `Someone changed the version after the upgrade: ${superseded.join('; ')}. Nothing was reverted. To roll back, set each image to one of those two versions first.`;
  const workloads = states.filter(
    ({ transition: { before, after } }) => before && after && isWorkload(after),
  );
  if (workloads.length === 0 || !workloads.every(isDeletedByOthers)) return undefined;
  const names = workloads.flatMap(({ transition: { before } }) => (before ? [getDisplayName(before)] : []));
  return `Someone deleted ${formatList(names)} after the upgrade. Nothing was reverted. Install the product again, then repeat the rollback.`;
}
