import { getGroupKind, isCrd, getObjectKey, type KubeObject, getValueAt } from '#objects';
import type { ObjectMap } from '../collections.js';
import { isBinding, isCertificate, isJob, getDefinedKind, buildNamespace, getTypeKey } from '../kinds.js';
import { getScaleTargetKeys } from '../read/state.js';
import { OBJECT_PATH, createConflictResolver } from './conflicts.js';
import type { PrepareContext } from './context.js';
import {
  listCalledServices,
  buildCoreIdentity,
  getBoundRole,
  listSubjectKeys,
  listPodReferences,
  createWorkloadSelector,
} from './references.js';

/** The keys of the next release's objects to omit: those already omitted, and new ones that only support them. */
export function findOmittedKeys(context: PrepareContext): Set<string> {
  const { driverContext, base, next, live } = context;
  const missing = findMissingObjects(context);
  const isUncertain = hasUncertainObjects(context);
  const independent = isUncertain ? selectIndependent(missing, next) : missing;
  const omittedKeys = new Set(
    [...independent].flatMap(([key, object]) =>
      isUncertain && createConflictResolver(driverContext, object)(OBJECT_PATH) === 'release' ? [] : [key],
    ),
  );
  const added = [...next].filter(([key]) =>
    missing.has(key) ? !independent.has(key) : !base.has(key) && !live.has(key),
  );
  if (omittedKeys.size === 0 || added.length === 0) return omittedKeys;

  const dependents = buildDependentsMap(next);
  const isUnneeded = (key: string): boolean =>
    omittedKeys.has(key) || (dependents.get(key)?.every(isUnneeded) ?? false);
  const hasOmittedParent = createParentTest(next, omittedKeys);
  for (const [key, object] of added) if (hasOmittedParent(object)) omittedKeys.add(key);
  return new Set([...omittedKeys, ...added.map(([key]) => key).filter(isUnneeded)]);
}

/** The missing objects that the installed release may never have had, and that no `resolve` entry decides. */
export function findUndecidedObjects(context: PrepareContext): KubeObject[] {
  if (!hasUncertainObjects(context)) return [];
  const { driverContext, next, state } = context;
  const definedKinds = new Set([...next.values()].filter(isCrd).map(getDefinedKind));
  return [...selectIndependent(findMissingObjects(context), next).values()]
    .filter((object) => state.served.has(getTypeKey(object)) || definedKinds.has(getGroupKind(object)))
    .filter((object) => !createConflictResolver(driverContext, object)(OBJECT_PATH));
}

function hasUncertainObjects({ state: { fallbackBase } }: PrepareContext): boolean {
  return fallbackBase !== undefined && !fallbackBase.isOlder;
}

/** The objects of `next` that are in the base and missing from the cluster. */
function findMissingObjects({ base, next, live, renames }: PrepareContext): ObjectMap {
  return new Map(
    [...next].filter(([key, object]) => {
      const shipped = base.get(key) ?? renames.get(key)?.from;
      return (
        shipped !== undefined && !live.has(key) && !live.has(getObjectKey(shipped)) && !isExpiringJob(object)
      );
    }),
  );
}

/** The objects of `missing` that do not merely support another of them. The others follow their decision. */
function selectIndependent(missing: ObjectMap, next: ObjectMap): ObjectMap {
  const dependents = buildDependentsMap(next);
  const hasMissingParent = createParentTest(next, new Set(missing.keys()));
  return new Map(
    [...missing].filter(
      ([key, object]) =>
        !hasMissingParent(object) && !dependents.get(key)?.every((other) => missing.has(other)),
    ),
  );
}

/** Returns a test for whether an object's CRD or Namespace is among `keys`. */
function createParentTest(next: ObjectMap, keys: ReadonlySet<string>): (object: KubeObject) => boolean {
  const kinds = new Set(
    [...next].flatMap(([key, object]) => (isCrd(object) && keys.has(key) ? [getDefinedKind(object)] : [])),
  );
  return (object) =>
    kinds.has(getGroupKind(object)) ||
    keys.has(getObjectKey(buildNamespace(object.metadata.namespace ?? '')));
}

/** True for a Job with a TTL, whose absence does not mean that it was omitted. */
export function isExpiringJob(object: KubeObject): boolean {
  return isJob(object) && getValueAt(object, 'spec', 'ttlSecondsAfterFinished') !== undefined;
}

/** Maps each object's key to the keys of the objects that it supports. Every chain ends at a workload. */
function buildDependentsMap(next: ObjectMap): Map<string, string[]> {
  const dependents = new Map<string, string[]>();
  const addDependents = (key: string, ...others: string[]): void => {
    if (others.length > 0) dependents.getOrInsert(key, []).push(...others);
  };
  const findSelected = createWorkloadSelector(next.values());
  for (const [key, object] of next) {
    const { namespace } = object.metadata;
    for (const reference of listPodReferences(object)) addDependents(getObjectKey(reference.object), key);
    addDependents(
      key,
      ...findSelected(object).map(getObjectKey),
      ...getScaleTargetKeys(object).filter((target) => target !== key),
    );
    if (!isCrd(object)) addDependents(key, ...listCalledServices(object).map(getObjectKey));
    if (isCertificate(object))
      addDependents(
        key,
        getObjectKey(buildCoreIdentity('Secret', getValueAt(object, 'spec', 'secretName'), namespace)),
      );
    if (!isBinding(object)) continue;
    addDependents(key, ...listSubjectKeys(object));
    addDependents(getObjectKey(getBoundRole(object)), key);
  }
  return dependents;
}
