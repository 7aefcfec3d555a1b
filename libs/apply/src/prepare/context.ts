import {
  bindHop,
  type BoundHop,
  matchesTemplateName,
  getObjectKey,
  hasTemplatedName,
  isAccepted,
  isCrd,
  isWorkload,
  type KubeObject,
  type ObjectTemplate,
} from '#objects';
import type { Hop, DriverContext } from '../types.js';
import type { ManifestCheckpoint } from '../change-set.js';
import { indexByKey, type ObjectMap } from '../collections.js';
import { getDefinedKind } from '../kinds.js';
import { listSiblingObjects, type ManifestState, getScaleTargetKeys } from '../read/state.js';
import type { ValidationContext } from '../validation/context.js';
import { findRenames, type WorkloadRename } from './renames.js';

/** One hop on one cluster, with variables substituted into its releases. Maps are by object key. */
export interface PrepareContext {
  driverContext: DriverContext;
  hop: Hop;
  state: ManifestState;
  bound: BoundHop;
  base: ObjectMap;
  next: ObjectMap;
  live: ObjectMap;
  /** By their keys in `next`. */
  renames: ReadonlyMap<string, WorkloadRename>;
  /** By the `Kind.group` that each defines: the installed release's, else the next one's. */
  crds: ObjectMap;
  /** Keys of the workloads that the next release gives an autoscaler. */
  scaledByRelease: ReadonlySet<string>;
  /** The template that an object of `next` was made from. */
  findTemplate(object: KubeObject): ObjectTemplate | undefined;
  /** The template that an object of `base` was made from. */
  findBaseTemplate(object: KubeObject): ObjectTemplate | undefined;
}

export function createPrepareContext(
  driverContext: DriverContext,
  hop: Hop,
  state: ManifestState,
  checkpoint?: ManifestCheckpoint,
): PrepareContext {
  const live = new Map([...indexByKey(checkpoint?.replaced ?? []), ...state.live]);
  const templates = state.releases.get(hop.to) ?? [];
  const baseTemplates = (hop.base && state.releases.get(hop.base)) || [];
  const bound = bindHop({
    base: baseTemplates,
    next: templates,
    live: [...live.values()],
    variables: { ...driverContext.product.variables, ...driverContext.cluster.variables },
    defaults: driverContext.product.defaults,
    checkpoint: checkpoint?.variables,
  });
  const [base, next] = [indexByKey(bound.base), indexByKey(bound.next)];
  // An omitted workload stays omitted when renamed. A renamed ConfigMap or Secret may still be needed.
  const renames = [...findRenames(base, next)].filter(
    ([key, { from }]) => isWorkload(from) || live.has(key) || live.has(getObjectKey(from)),
  );
  return {
    driverContext,
    hop,
    state,
    bound,
    crds: new Map([...bound.next, ...bound.base].filter(isCrd).map((crd) => [getDefinedKind(crd), crd])),
    scaledByRelease: new Set(bound.next.flatMap(getScaleTargetKeys)),
    base,
    next,
    live,
    renames: new Map(renames),
    findTemplate: createTemplateFinder(templates),
    findBaseTemplate: createTemplateFinder(baseTemplates),
  };
}

function createTemplateFinder(
  templates: ObjectTemplate[],
): (object: KubeObject) => ObjectTemplate | undefined {
  const named = new Map(templates.map((template) => [getObjectKey(template.object), template]));
  const patterns = templates.filter(hasTemplatedName);
  return (object) =>
    named.get(getObjectKey(object)) ?? patterns.find((pattern) => matchesTemplateName(pattern, object));
}

export function createValidationContext({
  driverContext,
  hop,
  state,
  bound,
}: PrepareContext): ValidationContext {
  return {
    productName: driverContext.product.name,
    baseObjects: bound.base,
    nextObjects: bound.next,
    siblingObjects: listSiblingObjects(state, hop.to),
    hasUnfilledPlaceholder: (object) => bound.getUnfilledRefusals(object).length > 0,
    isAccepted: (refusal) => isAccepted(refusal, driverContext),
  };
}
