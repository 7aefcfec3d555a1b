import { raceWithSignal, ApiError, hasStatus, isTransientError } from '#kube';
import { formatList, RefusalError } from '#model';
import { getDisplayName, getGroupKind, isWorkload, type KubeObject } from '#objects';
import type { ExecuteResult } from '../types.js';
import type { ManifestChange, UpgradeChangeSet } from '../change-set.js';
import { mapConcurrently } from '../collections.js';
import { applyCrd, finalizeCrd } from '../crd/index.js';
import { isBinding, isBuiltIn, isRole, isService, getDefinedKind, dependsOnServers } from '../kinds.js';
import { EarlyExit } from './early-exit.js';
import { waitForCaInjection } from './ca-injection.js';
import { hasFinalizers, deleteObjects, deleteAndFinalize } from './prune.js';
import { retryExtensionFailures, withRetries } from './retry.js';
import { rollBackHop } from './rollback.js';
import { applyStages, requireHealthy, type HealthyResult } from './apply-stages.js';
import type { ApplyContext } from './context.js';

/** Executes a whole hop phase. Every wait has a timeout, and every write is idempotent. */
export function executeChange(io: ApplyContext, change: ManifestChange): Promise<ExecuteResult> {
  const running = change.direction === 'undo' ? rollBackHop(io, change) : executeUpgrade(io, change);
  // Writes take the signal, but some reads do not, and they must not delay a rollback.
  return raceWithSignal(running, io.signal).catch((error: unknown) =>
    hasStatus(error, 409) && change.direction === 'forward' ? { state: 'stale' } : toExecuteResult(error),
  );
}

/** Rethrows transient errors, which the engine retries, and HTTP 401, on which it waits for new credentials. */
export function toExecuteResult(error: unknown): ExecuteResult {
  if (error instanceof EarlyExit) return error.progress;
  if (isTransientError(error) || hasStatus(error, 401)) throw error;
  if (error instanceof RefusalError || error instanceof ApiError)
    return { state: 'failed', reason: error.message };
  throw error;
}

async function executeUpgrade(options: ApplyContext, change: UpgradeChangeSet): Promise<HealthyResult> {
  const io = withRetries(options, retryExtensionFailures(options));
  const healthy: HealthyResult = io.phase === 'settle' ? { state: 'healthy' } : await applyHop(io, change);
  if (io.phase !== 'apply') await finalizeHop(io, change);
  return healthy;
}

/**
 * Deletes the dropped custom resources that have finalizers before a hop that changes controllers, permissions or
 * their CRD: the next release need not be able to finalize a kind of which it adds no object.
 */
export async function finalizeDropped(
  io: ApplyContext,
  { removals, edits, crds }: UpgradeChangeSet,
): Promise<void> {
  const changesControllers = edits.some(
    ({ before, after }) => before && (isWorkload(after) || isRole(after) || isBinding(after)),
  );
  const addedKinds = new Set(edits.filter(({ before }) => !before).map(({ after }) => getGroupKind(after)));
  const changedKinds = new Set(crds.map(({ target }) => getDefinedKind(target)));
  const resources = removals.filter((object) => {
    const kind = getGroupKind(object);
    const isAtRisk = !addedKinds.has(kind) && (changesControllers || changedKinds.has(kind));
    return isAtRisk && !isBuiltIn(object) && hasFinalizers(object);
  });
  if (resources.length > 0) io.report(`Removing ${formatList(resources.map(getDisplayName))}`);
  await deleteAndFinalize(io, resources);
}

async function applyHop(io: ApplyContext, change: UpgradeChangeSet): Promise<HealthyResult> {
  await finalizeDropped(io, change);
  const crds = change.crds.filter(({ writes }) => writes);
  if (crds.length > 0) io.report(`Writing ${formatList(crds.map(({ target }) => getDisplayName(target)))}`);
  const written = await mapConcurrently(crds, ({ live, target }) => applyCrd(io.reader, live, target, io));
  await requireHealthy(io, written);
  const healthy = await applyStages(io, change);
  await waitForCaInjection(io, written);
  return healthy;
}

async function finalizeHop(
  io: ApplyContext,
  { crds, removals, version, validation }: UpgradeChangeSet,
): Promise<void> {
  await mapConcurrently(
    crds.filter(({ needsFinalize }) => needsFinalize),
    ({ target }) => finalizeCrd(io.reader, target, io, { version, isAccepted: validation.isAccepted }),
  );
  if (removals.length > 0) io.report(`Removing ${formatList(removals.map(getDisplayName))}`);
  const rest = removals.filter((object) => !isFinalizedByController(object));
  await deleteAndFinalize(io, removals.filter(isFinalizedByController));
  await deleteObjects(io, rest.filter(dependsOnServers));
  await deleteObjects(
    io,
    rest.filter((object) => !dependsOnServers(object)),
  );
}

/** On other built-in kinds, a finalizer only protects an object in use, and is removed after the workloads. */
function isFinalizedByController(object: KubeObject): boolean {
  return !isBuiltIn(object) || (hasFinalizers(object) && (isService(object) || object.kind === 'Ingress'));
}
