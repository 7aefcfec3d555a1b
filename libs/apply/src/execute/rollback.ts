import { ApiError, isExtensionFailure, isServerUnavailable } from '#kube';
import { formatList } from '#model';
import {
  type CrdRollback,
  getDisplayName,
  getLaterVersions,
  getApiGroup,
  assessHealth,
  findImmutableChanges,
  isWorkload,
  getObjectKey,
  type KubeObject,
  getRecordsAt,
} from '#objects';
import {
  type ObjectChange,
  type ApplyStage,
  type ObjectTransition,
  type RollbackChangeSet,
  unpackTransitions,
} from '../change-set.js';
import { mapConcurrently } from '../collections.js';
import { revertCrd } from '../crd/index.js';
import { findCrd } from '../crd/live-crd.js';
import { isBuiltIn, isWebhookConfiguration, dependsOnServers } from '../kinds.js';
import { planWebhookRemovals } from '../prepare/stages.js';
import type { ApplyContext } from './context.js';
import { EarlyExit } from './early-exit.js';
import { getRevertEdit, type HopManagers, isDeletedByHop } from './later-changes.js';
import { waitForDeletion, hasFinalizers, deleteObjects } from './prune.js';
import { type Retry, retryExtensionFailures, retryPolicyDenials, withRetries } from './retry.js';
import { getRollbackBlocker, type ObjectState, planRollback, type RollbackPlan } from './rollback-plan.js';
import { applyStages, type HealthyResult } from './apply-stages.js';
import { writeObject } from './write.js';

export interface RollbackOptions {
  managers: HopManagers;
  /** Reverts the release through its owner, such as Helm. Runs after the CRDs and before the other objects. */
  revertThroughOwner?: (io: ApplyContext, retry: Retry) => Promise<void>;
}

interface RollbackContext extends ApplyContext {
  managers: HopManagers;
  retry: Retry;
}

const SERVER_STAGES: ApplyStage[] = ['servers', 'server-services', 'registrations'];
/** The timeout for waits on the new release's controllers and webhooks, which may be broken. */
const DEGRADED_TIMEOUT_MS = 15_000;

/**
 * Reverts the hop's changes, starting from the live objects. It therefore handles a partly executed hop, and keeps
 * later changes by other clients.
 */
export async function rollBackHop(
  context: ApplyContext,
  rollback: RollbackChangeSet,
  { managers, revertThroughOwner }: RollbackOptions = { managers: ['fleetstep'] },
): Promise<HealthyResult> {
  const transitions = unpackTransitions(rollback.transitions);
  const [builtIn, custom] = [
    transitions.filter(isBuiltInKind),
    transitions.filter((candidate) => !isBuiltInKind(candidate)),
  ];
  const policyNames = transitions
    .map(getSubject)
    .filter(isAdmissionPolicy)
    .map(({ metadata }) => metadata.name);
  const direct: RollbackContext = {
    ...withRetries(context, retryPolicyDenials(context, policyNames)),
    managers,
    retry: (_subject, send) => send(),
  };
  const retry = retryExtensionFailures(direct, createWebhookRecovery(direct, rollback, builtIn));
  const io: RollbackContext = { ...withRetries(direct, retry), retry };

  const [initial] = await Promise.all([readStates(io, builtIn), refuseLaterVersions(io, rollback.crds)]);
  const blocker = getRollbackBlocker(initial, managers);
  if (blocker) throw new EarlyExit({ state: 'failed', reason: blocker });

  // The new release's admission rules may deny everything that follows, such as an older CRD.
  const admission = initial.filter(isRevertedFirst);
  const notes = await revertImmediately(io, admission);
  const hasWaited = await finalizeAdded(direct, custom, initial);
  // These need the new conversion webhook, so a failure of it is no reason to revert its server.
  const cleanups = await mapConcurrently(rollback.crds, (crd) => revertCrd(io.reader, crd, direct));
  await revertThroughOwner?.(io, retry);

  const isStale = Boolean(revertThroughOwner) || admission.length > 0 || hasWaited;
  const states = [...(isStale ? [] : initial), ...(await readStates(io, isStale ? transitions : custom))];
  const { notes: componentNotes, ...healthy } = await revertComponents(io, rollback, states);
  const limited = { ...direct, timeout: Math.min(io.timeout, DEGRADED_TIMEOUT_MS) };
  await mapConcurrently(cleanups, async (cleanup) =>
    cleanup?.(withRetries(limited, retryExtensionFailures(limited))),
  );
  const allNotes = [...new Set([...notes, ...componentNotes])];
  return { ...healthy, ...(allNotes.length > 0 && { notes: allNotes }) };
}

async function revertComponents(
  io: RollbackContext,
  rollback: RollbackChangeSet,
  states: ObjectState[],
): Promise<HealthyResult & { notes: string[] }> {
  const plan = planRollback(states, io.managers);
  const { notes, remainingImages, terminating } = plan;
  // A replaced object terminates quickly. A pruned one may need its controller restored first.
  const replaced = terminating.filter(({ transition }) => transition.after);
  const pruned = terminating.filter(({ transition }) => !transition.after);
  const edits = [...plan.edits, ...(await waitUntilRestorable(io, replaced))];
  const skippedKeys = plan.deletedKeys.union(new Set(pruned.map(({ live }) => getObjectKey(live))));
  const superseded = states.flatMap(({ transition: { before, after } }) =>
    before && after && isWorkload(after) && findImmutableChanges(before, after).length > 0 ? [after] : [],
  );
  const watched = rollback.watched.filter(({ object }) => !skippedKeys.has(getObjectKey(object)));
  const changeSet = {
    ...rollback,
    edits,
    watched,
    withdrawals: planWebhookRemovals(edits, []),
    removals: [],
    superseded,
  };
  const writeEdit = (_io: ApplyContext, edit: ObjectChange): Promise<KubeObject> => writeWithRebase(io, edit);

  await deleteObjects(io, plan.removals.filter(dependsOnServers));
  const healthy = await applyStages(io, changeSet, writeEdit);
  await waitForFinalizers(io, plan, states);
  await deleteObjects(
    io,
    plan.removals.filter((object) => !dependsOnServers(object)),
  );
  if (pruned.length > 0) {
    const restored = await waitUntilRestorable(io, pruned);
    await applyStages(
      io,
      { ...changeSet, edits: restored, watched: [], withdrawals: [], superseded: [] },
      writeEdit,
    );
  }
  if (remainingImages.length === 0) return { ...healthy, notes };
  throw new EarlyExit({
    state: 'failed',
    reason: `A change made after the upgrade keeps the new release running in ${formatList(remainingImages)}. All other objects were reverted. Remove that container or its workload, then repeat the rollback.`,
  });
}

function getSubject({ before, after }: ObjectTransition): KubeObject {
  return (before ?? after) as KubeObject;
}

function isBuiltInKind(transition: ObjectTransition): boolean {
  return isBuiltIn(getSubject(transition));
}

/** Validating and mutating admission policies, and their bindings. */
function isAdmissionPolicy(object: KubeObject): boolean {
  return getApiGroup(object) === 'admissionregistration.k8s.io' && !isWebhookConfiguration(object);
}

/** A policy that the hop dropped is restored at its usual stage, since it may deny the rollback's writes. */
function isRevertedFirst({ transition, live }: ObjectState): boolean {
  if (!live || !transition.after) return false;
  return isAdmissionPolicy(live) || (isWebhookConfiguration(live) && !transition.before);
}

function getUnhealthyWorkloads(states: ObjectState[]): ObjectState[] {
  return states.filter(
    ({ live }) => live && isWorkload(live) && !['healthy', 'idle'].includes(assessHealth(live).state),
  );
}

function readStates(io: RollbackContext, transitions: ObjectTransition[]): Promise<ObjectState[]> {
  const { reader, signal } = io;
  return mapConcurrently(transitions, (transition) =>
    io.retry(`a read of ${getSubject(transition).kind}`, async () => {
      const { before, after } = transition;
      const identity = before && (await reader.resource(before)) ? before : after;
      return { transition, live: identity && (await reader.get(identity, { signal })) };
    }),
  );
}

async function refuseLaterVersions(io: ApplyContext, crds: CrdRollback[]): Promise<void> {
  await mapConcurrently(crds, async (rollback) => {
    const live = await findCrd(io, rollback.name, { allowStale: true });
    const versions = live ? getLaterVersions(live, rollback) : [];
    if (versions.length === 0) return;
    const reason = `Someone added ${versions.join(', ')} to the CRD ${rollback.name} after the upgrade, and the previous release cannot serve that. Nothing was reverted. To roll back, remove it from the CRD first.`;
    throw new EarlyExit({ state: 'failed', reason });
  });
}

/** Reverts `states` regardless of stage order, without a health wait. Returns the plan's notes. */
async function revertImmediately(io: RollbackContext, states: ObjectState[]): Promise<string[]> {
  const { edits, removals, notes } = planRollback(states, io.managers);
  await deleteObjects(io, removals);
  await mapConcurrently(edits, (edit) => writeWithRebase(io, edit));
  return notes;
}

/** For a step that is repeated later: ignores rejections, and rethrows if the API server is unavailable. */
function ignoreRejection(error: unknown): void {
  if (isServerUnavailable(error) || !(error instanceof ApiError || error instanceof EarlyExit)) throw error;
}

/**
 * A webhook of the new release that is down blocks the writes that come before its server's. Waiting cannot help,
 * so its server and its registration are reverted at once.
 */
function createWebhookRecovery(
  io: RollbackContext,
  { watched }: RollbackChangeSet,
  transitions: ObjectTransition[],
): (error: ApiError) => Promise<void> {
  const servers = transitions.filter(({ stage, before }) => before && SERVER_STAGES.includes(stage));
  const isOwnFailure = async ({ message }: ApiError): Promise<boolean> => {
    const name = /failed calling webhook "([^"]+)"/.exec(message)?.[1];
    const unchanged = watched.map(({ object }) => object).filter(isWebhookConfiguration);
    const configurations = [
      ...servers.map(({ after }) => after),
      ...(await mapConcurrently(unchanged, (object) => io.reader.get(object, { signal: io.signal }))),
    ];
    return (
      !name ||
      configurations.some((candidate) =>
        getRecordsAt(candidate, 'webhooks').some((hook) => hook.name === name),
      )
    );
  };
  const recoverWebhook = async (error: ApiError): Promise<void> => {
    if (!(await isOwnFailure(error))) return;
    const states = await readStates(io, servers);
    await mapConcurrently(states, (state) => revertImmediately(io, [state]).catch(ignoreRejection));
  };
  let running: Promise<void> | undefined;
  return (error) => (running ??= recoverWebhook(error).finally(() => (running = undefined)));
}

/**
 * Deletes the added custom resources that have finalizers while the controller that set them still runs, with its
 * permissions. Returns whether there were any.
 */
async function finalizeAdded(
  io: RollbackContext,
  custom: ObjectTransition[],
  builtIn: ObjectState[],
): Promise<boolean> {
  const added = custom.filter(({ before }) => !before);
  try {
    const resources = planRollback(await readStates(io, added), io.managers).removals.filter(hasFinalizers);
    if (resources.length === 0) return false;
    await deleteObjects(io, resources);
    // A workload that is down finalizes nothing, so it does not wait for those that may.
    const unhealthy = getUnhealthyWorkloads(builtIn);
    const revertible = unhealthy.filter(({ transition }) => transition.before);
    await revertImmediately(io, revertible);
    const timeout = unhealthy.length > 0 ? Math.min(io.timeout, DEGRADED_TIMEOUT_MS) : io.timeout;
    io.report(`Waiting for the finalizers of ${resources.length} custom resources`);
    await mapConcurrently(resources, (resource) =>
      io.reader.waitForDeletion(resource, { timeout, signal: io.signal }),
    );
  } catch (error) {
    if (!isExtensionFailure(error)) throw error;
  }
  return true;
}

/** An added controller is pruned only after the added resources are gone, unless it is down and cannot finalize them. */
async function waitForFinalizers(
  io: ApplyContext,
  { removals, notes }: RollbackPlan,
  states: ObjectState[],
): Promise<void> {
  const resources = removals.filter((object) => !isBuiltIn(object) && hasFinalizers(object));
  const isControllerDown = getUnhealthyWorkloads(states).some(({ transition }) => !transition.before);
  await mapConcurrently(resources, async (resource) => {
    if (!isControllerDown) return waitForDeletion(io, resource);
    if (await io.reader.waitForDeletion(resource, { timeout: 0, signal: io.signal })) return;
    notes.push(
      `${getDisplayName(resource)} is still terminating, as its controller was down. Remove its finalizers.`,
    );
  });
}

/** Waits until the terminating objects are gone, and returns the edits that create them again. */
function waitUntilRestorable(io: ApplyContext, states: Required<ObjectState>[]): Promise<ObjectChange[]> {
  return mapConcurrently(states, async ({ transition, live }) => {
    await waitForDeletion(io, live);
    return { stage: transition.stage, after: getSubject(transition) };
  });
}

/** A rollback cannot be prepared again, so on a stale write it recomputes the edit from the live object. */
async function writeWithRebase(io: RollbackContext, edit: ObjectChange): Promise<KubeObject> {
  try {
    return await writeObject(io, edit);
  } catch (error) {
    if (!(error instanceof EarlyExit) || error.progress.state !== 'stale') throw error;
  }
  const transition = { stage: edit.stage, before: edit.after, after: edit.before };
  let live = (await readStates(io, [transition]))[0]?.live;
  if (live?.metadata.deletionTimestamp && isDeletedByHop(transition)) {
    await waitForDeletion(io, live);
    live = undefined;
  }
  const rebased = getRevertEdit(transition, live, io.managers);
  return rebased ? writeWithRebase(io, rebased) : (live ?? edit.after);
}
