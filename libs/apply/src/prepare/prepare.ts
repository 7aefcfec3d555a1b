import { formatList, type Refusal } from '#model';
import {
  getDisplayName,
  hasHealth,
  isCrd,
  isSameJsonCached,
  isWorkload,
  getObjectKey,
  type KubeObject,
  omitOptInFlags,
  toWritable,
} from '#objects';
import type { Hop, PreparedHop, DriverContext } from '../types.js';
import {
  type ManifestChange,
  type ObjectChange,
  type UpgradeChangeSet,
  type ManifestCheckpoint,
  packTransitions,
  type ApplyStage,
  type RollbackChangeSet,
  type HealthTarget,
} from '../change-set.js';
import { indexByKey, type ObjectMap, selectLiveObjects } from '../collections.js';
import { getToleratedInHop, getToleratedInRollback } from '../health/index.js';
import { toIdentity, isNamespace, isSecret, buildNamespace } from '../kinds.js';
import { listSiblingObjects, type ManifestState } from '../read/state.js';
import { refuseAbandonedClaims } from './claims.js';
import { createPrepareContext, createValidationContext, type PrepareContext } from './context.js';
import { prepareCrd, type PreparedCrd } from './crd.js';
import { findDanglingReferences } from './dangling.js';
import {
  findMissingNamespaces,
  findMissingDependencies,
  refuseUnserved,
  listDefinedTypes,
} from './dependencies.js';
import { buildDiff } from './diff.js';
import { decideRemoval, findDropped } from './dropped.js';
import { isExpiringJob, findOmittedKeys } from './omitted-objects.js';
import { createImageRedirect } from './mirrors.js';
import { refuseMissingFiles } from './missing-files.js';
import { mergeLive, findLaterVersion } from './merge-object.js';
import { refuseOtherOwners } from './external-managers.js';
import { listCalledServices } from './references.js';
import { planRestarts } from './restarts.js';
import { createStageResolver, planWebhookRemovals } from './stages.js';

/** The result of merging the next release's objects. */
interface MergeOutcome {
  crds: PreparedCrd[];
  edits: Omit<ObjectChange, 'stage'>[];
  refusals: Refusal[];
  notes: string[];
}

export function prepareHop(
  driverContext: DriverContext,
  hop: Hop,
  state: ManifestState,
  checkpoint?: ManifestCheckpoint,
): PreparedHop<ManifestState, ManifestChange> {
  const context = createPrepareContext(driverContext, hop, state, checkpoint);
  const outcome = mergeObjects(context);
  if (driverContext.part.removalsOnly) return prepareRemovalsOnly(context, outcome);
  const restartPlan = planRestarts(context, outcome.edits, checkpoint);
  outcome.edits = restartPlan.edits;

  const earlier = state.siblings.get(hop.to)?.earlier ?? [];
  const siblingObjects = earlier
    .filter(({ object, open }) => !(open && isSecret(object)))
    .map(({ object }) => object);
  const shipped = [...siblingObjects, ...outcome.edits.map(({ after }) => after)].filter(isNamespace);
  const namespaces = findMissingNamespaces(outcome.edits, [...context.live.values(), ...shipped]);
  if (!hop.from) {
    const names = new Set(namespaces.map(({ object }) => object.metadata.name));
    outcome.edits.push(...[...names].map((name) => ({ after: buildNamespace(name) })));
  }

  const crds = outcome.crds.flatMap(({ edit }) => edit ?? []);
  const written = [...crds.map(({ target }) => target), ...outcome.edits.map(({ after }) => after)];
  const replacing = outcome.edits.flatMap(({ replace, before }) => (replace && before ? [before] : []));
  const live = applyWrites(context.live, written, indexByKey(replacing));
  const dropped = findDropped(context, live, checkpoint);
  const { removals, left, notes } = dropped;
  for (const object of removals) live.delete(getObjectKey(object));

  const before = selectLiveObjects(context.base, context.live);
  const after = selectLiveObjects(context.next, live);
  const getStage = createStageResolver(before, after, listSiblingObjects(state, hop.to));
  const edits = outcome.edits.map((edit) => ({ ...edit, stage: getStage(edit.after) }));
  const replaced = [...indexByKey([...(checkpoint?.replaced ?? []), ...replacing]).values()];
  const tolerated = checkpoint?.tolerated ?? getToleratedInHop(before);
  const served = new Set([...state.served, ...listDefinedTypes([...written, ...siblingObjects])]);

  const change: UpgradeChangeSet = {
    direction: 'forward',
    version: hop.to,
    crds,
    // An object that an interrupted replacement has already deleted is only created.
    edits: edits.map((edit) =>
      state.live.has(getObjectKey(edit.after)) ? edit : { ...edit, live: undefined },
    ),
    withdrawals: planWebhookRemovals(edits, removals),
    removals,
    superseded: replaced.filter(isWorkload),
    watched: listHealthTargets(after, getStage, indexByKey(written)),
    tolerated,
    needs: [
      ...(hop.from ? namespaces : []),
      ...findMissingDependencies(edits, [...after, ...left, ...siblingObjects]),
    ],
    validation: createValidationContext(context),
    restarts: restartPlan.restarts,
    retainedKeys: dropped.retainedKeys,
  };
  let cachedRollback: RollbackChangeSet | undefined;
  const buildRollback = (): RollbackChangeSet => ({
    direction: 'undo',
    crds: outcome.crds.flatMap((crd) => crd.rollback ?? []),
    transitions: packTransitions([
      ...edits,
      ...restartPlan.rollbackTransitions,
      ...removals.map((object) => ({ stage: getStage(object), before: toWritable(object) })),
    ]),
    watched: listHealthTargets(before, getStage, new Map()).map(({ stage, object }) => ({
      stage,
      object: toIdentity(object),
    })),
    tolerated: getToleratedInRollback(before, state.healthyDaemonSetKeys),
  });
  // Another part's workload may be restarted. That part checks its owner.
  const ownEdits = edits.filter((edit) => context.next.has(getObjectKey(edit.after)));
  const touched = [...crds, ...ownEdits].flatMap((edit) => edit.live ?? []).concat(removals);
  return {
    change,
    // Lazy, since planning does not need it.
    get rollback() {
      return (cachedRollback ??= buildRollback());
    },
    checkpoint: {
      variables: context.bound.checkpoint,
      moves: state.moves,
      replaced,
      tolerated,
      renamedKeys: checkpoint ? checkpoint.renamedKeys : listRenamedKeys(context),
      restartRevisions: Object.fromEntries(
        restartPlan.restarts.map(({ workload, revision }) => [getObjectKey(workload), revision]),
      ),
    } satisfies ManifestCheckpoint,
    after: { ...state, live, served },
    refusals: [
      ...outcome.refusals,
      ...dropped.refusals,
      // These compare the hop with the state before its first write, and an open hop has passed them.
      ...(checkpoint
        ? []
        : [...refuseMissingFiles(context, dropped), ...refuseAbandonedClaims(context, live)]),
      ...refuseOwned(context, touched),
      ...refuseUnserved(written, served, hop.to),
    ],
    needsFinalize: removals.length > 0 || crds.some(({ needsFinalize }) => needsFinalize),
    workloads: edits
      .filter((edit) => isWorkload(edit.after))
      .map((edit) =>
        toIdentity(edit.after, edit.replace ? undefined : state.live.get(getObjectKey(edit.after))),
      ),
    notes: [...outcome.notes, ...notes, ...restartPlan.notes, ...describeNamespaceMapping(state)],
    warnings: findDanglingReferences(context, removals, live),
    removals: removals.map(getDisplayName),
    diff: () => buildDiff(context, change, live, left),
  };
}

function mergeObjects(context: PrepareContext): MergeOutcome {
  const { driverContext, base, next, bound } = context;
  const outcome: MergeOutcome = { crds: [], edits: [], refusals: [], notes: [] };
  const omittedKeys = findOmittedKeys(context);
  const redirect = createImageRedirect(base, context.live, driverContext.cluster.mirrors);

  for (const [key, object] of next) {
    const live = context.live.get(key);
    if (omittedKeys.has(key) || (driverContext.part.removalsOnly && (!live || isCrd(object)))) continue;
    const rename = context.renames.get(key);
    const predecessor = rename && context.live.get(getObjectKey(rename.from));
    const laterVersion = live && findLaterVersion(context, object, live);
    if (laterVersion) {
      outcome.notes.push(`${getDisplayName(object)} is at ${laterVersion} already, and is not changed.`);
    } else if (isCrd(object)) {
      const crd = prepareCrd(context, object, live);
      outcome.crds.push(crd);
      outcome.refusals.push(...crd.refusals);
      outcome.notes.push(...crd.notes);
    } else if (live) {
      const { after, changed, replace, refusals } = mergeLive(context, object, live);
      outcome.refusals.push(...refusals, ...(changed ? bound.getUnfilledRefusals(after) : []));
      if (changed)
        outcome.edits.push({ live, before: toWritable(live), after: redirect(after, live), replace });
    } else if (predecessor) {
      const converted = rename.convert(predecessor);
      const { after, refusals } = mergeLive(context, object, converted);
      outcome.refusals.push(...refusals, ...bound.getUnfilledRefusals(after));
      outcome.edits.push({ after: redirect(after, converted) });
      outcome.notes.push(
        `${getDisplayName(predecessor)} is renamed to ${getDisplayName(object)}, which takes over its local changes.`,
      );
    } else if (!isExpiringJob(object) || !isSameJsonCached(base.get(key), object)) {
      outcome.refusals.push(...bound.getUnfilledRefusals(object));
      const sides = { next: object, unpatched: bound.unpatched(object) };
      outcome.edits.push({
        after: redirect(toWritable(omitOptInFlags(sides, driverContext.part.optInFlags).next)),
      });
    }
  }
  const added = [...next]
    .filter(([key]) => omittedKeys.has(key) && !base.has(key))
    .map(([, object]) => getDisplayName(object));
  if (added.length > 0)
    outcome.notes.push(`Not added, as only objects that this cluster omits need them: ${formatList(added)}.`);
  return outcome;
}

/** A `removalsOnly` part runs before the part with the servers. The part that writes the rest reports conflicts. */
function prepareRemovalsOnly(
  context: PrepareContext,
  { edits }: MergeOutcome,
): PreparedHop<ManifestState, ManifestChange> {
  const { state, hop, bound } = context;
  const dropped = selectLiveObjects(context.base, context.live).filter(
    (object) => !context.next.has(getObjectKey(object)) && !decideRemoval(context, object).isRetained,
  );
  const withdrawals = planWebhookRemovals(
    edits.map((edit) => ({ ...edit, stage: 'registrations' })),
    dropped,
  );
  const idle = { crds: [], watched: [], tolerated: [] };
  const change: UpgradeChangeSet = {
    ...idle,
    direction: 'forward',
    version: hop.to,
    edits: [],
    withdrawals,
    removals: [],
    superseded: [],
    needs: [],
    validation: createValidationContext(context),
  };
  // By the next hop the later part has written the rest.
  const live = applyWrites(
    context.live,
    edits.map(({ after }) => after),
  );
  return {
    change,
    rollback: {
      ...idle,
      direction: 'undo',
      transitions: packTransitions(withdrawals),
    },
    checkpoint: {
      variables: bound.checkpoint,
      moves: state.moves,
      replaced: [],
      tolerated: [],
    } satisfies ManifestCheckpoint,
    after: { ...state, live },
    refusals: refuseOwned(
      context,
      withdrawals.flatMap((edit) => edit.live ?? []),
    ),
    needsFinalize: false,
    notes: [],
    diff: () => buildDiff(context, change, live, []),
  };
}

/** `live` with `written` applied. Each object keeps its server metadata, for the checks of later hops. */
function applyWrites(
  live: ObjectMap,
  written: KubeObject[],
  replaced: ObjectMap = new Map(),
): Map<string, KubeObject> {
  const after = new Map(live);
  for (const object of written) {
    const { metadata, status } =
      (replaced.has(getObjectKey(object)) ? undefined : live.get(getObjectKey(object))) ?? object;
    const { uid, resourceVersion, generation, managedFields } = metadata;
    after.set(getObjectKey(object), {
      ...object,
      metadata: { ...object.metadata, uid, resourceVersion, generation, managedFields },
      status,
    });
  }
  return after;
}

function listRenamedKeys({ renames, live }: PrepareContext): string[] {
  return [...renames].flatMap(([key, { from }]) => (live.has(key) ? [] : [getObjectKey(from)]));
}

function refuseOwned({ base, next }: PrepareContext, touched: KubeObject[]): Refusal[] {
  return refuseOtherOwners(
    touched.map((live) => ({
      live,
      shipped: [base, next].flatMap((release) => release.get(getObjectKey(live)) ?? []),
    })),
  );
}

function listHealthTargets(
  objects: KubeObject[],
  getStage: (object: KubeObject) => ApplyStage,
  written: ObjectMap,
): HealthTarget[] {
  const partObjects = indexByKey(objects);
  const callsOwnServer = (object: KubeObject): boolean =>
    listCalledServices(object).some((service) => partObjects.has(getObjectKey(service)));
  return objects
    .filter((object) => !isCrd(object) && !written.has(getObjectKey(object)))
    .filter((object) => hasHealth(object) || callsOwnServer(object))
    .map((object) => ({ stage: getStage(object), object }));
}

function describeNamespaceMapping({ moves: namespaceMapping }: ManifestState): string[] {
  return Object.entries(namespaceMapping).map(
    ([from, to]) => `Found in the namespace ${to}, where the release has ${from}.`,
  );
}
