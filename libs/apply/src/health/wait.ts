import { setTimeout as sleep } from 'node:timers/promises';
import { ignoreStatus, type ResourceQuery, type KubeReader } from '#kube';
import { formatDuration } from '#model';
import { isCrd, isWorkload, getObjectKey, type KubeObject } from '#objects';
import type { ExecuteOptions, ExecuteResult } from '../types.js';
import { mapConcurrently } from '../collections.js';
import {
  DaemonSetAssessor,
  describeSkippedNodes,
  needsNodeAssessment,
  NODE_QUERY,
  type NodeScope,
} from './daemon-sets.js';
import type { ServiceName } from './endpoints.js';
import { diagnoseFailure } from './diagnostics.js';
import {
  createRevertTargets,
  type WaitTarget,
  createWaitTargets,
  findUnservedVersion,
} from './wait-targets.js';
import type { HopTracker } from './tracker.js';
import {
  describeResult,
  findByState,
  isDecided,
  type TargetResult,
  RECHECK_INTERVAL_MS,
  watchTargets,
  type WatchOptions,
} from './watch.js';

export type HealthWaitResult = Extract<ExecuteResult, { state: 'healthy' | 'unverified' | 'failed' }>;

export interface HealthWaitOptions
  extends Pick<ExecuteOptions, 'timeout'>, Partial<Pick<ExecuteOptions, 'writer' | 'signal' | 'report'>> {
  /** Services that must have a ready endpoint, besides those of the webhook configurations among the objects. */
  endpoints?: ServiceName[];
  /** Keys or UIDs of objects that are not waited for. */
  tolerate?: ReadonlySet<string>;
  /** Set in a hop or a rollback. The wait then also fails if what an earlier stage wrote is reverted or breaks. */
  tracker?: HopTracker;
  /** Default: that of `tracker`, or else the nodes that are not Ready when the wait begins. */
  nodeScope?: NodeScope;
}

/** Pods are watched only for objects that are still unhealthy after this delay. */
const POD_WATCH_DELAY_MS = 1000;

/** Waits until all `objects` are healthy, one of them fails, or `timeout` elapses. */
export async function waitUntilHealthy(
  reader: KubeReader,
  objects: KubeObject[],
  waitOptions: HealthWaitOptions,
): Promise<HealthWaitResult> {
  const { timeout, signal, tracker } = waitOptions;
  const deadline = Date.now() + timeout;
  const awaited = (tracker?.track(objects) ?? objects).filter(
    (object) =>
      !waitOptions.tolerate?.has(getObjectKey(object)) &&
      !waitOptions.tolerate?.has(object.metadata.uid ?? ''),
  );
  const targets = await createWaitTargets(reader, awaited, waitOptions.endpoints ?? [], { signal, tracker });
  const nodeScope = waitOptions.nodeScope ?? tracker?.nodeScope ?? { sinceMs: Date.now(), isUpgrade: false };
  const assessor = new DaemonSetAssessor(reader, nodeScope, { signal });

  let results = await watchTargets(reader, targets, {
    ...waitOptions,
    timeout: Math.min(timeout, POD_WATCH_DELAY_MS),
  });
  const mayBeBlockedByNodes = ({ object, status }: TargetResult): boolean =>
    status.state === 'unverified' && needsNodeAssessment(object);
  if (!isDecided(results) || (!findByState(results, 'failed') && results.some(mayBeBlockedByNodes)))
    results = await watchInDetail(reader, targets, { ...waitOptions, assessor }, deadline);
  if (tracker) await recordSkippedNodes(tracker, results, assessor);
  if (results.every(({ status }) => status.state === 'healthy' || status.state === 'idle')) {
    results.push(...(await waitUntilServed(reader, awaited.filter(isCrd), deadline, signal)));
  }

  const reverted = results.find(({ status }) => status.isReverted);
  if (reverted) return { state: 'failed', reason: describeResult(reverted) };
  const failed = findByState(results, 'failed');
  const unhealthy = failed ?? findByState(results, 'progressing');
  if (unhealthy) {
    const failure = await diagnoseFailure(reader, unhealthy.object, unhealthy.status, {
      podFailure: unhealthy.podFailure,
      signal,
    });
    const late = failed ? '' : `Not healthy after ${formatDuration(timeout)}. `;
    return { state: 'failed', ...failure, reason: late + failure.reason };
  }
  const unverified = results.filter(({ status }) => status.state === 'unverified');
  if (unverified.length > 0)
    return { state: 'unverified', reason: unverified.map(describeResult).join('; ') };

  const workloads = results.filter(({ object }) => isWorkload(object));
  if (workloads.length === 0) return { state: 'healthy' };
  return { state: 'healthy', workloads: findByState(workloads, 'healthy') ? 'running' : 'idle' };
}

/** Also watches pods, nodes and the objects without a health status, where the credential is permitted to. */
async function watchInDetail(
  reader: KubeReader,
  targets: WaitTarget[],
  options: WatchOptions & Pick<HealthWaitOptions, 'tracker'>,
  deadline: number,
): Promise<TargetResult[]> {
  const revertTargets = options.tracker ? createRevertTargets(options.tracker, targets) : [];
  const watchWithOptions = (
    extraTargets: WaitTarget[],
    details: Partial<WatchOptions>,
  ): Promise<TargetResult[]> =>
    watchTargets(reader, [...targets, ...extraTargets], {
      ...options,
      ...details,
      timeout: deadline - Date.now(),
    });
  const complete = await watchWithOptions(revertTargets, { withPods: true }).catch(ignoreStatus(403));
  if (complete) return complete;

  const [allowed, canWatchNodes] = await Promise.all([
    mapConcurrently(revertTargets, async (target) =>
      (await canWatch(reader, target.query)) ? [target] : [],
    ),
    canWatch(reader, NODE_QUERY),
  ]);
  const assessor = canWatchNodes ? options.assessor : undefined;
  const partial = await watchWithOptions(allowed.flat(), { withPods: true, assessor }).catch(
    ignoreStatus(403),
  );
  // Pods only reveal a failure sooner, so the wait continues without permission to watch them.
  return partial ?? watchWithOptions(allowed.flat(), { assessor: undefined });
}

async function canWatch(reader: KubeReader, query: ResourceQuery): Promise<boolean> {
  const resource = await reader.resource(query);
  if (!resource) return false;
  const scope = {
    group: resource.group,
    resource: resource.plural,
    namespace: query.namespace,
    name: query.name,
  };
  return (await reader.findDeniedAccess(['list', 'watch'].map((verb) => ({ ...scope, verb })))).length === 0;
}

async function recordSkippedNodes(
  tracker: HopTracker,
  results: TargetResult[],
  assessor: DaemonSetAssessor,
): Promise<void> {
  await mapConcurrently(results, async ({ object, status, skippedNodes }) => {
    // If the DaemonSet's own status ended the wait, nodes have not been read.
    const isUnassessed = !skippedNodes && status.state === 'healthy' && needsNodeAssessment(object);
    const nodeNames = isUnassessed ? (await assessor.readAndAssess(object))?.skippedNodes : skippedNodes;
    if (nodeNames?.length)
      tracker.warnings.set(getObjectKey(object), describeSkippedNodes(object, nodeNames));
    else tracker.warnings.delete(getObjectKey(object));
  });
}

/** Discovery cannot be watched. It follows a CRD's Established condition within moments. */
async function waitUntilServed(
  reader: KubeReader,
  crds: KubeObject[],
  deadline: number,
  signal?: AbortSignal,
): Promise<TargetResult[]> {
  for (let delayMs = 20; ; delayMs = Math.min(2 * delayMs, RECHECK_INTERVAL_MS)) {
    const missing = await Promise.all(crds.map((crd) => findUnservedVersion(reader, crd)));
    const late = crds.flatMap((object, index): TargetResult[] =>
      missing[index]
        ? [{ object, status: { state: 'progressing', message: `${missing[index]} is not served` } }]
        : [],
    );
    if (late.length === 0 || Date.now() >= deadline) return late;
    await sleep(delayMs, undefined, { signal });
  }
}
