import type { Refusal } from '#model';
import {
  type CrdRollback,
  isSameJsonCached,
  getObjectKey,
  type KubeObject,
  describeNewerCrd,
  planCrd,
  getValueAt,
  toWritable,
} from '#objects';
import type { CrdChange } from '../change-set.js';
import { createConflictResolver, refuseConflict } from './conflicts.js';
import type { PrepareContext } from './context.js';
import { mergePatched } from './merge-object.js';

export interface PreparedCrd {
  edit?: CrdChange;
  rollback?: CrdRollback;
  refusals: Refusal[];
  notes: string[];
}

const getVersions = (crd?: KubeObject): unknown => getValueAt(crd, 'spec', 'versions');
const getConversionStrategy = (crd?: KubeObject): unknown =>
  getValueAt(crd, 'spec', 'conversion', 'strategy') ?? 'None';

function withSpec(crd: KubeObject, fields: Record<string, unknown>): KubeObject {
  return { ...crd, spec: { ...(crd.spec as object), ...fields } };
}

export function prepareCrd(context: PrepareContext, next: KubeObject, live?: KubeObject): PreparedCrd {
  const key = getObjectKey(next);
  if (live && context.state.settledCrds.has(key)) return { refusals: [], notes: [] };
  const base = context.base.get(key);
  const newer = live && describeNewerCrd(live, base, next);
  if (newer) return { refusals: [], notes: [newer] };

  const { target, conflicts, changed } = live
    ? mergeCrd(context, base, next, live)
    : { target: toWritable(next), conflicts: [], changed: true };
  if (!changed) return { refusals: conflicts, notes: [] };
  const { writes, needsFinalize, rollback, refusals, notes } = planCrd(live, target, context.hop.to);
  const isTouched = writes || needsFinalize;
  return {
    ...(isTouched && { edit: { live, target, writes, needsFinalize }, rollback }),
    refusals: [...conflicts, ...refusals, ...(isTouched ? context.bound.getUnfilledRefusals(target) : [])],
    notes,
  };
}

/** `spec.versions` and `spec.conversion` are taken whole from the release. Other fields are merged. */
function mergeCrd(
  { driverContext, hop, state, bound }: PrepareContext,
  base: KubeObject | undefined,
  next: KubeObject,
  live: KubeObject,
): { target: KubeObject; conflicts: Refusal[]; changed: boolean } {
  const unpatched = bound.unpatched(next);
  // A fallback base does not describe the installed schema.
  const isFinishing = hop.from === hop.to || state.fallbackBase !== undefined;
  const takesVersions =
    isFinishing ||
    [base, unpatched ?? next].some((other) => !isSameJsonCached(getVersions(other), getVersions(next)));
  const takesConversion =
    getConversionStrategy(live) !== getConversionStrategy(next) &&
    (isFinishing || getConversionStrategy(base) !== getConversionStrategy(next));
  const conversion = takesConversion && {
    conversion: getValueAt(next, 'spec', 'conversion') ?? { strategy: 'None' },
  };

  const withoutVersions = (crd: KubeObject): KubeObject => withSpec(crd, { versions: null, ...conversion });
  const merged = mergePatched(
    {
      base: base && withoutVersions(base),
      next: withoutVersions(next),
      live: withoutVersions(live),
      unpatched: unpatched && withoutVersions(unpatched),
    },
    { prefer: createConflictResolver(driverContext, next) },
  );
  const { uid, resourceVersion } = live.metadata;
  const target = withSpec(merged.object, { versions: getVersions(takesVersions ? next : live) });
  return {
    target: { ...target, metadata: { ...target.metadata, uid, resourceVersion } },
    conflicts: merged.conflicts.map((conflict) => refuseConflict(next, conflict, hop.to, false)),
    changed: merged.changed || takesVersions || takesConversion,
  };
}
