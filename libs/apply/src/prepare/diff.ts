import type { FieldDiff, ObjectDiff } from '#model';
import { diffObjects, getDisplayName, getLocalChanges, isCrd, getObjectKey, type KubeObject } from '#objects';
import type { UpgradeChangeSet } from '../change-set.js';
import { indexByKey, type ObjectMap } from '../collections.js';
import type { PrepareContext } from './context.js';
import { findSchema } from './merge-object.js';

/** `after` contains the part's objects after the hop, and `retained` the dropped objects that are kept. */
export function buildDiff(
  context: PrepareContext,
  change: UpgradeChangeSet,
  after: ObjectMap,
  retained: KubeObject[],
): ObjectDiff[] {
  const createEntry = (
    object: KubeObject,
    action: ObjectDiff['action'],
    before?: KubeObject,
  ): ObjectDiff => ({
    object: getDisplayName(object),
    action,
    changes: before ? diffFields(context, before, object) : [],
    kept:
      before || action === 'unchanged' || context.renames.has(getObjectKey(object))
        ? listKeptChanges(context, object)
        : [],
  });
  const written = [
    ...change.crds.map(({ live, target }) => createEntry(target, live ? 'update' : 'create', live)),
    ...(context.driverContext.part.removalsOnly ? change.withdrawals : change.edits).map(
      ({ before, after: object, replace }) =>
        createEntry(object, replace ? 'replace' : before ? 'update' : 'create', before),
    ),
  ];
  if (context.driverContext.part.removalsOnly) return written.map((diff) => ({ ...diff, kept: [] }));

  const touched = indexByKey([
    ...change.crds.map(({ target }) => target),
    ...change.edits.map((edit) => edit.after),
  ]);
  const untouched = [...after.values()].filter(
    (object) =>
      context.next.has(getObjectKey(object)) && !touched.has(getObjectKey(object)) && !isCrd(object),
  );
  return [
    ...written,
    ...change.removals.map((object) => createEntry(object, 'remove')),
    ...retained.map((object) => createEntry(object, 'leave')),
    ...untouched.map((object) => createEntry(object, 'unchanged')).filter(({ kept }) => kept.length > 0),
  ];
}

function diffFields(context: PrepareContext, before: KubeObject, after: KubeObject): FieldDiff[] {
  const changes = diffObjects(before, after, findSchema(context, after));
  if (!isCrd(after)) return changes;
  // Description changes are only counted, since they would hide the schema changes.
  const schemaChanges = changes.filter(({ path }) => !/(?<!\.properties)\.description$/.test(path));
  const descriptionCount = changes.length - schemaChanges.length;
  const shortened = schemaChanges.map((change) => ({
    ...change,
    path: change.path.replace('.schema.openAPIV3Schema', '.schema'),
  }));
  return descriptionCount > 0
    ? [...shortened, { path: 'spec.versions', from: `(descriptions: ${descriptionCount})`, to: '(reworded)' }]
    : shortened;
}

function listKeptChanges(context: PrepareContext, after: KubeObject): FieldDiff[] {
  const key = getObjectKey(after);
  const next = context.next.get(key);
  if (!next) return [];
  const managedFields = context.live.get(key)?.metadata.managedFields;
  return getLocalChanges(
    next,
    { ...after, metadata: { ...after.metadata, managedFields } },
    {
      schema: findSchema(context, after),
      foreign: context.state.autoscaled.has(key) ? ['spec.replicas'] : [],
    },
  );
}
