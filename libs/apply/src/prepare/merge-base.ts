import { formatList, type Refusal, type Warning } from '#model';
import {
  getDisplayName,
  getLocalChanges,
  isCrd,
  getObjectKey,
  type KubeObject,
  parseLastApplied,
  createTemplate,
  toWritable,
} from '#objects';
import type { Hop, PreparedHop, DriverContext } from '../types.js';
import type { ManifestChange } from '../change-set.js';
import { indexByKey } from '../collections.js';
import { type BaseCheckpoint, type BaseState, INSTALLED_KEY } from '../read/merge-base.js';
import type { FallbackBase } from '../fallback-base.js';
import { OBJECT_PATH, createConflictResolver, refuseFallbackDifference } from './conflicts.js';
import { createPrepareContext } from './context.js';
import { findUndecidedObjects } from './omitted-objects.js';
import { prepareHop } from './prepare.js';

/** Prepares the hop from the base that `readBaseState` chose. Later hops start from a release that is known. */
export function prepareFromBase(
  driverContext: DriverContext,
  hop: Hop,
  state: BaseState,
  checkpoint?: BaseCheckpoint,
): PreparedHop<BaseState, ManifestChange> {
  const { installed, fallbackBase } = state;
  if (!installed) {
    const prepared = prepareHop(driverContext, hop, state, checkpoint);
    if (!state.isBaseAssumed) return prepared;
    return Object.assign(prepared, {
      after: { ...prepared.after, isBaseAssumed: false },
      warnings: [...(prepared.warnings ?? []), ...warnOfUnappliedFields(hop, state)],
    });
  }

  const unlisted = (fallbackBase?.unlistedKeys ?? []).flatMap((key) => state.live.get(key) ?? []);
  const { release: dropped = [], undecided = [] } = Object.groupBy(
    unlisted,
    (workload) => createConflictResolver(driverContext, workload)(OBJECT_PATH) ?? 'undecided',
  );
  const base = [
    ...(state.releases.get(INSTALLED_KEY) ?? []),
    ...dropped.map((workload) => createTemplate(toWritable(workload), false)),
  ];
  const baseHop = { ...hop, base: INSTALLED_KEY };
  const baseState = { ...state, releases: new Map([...state.releases, [INSTALLED_KEY, base]]) };
  const prepared = prepareHop(driverContext, baseHop, baseState, checkpoint);
  const refusals =
    fallbackBase && !fallbackBase.isResumed && !driverContext.part.removalsOnly
      ? refuseUndecided(
          fallbackBase,
          hop,
          findUndecidedObjects(createPrepareContext(driverContext, baseHop, baseState)),
          undecided,
        )
      : [];
  const after: BaseState = { ...prepared.after, installed: undefined, fallbackBase: undefined };
  // `rollback` is a lazy getter, which a spread would evaluate.
  return Object.assign(prepared, {
    after,
    checkpoint: { ...(prepared.checkpoint as BaseCheckpoint), baseDigest: installed.digest },
    refusals: [...prepared.refusals, ...refusals],
  });
}

function refuseUndecided(
  fallbackBase: FallbackBase,
  { to }: Hop,
  missing: KubeObject[],
  unlisted: KubeObject[],
): Refusal[] {
  return [
    ...missing.map((object) =>
      refuseFallbackDifference(
        object,
        OBJECT_PATH,
        `${to} has this object, and the cluster does not`,
        fallbackBase,
      ),
    ),
    ...unlisted.map((object) =>
      refuseFallbackDifference(
        object,
        OBJECT_PATH,
        `the cluster runs this workload, and ${to} does not have it`,
        fallbackBase,
      ),
    ),
  ];
}

/**
 * A value that both releases have and kubectl never applied was either removed before the install or added when the
 * release was republished. Without a recorded digest the two cannot be told apart, and the first is far more common.
 */
function warnOfUnappliedFields({ from, base = '', to }: Hop, state: BaseState): Warning[] {
  const next = indexByKey((state.releases.get(to) ?? []).map(({ object }) => object));
  const fields = (state.releases.get(base) ?? []).flatMap(({ object, open, choice, unpatched }) => {
    const [live, target] = [state.live.get(getObjectKey(object)), next.get(getObjectKey(object))];
    const applied =
      live && target && !open && !choice && !unpatched && !isCrd(object) && parseLastApplied(live);
    if (!applied) return [];
    const findMissingPaths = (release: KubeObject, actual: KubeObject): Set<string> =>
      new Set(
        getLocalChanges(release, actual).flatMap((change) => (change.to === undefined ? [change.path] : [])),
      );
    const missing = findMissingPaths(object, applied);
    if (missing.size === 0) return [];
    const paths = missing
      .intersection(findMissingPaths(object, live))
      .intersection(findMissingPaths(target, live));
    return [...paths].map((path) => `${getDisplayName(object)}, ${path}`);
  });
  if (fields.length === 0) return [];
  const message = `The manifests that kubectl applied are missing values that the source's ${from} has, and the upgrade omits them: ${formatList(fields)}. If ${from} was republished after the install, apply its current manifests first.`;
  return [{ code: 'unapplied-values', message }];
}
