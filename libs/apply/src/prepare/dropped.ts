import { formatList, type Refusal } from '#model';
import {
  type FieldDifference,
  diffObjects,
  getDisplayName,
  getLocalChanges,
  getGroupKind,
  getObjectKey,
  type KubeObject,
  parseImage,
} from '#objects';
import { isVersion, getMinor } from '#versions';
import type { ManifestCheckpoint } from '../change-set.js';
import { indexByKey, type ObjectMap, selectLiveObjects } from '../collections.js';
import { isDataKind, isWebhookConfiguration } from '../kinds.js';
import { listSiblingObjects } from '../read/state.js';
import { createConflictResolver } from './conflicts.js';
import type { PrepareContext } from './context.js';
import { findSchema } from './merge-object.js';
import { findDependencyKeys, getReferencedKeys } from './references.js';

/** Field managers of operators. Their fields are not user settings, and may be deleted with the object. */
const OPERATOR_MANAGER = /(?:controller|operator|injector|enforcer)(?:-manager)?$/;

/** What happens to the live objects that the next release no longer has. */
export interface DroppedObjects {
  removals: KubeObject[];
  left: KubeObject[];
  /** Keys of the objects in `left` that stay because of `prefer: local`. */
  retainedKeys: string[];
  refusals: Refusal[];
  notes: string[];
}

/** `after` contains the live objects with the hop's edits applied. */
export function findDropped(
  context: PrepareContext,
  after: ObjectMap,
  checkpoint?: ManifestCheckpoint,
): DroppedObjects {
  const { base, next, live, state, hop } = context;
  const elsewhere = indexByKey(listSiblingObjects(state, hop.to));
  const dropped = selectLiveObjects(base, live).filter(
    (object) => !next.has(getObjectKey(object)) && !elsewhere.has(getObjectKey(object)),
  );
  const inUse = getReferencedKeys(dropped.length > 0 ? selectLiveObjects(next, after) : []);
  const decisions = dropped
    .filter((object) => !isDataKind(object) && !inUse.has(getObjectKey(object)))
    .map((object) => ({ object, ...decideRemoval(context, object, checkpoint) }));
  const retained = indexByKey(decisions.flatMap(({ object, isRetained }) => (isRetained ? [object] : [])));
  const dependencies = findDependencyKeys([...retained.values()], dropped);

  const getRetentionReason = (object: KubeObject): string | undefined => {
    const key = getObjectKey(object);
    if (isDataKind(object)) return 'it may hold data';
    if (retained.has(key)) return 'it has local changes and `prefer` is local';
    return inUse.has(key) || dependencies.has(key) ? 'a workload still uses it' : undefined;
  };
  const left = dropped.filter(getRetentionReason);
  const removed = decisions.filter(({ object }) => !getRetentionReason(object));
  return {
    removals: removed.map(({ object }) => object),
    left,
    retainedKeys: [...retained.keys()],
    refusals: removed.flatMap(({ object, conflictPaths }) =>
      conflictPaths.length > 0 ? [refuseRemoval(object, conflictPaths, hop.to)] : [],
    ),
    notes: left.map(
      (object) =>
        `${getDisplayName(object)} is no longer in ${hop.to}. It stays, as ${getRetentionReason(object)}.`,
    ),
  };
}

/** A dropped object stays if `resolve` prefers any of its local changes, and is deleted if it prefers none. */
export function decideRemoval(
  context: PrepareContext,
  live: KubeObject,
  checkpoint?: ManifestCheckpoint,
): { isRetained: boolean; conflictPaths: string[] } {
  // A hop that was opened before `renamedKeys` existed cannot tell which changes it has carried over.
  const prefer = createConflictResolver(context.driverContext, live);
  const changes = checkpoint && !checkpoint.renamedKeys ? [] : findLostChanges(context, live, checkpoint);
  const preferences = changes.map(({ path, to }) => prefer(path, { live: to }));
  return {
    isRetained: preferences.includes('local'),
    conflictPaths: changes.filter((_, index) => !preferences[index]).map(({ path }) => path),
  };
}

/** The local changes of a dropped object, except those that its successor inherits. */
function findLostChanges(
  context: PrepareContext,
  live: KubeObject,
  checkpoint?: ManifestCheckpoint,
): FieldDifference[] {
  const key = getObjectKey(live);
  const [successorKey = '', rename] =
    [...context.renames].find(([, { from }]) => getObjectKey(from) === key) ?? [];
  const wasCarriedOver = checkpoint?.renamedKeys?.includes(key);
  // Once Helm has written a successor, the base has it too, and the rename is no longer detected.
  if (!rename) return wasCarriedOver ? [] : findLocalChanges(context, live);

  const changes = findLocalChanges(context, live);
  const successor = wasCarriedOver ? undefined : context.live.get(successorKey);
  // A successor that exists already is merged with its own live state, and inherits nothing.
  const differences = successor && diffObjects(rename.convert(live), successor);
  return changes.filter(
    ({ path }) =>
      !rename.isCarriedOver(path) ||
      differences?.some((difference) => stripContainerName(difference.path) === stripContainerName(path)),
  );
}

function stripContainerName(path: string): string {
  return path.replace(/(?<=\.containers\[)[^\]]+/, '');
}

function findLocalChanges(context: PrepareContext, live: KubeObject): FieldDifference[] {
  const key = getObjectKey(live);
  const base = context.base.get(key);
  // A Lease's holder rewrites it all the time.
  if (!base || getGroupKind(live) === 'Lease.coordination.k8s.io') return [];
  const options = {
    schema: findSchema(context, live),
    ignoresMirrors: true,
    foreign: context.state.autoscaled.has(key) ? ['spec.replicas'] : [],
  };
  const listChanges = (release: KubeObject): FieldDifference[] =>
    getLocalChanges(release, withoutOperatorOwnership(live), options).filter(
      (change) => !isExpected(context, live, change),
    );
  // The Product's patches may be newer than the installation.
  const unpatched = context.bound.unpatched(base);
  const unpatchedPaths = unpatched && listChanges(unpatched).map(({ path }) => path);
  const isUnpatchedChange = ({ path }: FieldDifference): boolean =>
    unpatchedPaths?.some((other) => other.startsWith(path) || path.startsWith(other)) ?? true;
  return listChanges(base).filter(isUnpatchedChange);
}

/** `live` with operators as the owners of no field, so that their fields are not local changes. */
function withoutOperatorOwnership(live: KubeObject): KubeObject {
  const managedFields = live.metadata.managedFields?.map((entry) =>
    OPERATOR_MANAGER.test(entry.manager ?? '') ? { ...entry, fieldsV1: {} } : entry,
  );
  return { ...live, metadata: { ...live.metadata, managedFields } };
}

/** True for a mirrored image, another patch release of the installed minor, or a withdrawn webhook entry. */
function isExpected({ hop }: PrepareContext, live: KubeObject, { path, from, to }: FieldDifference): boolean {
  if (to === undefined) return isWebhookConfiguration(live) && /^webhooks(?:\[[^\]]*\])?$/.test(path);
  if (from === undefined) return false;
  const minor = hop.from && isVersion(hop.from) ? getMinor(hop.from) : undefined;
  const normalizeValue = (value: string): string => {
    const text = path.endsWith('].image') ? (parseImage(value).tag ?? '').replace(/^v/, '') : value;
    return minor ? text.replace(new RegExp(`(?<![\\d.])${RegExp.escape(minor)}\\.\\d+`, 'g'), minor) : text;
  };
  // Long values are truncated, so two equal ones are still a difference.
  return from !== to && normalizeValue(from) === normalizeValue(to);
}

/** Names paths only, because viewers may not see live values. */
function refuseRemoval(object: KubeObject, paths: string[], version: string): Refusal {
  const name = getDisplayName(object);
  return {
    code: 'conflict',
    message: `${name}: ${version} drops it, and deleting it would lose its local changes (${formatList(paths)}). To delete it, add to \`resolve\`: {object: ${JSON.stringify(name)}, path: "*", prefer: release}. To keep it, add the same with prefer: local.`,
  };
}
