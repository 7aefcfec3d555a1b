import {
  getContainers,
  getDisplayName,
  getLocalChanges,
  getGroupKind,
  findImmutableChanges,
  isControllerManager,
  type KubeObject,
  type MergeResult,
  mergeObject,
  parseImage,
  getPodSpec,
  selectAuthoredFields,
  toWritable,
} from '#objects';
import { compareMinors, compareVersions, isVersion } from '#versions';
import type { ObjectChange, ObjectTransition } from '../change-set.js';
import { isDataKind, isWebhookConfiguration } from '../kinds.js';

/** The field managers under which a hop writes. A field that another manager owns was not written by the hop. */
export type HopManagers = readonly string[];

export interface RevertedObject extends Omit<MergeResult, 'conflicts'> {
  /** Fields that the hop changed and someone else changed again. They keep their live values. */
  keptPaths: string[];
}

/** Text that is merged in parts: lines, or comma-separated pairs. */
const COMPOSITE_TEXT = /\n.|=.*,.*=/;
/** Scaling, pausing or suspending a workload does not count as an edit by another client. */
const OPERATIONAL_PATH = /^spec\.(?:replicas|paused|suspend)$/;

function createOtherManagerPredicate(managers: HopManagers): (manager: string) => boolean {
  return (manager) => !managers.includes(manager) && !isControllerManager(manager);
}

/** `live` with the value of `written` in each field that nobody but the hop, admission or a controller has set. */
export function selectLaterFields(live: KubeObject, written: KubeObject, managers: HopManagers): KubeObject {
  return selectAuthoredFields(live, written, createOtherManagerPredicate(managers));
}

/**
 * Reverts in `live` the changes from `before` to `after`. A field that is no longer as in `after` is kept, unless
 * the difference is the hop's own: a value from mutating admission, or one that a chart generates at random.
 */
export function revertFields(
  { before, after }: { before: KubeObject; after?: KubeObject },
  live: KubeObject,
  managers: HopManagers,
): RevertedObject {
  // A volume cannot shrink.
  const foreign = getGroupKind(live) === 'PersistentVolumeClaim' ? ['spec.resources'] : [];
  const base = after ?? withoutWebhookEntries(before);
  const sides = { base, next: before, live };
  const authored = selectLaterFields(live, base, managers);
  const keptPaths = [
    ...mergeObject({ ...sides, live: authored }, { foreign }).conflicts,
    // A removal leaves no manager, and an interrupted rollback owns all of a text that it has partly reverted.
    ...mergeObject(sides, { foreign }).conflicts.filter(
      (conflict) =>
        conflict.live === undefined ||
        (typeof conflict.live === 'string' && COMPOSITE_TEXT.test(conflict.live)),
    ),
  ].map(({ path }) => path);
  const isKept = (path: string): boolean =>
    keptPaths.some((kept) => isWithin(path, kept) || isWithin(kept, path));
  const merged = mergeObject(sides, {
    foreign,
    force: keptPaths.length === 0 && !hasLaterImage(base, authored),
    prefer: (path) => (isKept(path) ? 'local' : 'release'),
  });
  return { ...merged, keptPaths: [...new Set(keptPaths)] };
}

function isWithin(path: string, parent: string): boolean {
  return path === parent || path.startsWith(`${parent}.`) || path.startsWith(`${parent}[`);
}

/** Before it deletes a dropped object, a hop changes only its webhook entries, which it removes. */
function withoutWebhookEntries(dropped: KubeObject): KubeObject {
  return isWebhookConfiguration(dropped) ? { ...dropped, webhooks: [] } : dropped;
}

function getImages(object: KubeObject | undefined): Map<string, string> {
  return new Map(object ? getContainers(object).map(({ name, image = '' }) => [name, image]) : []);
}

function hasLaterImage(written: KubeObject, authored: KubeObject): boolean {
  const images = getImages(written);
  return [...getImages(authored)].some(([name, image]) => (images.get(name) ?? image) !== image);
}

/** Whether the hop prunes or replaces the object. If not, a missing object was deleted by another client. */
export function isDeletedByHop({ before, after }: ObjectTransition): boolean {
  return before !== undefined && (!after || findImmutableChanges(before, after).length > 0);
}

/** The write that reverts the object, or undefined if none is needed. */
export function getRevertEdit(
  transition: ObjectTransition,
  live: KubeObject | undefined,
  managers: HopManagers,
): ObjectChange | undefined {
  const { stage, before, after } = transition;
  if (!before) return undefined;
  if (!live) return isDeletedByHop(transition) ? { stage, after: before } : undefined;
  const current = toWritable(live);
  const { object, changed } = revertFields({ before, after }, live, managers);
  const replace = changed && findImmutableChanges(current, object).length > 0;
  return changed && !(replace && isDataKind(live))
    ? { stage, live, before: current, after: object, replace }
    : undefined;
}

/** Whether someone has edited or re-created an object that the hop added as `added`. */
export function isChangedSinceAdded(added: KubeObject, live: KubeObject, managers: HopManagers): boolean {
  const authors = (live.metadata.managedFields ?? []).flatMap(({ manager, subresource }) =>
    manager && !subresource ? [manager] : [],
  );
  const hasOtherAuthor = authors.some(createOtherManagerPredicate(managers));
  if (hasOtherAuthor && !authors.some((name) => managers.includes(name))) return true;
  // Other tools label and annotate every workload, and one that is kept would keep the new release running.
  const isRelevant = (path: string): boolean =>
    getPodSpec(live) ? path.startsWith('spec.') && !OPERATIONAL_PATH.test(path) : !path.endsWith('.caBundle');
  const changes = getLocalChanges(added, selectLaterFields(live, added, managers));
  return changes.some(({ path, to }) => isRelevant(path) && (hasOtherAuthor || to === undefined));
}

/** The registry does not matter: a mirror serves the same version. */
function getImageVersion(image: string): string {
  const { tag, digest } = parseImage(image);
  return tag ?? digest ?? 'latest';
}

/**
 * Describes each container that the hop upgraded and another client then set to a third version. Reverting the rest
 * of the release would break it. A version no later than the previous minor counts as a manual rollback.
 */
export function describeSupersededImages(
  { before, after }: ObjectTransition,
  live: KubeObject,
  managers: HopManagers,
): string[] {
  if (!before || !after) return [];
  const [previousImages, writtenImages] = [getImages(before), getImages(after)];
  return [...getImages(selectLaterFields(live, after, managers))].flatMap(([name, image]) => {
    const [previousImage, writtenImage] = [previousImages.get(name), writtenImages.get(name)];
    if (!previousImage || !writtenImage) return [];
    const [previous, written, current] = [
      getImageVersion(previousImage),
      getImageVersion(writtenImage),
      getImageVersion(image),
    ];
    if (previous === written || current === previous || current === written) return [];
    const isManualRollback =
      [previous, written, current].every(isVersion) &&
      compareMinors(current, previous) <= 0 &&
      compareVersions(current, written) < 0;
    return isManualRollback
      ? []
      : [`container ${name} of ${getDisplayName(live)} runs ${current}, not ${written} or ${previous}`];
  });
}

/** Names the containers of `reverted` that still have an image that only the new release has. */
export function describeRemainingImages({ before, after }: ObjectTransition, reverted: KubeObject): string[] {
  const getIdentity = (image: string): string =>
    `${parseImage(image).repository.split('/').at(-1)}:${getImageVersion(image)}`;
  const getIdentities = (object?: KubeObject): Set<string> =>
    new Set(getImages(object).values().map(getIdentity));
  const introduced = getIdentities(after).difference(getIdentities(before));
  return [...getImages(reverted)]
    .filter(([, image]) => introduced.has(getIdentity(image)))
    .map(([name]) => `container ${name} of ${getDisplayName(reverted)}`);
}
