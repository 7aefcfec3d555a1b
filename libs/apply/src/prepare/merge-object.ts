import { isDeepStrictEqual } from 'node:util';
import type { Refusal } from '#model';
import {
  getContainers,
  getGroupKind,
  findImmutableChanges,
  getObjectKey,
  type KubeObject,
  type MergeResult,
  mergeObject,
  mergeStandInDifferences,
  type MergeOptions,
  omitOptInFlags,
  parseImage,
  getRecordsAt,
  getValueAt,
  toWritable,
} from '#objects';
import { compareVersions, isVersion } from '#versions';
import { isDataKind, toIdentity, isSecret } from '../kinds.js';
import { getVersionMarkers, listMarkerVersions } from '../versions.js';
import {
  type ConflictResolver,
  createConflictResolver,
  refuseConflict,
  refuseImmutable,
  refuseFallbackDifference,
} from './conflicts.js';
import type { PrepareContext } from './context.js';

export interface MergedObject {
  /** In writable form. */
  after: KubeObject;
  changed: boolean;
  replace: boolean;
  refusals: Refusal[];
}

/** The live object's version, if it is later than the hop's target. */
export function findLaterVersion(
  { driverContext, hop, findTemplate }: PrepareContext,
  next: KubeObject,
  live: KubeObject,
): string | undefined {
  const [lowest] = listMarkerVersions(
    getVersionMarkers(driverContext.part, live, findTemplate(next)?.versioned ?? []),
  );
  return lowest && compareVersions(lowest, hop.to) > 0 ? lowest : undefined;
}

/** Three-way merge in which a field that the Product's patches change overrides the live value. */
export function mergePatched(
  sides: { base?: KubeObject; next: KubeObject; live: KubeObject; unpatched?: KubeObject },
  options: MergeOptions,
): MergeResult {
  const { base, next, live, unpatched } = sides;
  const { keep, foreign, schema } = options;
  const patched =
    unpatched &&
    mergeObject({ base: unpatched, next, live }, { keep, foreign, schema, force: true, atomicText: true });
  const merged = mergeObject({ base, next, live: patched?.object ?? live }, options);
  return patched?.changed
    ? { ...merged, changed: !isDeepStrictEqual(merged.object, toWritable(live)) }
    : merged;
}

/** Three-way merge. With a fallback base, also refuses each difference that may be a local change. */
function mergeFromBase(
  { driverContext, hop, state: { fallbackBase }, bound }: PrepareContext,
  sides: Parameters<typeof mergePatched>[0],
  options: Omit<MergeOptions, 'prefer'>,
): MergeResult & { refusals: Refusal[] } {
  const { base, next, live } = sides;
  const prefer = createConflictResolver(driverContext, next);
  const conflictPaths: string[] = [];
  const merged = mergePatched(sides, {
    ...options,
    prefer: (path, values) => (conflictPaths.push(path), prefer(path, values)),
  });
  const refusals: Refusal[] = [];
  if (!fallbackBase || !base) return { ...merged, refusals };

  const { foreign, schema } = options;
  const { object, changed } = mergeStandInDifferences(
    { base, next, live, merged: merged.object },
    {
      keep: [...(driverContext.part.keep ?? []), ...(driverContext.part.optInFlags ?? [])],
      foreign,
      schema,
      conflictPaths,
      isOlder: fallbackBase.isOlder,
      confirm: (path, values) => {
        if (bound.getUnfilledRefusals({ ...toIdentity(next), value: values.next }).length > 0) return false;
        const preference = prefer(path, values);
        if (!preference && !fallbackBase.isResumed)
          refusals.push(
            refuseFallbackDifference(next, path, describeDifference(values, hop.to), fallbackBase),
          );
        return preference === 'release';
      },
    },
  );
  return { ...merged, object, changed: merged.changed || changed, refusals };
}

function describeDifference({ next, live }: { next: unknown; live: unknown }, version: string): string {
  if (live === undefined) return `${version} has it, and the cluster does not`;
  return next === undefined
    ? `the cluster has it, and ${version} does not`
    : `${version} has another value than the cluster`;
}

/** For a renamed workload that does not exist yet, `live` is its converted predecessor. */
export function mergeLive(context: PrepareContext, shipped: KubeObject, live: KubeObject): MergedObject {
  const { driverContext, hop, bound } = context;
  const key = getObjectKey(shipped);
  const base = context.renames.get(key)?.base ?? context.base.get(key);
  // A Secret with an unfilled placeholder must not change the live Secret's data.
  const isBlank = isSecret(shipped) && bound.getUnfilledRefusals(shipped).length > 0;
  const next = isBlank ? { ...shipped, data: undefined, stringData: undefined } : shipped;
  const prefer = createConflictResolver(driverContext, next);
  const options = {
    keep: driverContext.part.keep,
    versioned: listOutdatedContainers(context, shipped, live),
    schema: findSchema(context, live),
  };
  const sides = omitOptInFlags(
    { base, next, live, unpatched: bound.unpatched(shipped) },
    driverContext.part.optInFlags,
  );
  const foreign = hasOwnReplicas(context, base, next, live) ? ['spec.replicas'] : [];
  let merged = mergeFromBase(context, sides, { ...options, foreign });

  const before = toWritable(live);
  let immutable = merged.changed && context.live.has(key) ? findImmutableChanges(before, merged.object) : [];
  const guardsData = isDataKind(live) || getRecordsAt(live, 'spec', 'volumeClaimTemplates').length > 0;
  const kept = guardsData ? immutable.filter((path) => prefer(path) === 'local') : [];
  if (kept.length > 0) {
    merged = mergeFromBase(context, sides, { ...options, foreign: [...foreign, ...kept] });
    immutable = immutable.filter((path) => !kept.includes(path));
  }

  const isPublic = !context.findTemplate(shipped)?.open;
  return {
    after: merged.object,
    changed: merged.changed,
    replace: immutable.length > 0,
    refusals: [
      ...merged.conflicts.map((conflict) => refuseConflict(next, conflict, hop.to, isPublic)),
      ...merged.refusals,
      ...(guardsData ? refuseReplacing(next, immutable, prefer, hop.to) : []),
    ],
  };
}

function refuseReplacing(
  object: KubeObject,
  paths: string[],
  prefer: ConflictResolver,
  version: string,
): Refusal[] {
  const isReplaceable = !isDataKind(object);
  return paths
    .filter((path) => !isReplaceable || prefer(path) !== 'release')
    .map((path) => refuseImmutable(object, path, version, isReplaceable));
}

/** A container whose tag equals the target version, in any spelling, keeps that tag. */
function listOutdatedContainers(
  { hop, findTemplate }: PrepareContext,
  next: KubeObject,
  live: KubeObject,
): string[] {
  const current = getContainers(live).filter(({ image = '' }) => {
    const { tag = '' } = parseImage(image);
    return hop.from === hop.to && isVersion(tag) && compareVersions(tag, hop.to) === 0;
  });
  return (findTemplate(next)?.versioned ?? []).filter(
    (name) => !current.some((container) => container.name === name),
  );
}

/** True under an autoscaler, or if the workload was scaled manually and the release stops setting `replicas`. */
function hasOwnReplicas(
  context: PrepareContext,
  base: KubeObject | undefined,
  next: KubeObject,
  live: KubeObject,
): boolean {
  const [baseReplicas, nextReplicas, liveReplicas] = [base, next, live].map((object) =>
    getValueAt(object, 'spec', 'replicas'),
  );
  const key = getObjectKey(next);
  if (context.state.autoscaled.has(key)) return true;
  if (baseReplicas === nextReplicas) return false;
  return (nextReplicas === undefined && liveReplicas !== baseReplicas) || context.scaledByRelease.has(key);
}

/** A custom resource's schema, if the release contains its CRD. */
export function findSchema({ crds }: PrepareContext, object: KubeObject): unknown {
  const versions = getRecordsAt(crds.get(getGroupKind(object)), 'spec', 'versions');
  const version = versions.find(({ name }) => object.apiVersion.endsWith(`/${name}`));
  return getValueAt(version, 'schema', 'openAPIV3Schema');
}
