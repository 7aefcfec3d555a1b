import { isDeepStrictEqual } from 'node:util';
import type { Refusal } from '#model';
import { isSameJsonCached } from '../merge/deep-equal.js';
import { getDisplayName, type KubeObject, getValueAt } from '../object.js';
import { type Crd, getStorageVersion, findCrdVersion } from './crd.js';
import { getVersionSchema } from './object-validation.js';
import { findSchemaRestriction } from './schema-restrictions.js';
import { hasCrdChanges, planCrdMigration, planReversibleMigration } from './migration-plan.js';
import { type CrdRollback, buildCrdRollback } from './rollback.js';

export interface CrdPlan {
  /** Whether the hop writes the CRD before its finalize phase. */
  writes: boolean;
  /** Whether a write is deferred until the hop is healthy. */
  needsFinalize: boolean;
  rollback: CrdRollback;
  refusals: Refusal[];
  notes: string[];
}

const IMMUTABLE_PATHS = [['scope'], ['names', 'kind']];

/** `targetObject` is the desired CRD after the hop to `release`. */
export function planCrd(
  liveObject: KubeObject | undefined,
  targetObject: KubeObject,
  release = 'the release',
): CrdPlan {
  const [live, target] = [liveObject as Crd | undefined, targetObject as Crd];
  const name = getDisplayName(target);
  if (!isWellFormedCrd(target)) {
    const message = `${name}: fleetstep needs an apiextensions.k8s.io/v1 CRD with names, and exactly one storage version, and ${release} has another. Correct it with a patch, or list it under \`ignore\`.`;
    const refusals: Refusal[] = [{ code: 'invalid-object', message }];
    return {
      writes: false,
      needsFinalize: false,
      rollback: { name: target.metadata.name },
      refusals,
      notes: [],
    };
  }
  const rollback = buildCrdRollback(live, target);
  if (!live) return { writes: true, needsFinalize: false, rollback, refusals: [], notes: [] };

  const refusals = IMMUTABLE_PATHS.filter(
    (path) => getValueAt(live.spec, ...path) !== getValueAt(target.spec, ...path),
  ).map((path): Refusal => ({
    code: 'conflict',
    message: `${name}: spec.${path.join('.')} goes from ${getValueAt(live.spec, ...path)} to ${getValueAt(target.spec, ...path)} in ${release}, which requires deleting the CRD and its objects. Migrate them manually, or list it under \`ignore\`.`,
  }));
  const { migrateTo, swap, dropped } = planCrdMigration(live, target);
  const { result } = planReversibleMigration(live, target);
  const needsFinalize = getStorageVersion(result) !== getStorageVersion(target);
  const notes = [
    swap &&
      `${name}: ${getStorageVersion(target)} replaces ${dropped.join(', ')}, and there must be no objects.`,
    !swap && migrateTo && `${name}: stored objects are migrated to ${migrateTo}.`,
    needsFinalize &&
      `${name}: ${getStorageVersion(target)} becomes the storage version once the hop is healthy.`,
  ].filter((note) => typeof note === 'string');
  return { writes: hasCrdChanges(live, result), needsFinalize, rollback, refusals, notes };
}

export function isWellFormedCrd({ apiVersion, spec }: Crd): boolean {
  const versions = getValueAt(spec, 'versions');
  return (
    apiVersion === 'apiextensions.k8s.io/v1' &&
    getValueAt(spec, 'names', 'kind') !== undefined &&
    Array.isArray(versions) &&
    versions.every((version) => getValueAt(version, 'name')) &&
    versions.filter((version) => getValueAt(version, 'storage')).length === 1
  );
}

/** Returns a note if the live CRD is newer than `nextObject`, so that writing it would be a downgrade. */
export function describeNewerCrd(
  liveObject: KubeObject,
  baseObject: KubeObject | undefined,
  nextObject: KubeObject,
): string | undefined {
  const [live, base, next] = [liveObject as Crd, baseObject as Crd | undefined, nextObject as Crd];
  if (!isWellFormedCrd(next) || (base && !isWellFormedCrd(base))) return undefined;
  const evidence =
    findNewerVersionLabel(live, base, next) ??
    findNewerApiVersion(live, base, next) ??
    findWiderSchema(live, base, next);
  return evidence && `${getDisplayName(live)} is from a newer release (${evidence}), and stays as it is.`;
}

function findNewerVersionLabel(live: Crd, base: Crd | undefined, next: Crd): string | undefined {
  for (const field of ['annotations', 'labels'] as const) {
    for (const [key, desired] of Object.entries(next.metadata[field] ?? {})) {
      // controller-gen writes its own version, which is unrelated to the release.
      if (!/version$/i.test(key) || key.startsWith('controller-gen.')) continue;
      const actual = live.metadata[field]?.[key];
      const [liveValue, nextValue] = [actual, desired].map(
        (text) => /^v?(\d+\.\d+\.\d+)/.exec(text ?? '')?.[1],
      );
      const isNewer =
        liveValue && nextValue && liveValue.localeCompare(nextValue, 'en', { numeric: true }) > 0;
      if (isNewer && actual !== base?.metadata[field]?.[key]) return `${key} is ${actual}`;
    }
  }
  return undefined;
}

function findNewerApiVersion(live: Crd, base: Crd | undefined, next: Crd): string | undefined {
  const known = [...next.spec.versions, ...(base?.spec.versions ?? [])].map(({ name }) =>
    getApiVersionRank(name),
  );
  const newer = live.spec.versions.find(({ name }) => known.every((rank) => getApiVersionRank(name) > rank));
  return newer && `it has ${newer.name}`;
}

/** Ranks API versions chronologically: v1alpha1, v1beta1, v1, v2alpha1. */
function getApiVersionRank(version: string): number {
  const [, major = 0, stage, number = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(version) ?? [];
  return Number(major) * 1e6 + ['alpha', 'beta', undefined].indexOf(stage) * 1e3 + Number(number);
}

/** Detects a live schema that accepts all that `next` accepts, and more than either release does. */
function findWiderSchema(live: Crd, base: Crd | undefined, next: Crd): string | undefined {
  const storage = getStorageVersion(next);
  if (
    getStorageVersion(live) !== storage ||
    !isDeepStrictEqual(...([live, next].map(listServedVersions) as [string[], string[]]))
  )
    return undefined;
  const [liveValue, nextValue] = [getVersionSchema(live, storage), getVersionSchema(next, storage)];
  const baseValue = base && findCrdVersion(base, storage) && getVersionSchema(base, storage);
  // Fast path for the common case.
  if (isSameJsonCached(liveValue, baseValue)) return undefined;
  if (
    baseValue &&
    (!findSchemaRestriction(nextValue, baseValue) ||
      !findSchemaRestriction(liveValue, baseValue) ||
      findSchemaRestriction(baseValue, nextValue))
  )
    return undefined;
  return !findSchemaRestriction(nextValue, liveValue) && findSchemaRestriction(liveValue, nextValue)
    ? 'its schema has all of this one, and more'
    : undefined;
}

function listServedVersions({ spec }: Crd): string[] {
  return spec.versions.flatMap(({ name, served }) => (served ? name : [])).sort();
}
