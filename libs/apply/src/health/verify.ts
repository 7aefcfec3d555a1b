import type { KubeReader } from '#kube';
import { getDisplayName, isCrd, isWorkload, getObjectKey, type KubeObject } from '#objects';
import type { ExecuteOptions, ExecuteResult } from '../types.js';
import {
  type ManifestChange,
  type UpgradeChangeSet,
  type RollbackChangeSet,
  unpackTransitions,
} from '../change-set.js';
import { mapConcurrently } from '../collections.js';
import { isJob } from '../kinds.js';
import { isExpiringJob } from '../prepare/omitted-objects.js';
import { waitUntilHealthy } from './wait.js';
import { readDeletedJobResult, readJobResourceVersion } from './expired-jobs.js';
import { getWrittenVersionFields, type PlannedWrite, RevertDetector } from './reverts.js';
import { HopTracker } from './tracker.js';

export type TrackedExecuteOptions = ExecuteOptions & { reader: KubeReader; tracker: HopTracker };

type Execute = (options: TrackedExecuteOptions) => Promise<ExecuteResult>;

/** How long an object that was unhealthy before a hop may take to recover, once all the others are healthy. */
const HOP_RECOVERY_TIMEOUT_MS = 30_000;
/** In a rollback, the time for controllers to start on such an object. The result does not depend on it. */
const ROLLBACK_RECOVERY_TIMEOUT_MS = 3000;

/** Runs `execute`, a driver's own work on `change`, with the checks that span all of its stages. */
export function executeVerified(
  options: ExecuteOptions & { reader: KubeReader },
  change: ManifestChange,
  execute: Execute,
): Promise<ExecuteResult> {
  return change.direction === 'undo'
    ? executeRollback({ ...options, tracker: new HopTracker(getRollbackWrites(change)) }, change, execute)
    : executeHop(
        { ...options, tracker: new HopTracker(getHopWrites(change), change.version) },
        change,
        execute,
      );
}

function getHopWrites({ crds, edits }: UpgradeChangeSet): PlannedWrite[] {
  return [...crds.map(({ live, target }) => ({ before: live, after: target })), ...edits];
}

function getRollbackWrites({ transitions }: RollbackChangeSet): PlannedWrite[] {
  return unpackTransitions(transitions).flatMap(({ before, after }) =>
    before ? [{ before: after, after: before }] : [],
  );
}

async function executeHop(
  options: TrackedExecuteOptions,
  change: UpgradeChangeSet,
  execute: Execute,
): Promise<ExecuteResult> {
  const { reader, signal, phase } = options;
  if (phase === 'settle') return (await findRevertBeforeFinalize(options, change)) ?? execute(options);

  const expiring = change.edits.filter(({ after }) => isExpiringJob(after));
  const resourceVersion =
    expiring[0] && (await readJobResourceVersion(reader, expiring[0].after, { signal }));
  const resumed = change.watched.map(({ object }) => object).filter(isExpiringJob);
  // Nothing is removed until the checks below have passed.
  const isSplit = phase === 'both' && expiring.length + resumed.length + change.tolerated.length > 0;
  const progress = await execute(isSplit ? { ...options, phase: 'apply' } : options);
  if (progress.state !== 'healthy') return progress;

  const results = [
    ...(await mapConcurrently(expiring, (write) => verifyExpiringJob(options, write, resourceVersion))),
    await verifyResumedJobs(options, resumed, change),
    await verifyRecovery(options, change),
    await verifyVersionMarkers(options),
  ];
  const failure = results.find((result) => result !== undefined && result.state !== 'healthy');
  if (failure) return failure;
  const finalized = isSplit ? await execute({ ...options, phase: 'settle' }) : progress;
  return finalized.state === 'healthy' ? withWarnings(progress, options.tracker) : finalized;
}

async function executeRollback(
  options: TrackedExecuteOptions,
  rollback: RollbackChangeSet,
  execute: Execute,
): Promise<ExecuteResult> {
  const { reader, tracker } = options;
  const progress = await execute(options);
  if (progress.state !== 'healthy') return progress;

  const timeout = Math.min(options.timeout, ROLLBACK_RECOVERY_TIMEOUT_MS);
  await mapConcurrently(getToleratedObjects(tracker, rollback), async (object) => {
    const objectTracker = new HopTracker([]);
    const outcome = await waitUntilHealthy(reader, [object], { ...options, tracker: objectTracker, timeout });
    const warnings = [...objectTracker.warnings.values()];
    if (outcome.state !== 'healthy')
      warnings.unshift(`${getDisplayName(object)} is not healthy, as before the hop`);
    if (warnings.length > 0) tracker.warnings.set(getObjectKey(object), warnings.join('; '));
  });
  return withWarnings(progress, tracker);
}

function withWarnings(
  progress: Extract<ExecuteResult, { state: 'healthy' }>,
  tracker: HopTracker,
): ExecuteResult {
  const warnings = [...(progress.warnings ?? []), ...tracker.warnings.values()];
  return warnings.length > 0 ? { ...progress, warnings } : progress;
}

function getToleratedObjects(tracker: HopTracker, { tolerated }: ManifestChange): KubeObject[] {
  return tracker.objects.filter((object) => tolerated.includes(getObjectKey(object)) && !isJob(object));
}

/** These objects were unhealthy before the hop. If they still are, it is `unverified` and not rolled back. */
async function verifyRecovery(
  options: TrackedExecuteOptions,
  change: UpgradeChangeSet,
): Promise<ExecuteResult | undefined> {
  const objects = getToleratedObjects(options.tracker, change);
  if (objects.length === 0) return undefined;
  const timeout = Math.min(options.timeout, HOP_RECOVERY_TIMEOUT_MS);
  const outcome = await waitUntilHealthy(options.reader, objects, {
    ...options,
    timeout,
    tracker: undefined,
  });
  if (outcome.state === 'healthy') return undefined;
  return { state: 'unverified', reason: `${outcome.reason}. It was not healthy before the hop either` };
}

/** Helm creates a chart's Jobs itself, so one with a TTL may have been deleted before any wait saw it. */
async function verifyExpiringJob(
  options: TrackedExecuteOptions,
  { after: job, live: previous }: UpgradeChangeSet['edits'][number],
  resourceVersion: string | undefined,
): Promise<ExecuteResult | undefined> {
  const { reader, signal, tracker } = options;
  if (tracker.getDetector(job)) return undefined;
  const live = await reader.get(job, { signal });
  if (live) return waitUntilHealthy(reader, [live], options);

  const matchesUid = (uid: unknown): boolean => uid !== previous?.metadata.uid;
  const status = await readDeletedJobResult(reader, job, { resourceVersion, matchesUid, signal });
  if (status?.state === 'failed')
    return { state: 'failed', reason: `${getDisplayName(job)}: ${status.message}` };
  // Helm does not run again for a release at the target version, so a retry could not find the result.
  if (!status)
    tracker.warnings.set(getObjectKey(job), `${getDisplayName(job)} was deleted before its result was seen`);
  return undefined;
}

/** `jobs` have a TTL and were live when the hop was prepared. An earlier worker may have created them. */
async function verifyResumedJobs(
  options: TrackedExecuteOptions,
  jobs: KubeObject[],
  { tolerated }: UpgradeChangeSet,
): Promise<ExecuteResult | undefined> {
  const unseen = jobs.filter((job) => !options.tracker.getDetector(job));
  if (unseen.length === 0) return undefined;
  return waitUntilHealthy(options.reader, unseen, { ...options, tolerate: new Set(tolerated) });
}

/** A short wait does not watch objects without a health status, so those with a version are read again. */
async function verifyVersionMarkers({
  reader,
  signal,
  tracker,
}: TrackedExecuteOptions): Promise<ExecuteResult | undefined> {
  const reasons = await mapConcurrently(tracker.objects, async (object) => {
    const detector = tracker.getDetector(object);
    if (!detector?.hasVersionFields || isWorkload(object)) return [];
    const live = await reader.get(object, { signal, metadataOnly: isCrd(object) });
    const revert = live ? detector.findRevert(live) : 'it has been deleted';
    return revert ? [`${getDisplayName(object)}: ${revert}`] : [];
  });
  const [reason] = reasons.flat();
  return reason ? { state: 'failed', reason } : undefined;
}

/** The finalize phase prunes what the previous release needs, so the new one must not have been reverted. */
async function findRevertBeforeFinalize(
  { reader, signal }: TrackedExecuteOptions,
  change: UpgradeChangeSet,
): Promise<ExecuteResult | undefined> {
  // This phase is prepared from the live objects, so there is normally no version left to write.
  const pending = getHopWrites(change).filter(
    (write) => write.before && !isJob(write.after) && getWrittenVersionFields(write).length > 0,
  );
  const reasons = await mapConcurrently(pending, async (write) => {
    const live = await reader.get(write.after, { signal });
    const revert = live && new RevertDetector(write, live, change.version).findRevert(live);
    return revert ? [`${getDisplayName(write.after)}: ${revert}`] : [];
  });
  const [reason] = reasons.flat();
  return reason ? { state: 'failed', reason } : undefined;
}
