import { isDeepStrictEqual } from 'node:util';
import { Backoff } from '#kube';
import { isHashDriven } from '#model';
import { isAccepted } from '#objects';
import {
  getUnhealthyReason,
  getHopTimeoutMs,
  isVersionless,
  getReportedRange,
  createUnhealthyRefusal,
  type ObservedPart,
} from '#planner';
import type { WorkItem, TaskResult, PartStep } from '#scheduler';
import { compareVersions, isAtVersion, isVersion } from '#versions';
import { observeParts, waitUntilStable } from '../observe/observe-parts.js';
import { findCheckFailure, checkCompatibility } from '../plan/hop-validation.js';
import type { PartHopContext, HopCheckpoint, ConnectedTaskContext } from './task-context.js';

const STABILITY_TIMEOUT_MS = 60_000;

/**
 * Retries `checkHopPreconditions` while the cluster recovers from this rollout's previous work item on it or its
 * federation.
 */
export async function waitUntilReady(
  taskContext: ConnectedTaskContext,
  workItem: WorkItem,
  partHops: PartHopContext[],
): Promise<TaskResult | undefined> {
  const { entry, planInput, signal, isAfterHealthyHop } = taskContext;
  const isFederated = entry.federation !== undefined;
  const timeoutMs = Math.min(
    getHopTimeoutMs(planInput.spec),
    isAfterHealthyHop ? Infinity : isFederated ? STABILITY_TIMEOUT_MS : 0,
  );
  const backoff = new Backoff(signal);
  for (;;) {
    const blockingResult = await checkHopPreconditions(taskContext, workItem, partHops);
    const isUnhealthy = blockingResult?.kind === 'refused' && blockingResult.refusal.code === 'unhealthy';
    if (!isUnhealthy || !(await backoff.waitForRetry(timeoutMs))) return blockingResult;
    taskContext.reportProgress('Waiting for the cluster to be healthy before the hop');
  }
}

/** Returns a result if the cluster has changed since the plan so that the hop must not start. */
async function checkHopPreconditions(
  taskContext: ConnectedTaskContext,
  workItem: WorkItem,
  partHops: PartHopContext[],
): Promise<TaskResult | undefined> {
  const { workerContext, connected, planInput, signal } = taskContext;
  const observed = taskContext.isAfterHealthyHop
    ? new Map<string, ObservedPart>()
    : await observeStableParts(taskContext, partHops);
  if (
    partHops.some(
      ({ step, part }) =>
        !isHashDriven(part) && hasVersionChanged(observed.get(step.part), step, workItem, planInput.target),
    )
  )
    return { kind: 'moved' };

  const upgrades = partHops.map(({ part }) => ({ part, to: workItem.to }));
  const refusal = (await checkCompatibility(workerContext, connected, planInput.product, upgrades)).find(
    (item) => !partHops.some(({ driverContext }) => isAccepted(item, driverContext)),
  );
  if (refusal) return { kind: 'refused', refusal };
  if (planInput.spec.allowUnhealthy) return undefined;

  for (const { step, driverContext } of partHops) {
    const part = observed.get(step.part);
    if (step.from === null || part?.record?.open) continue;
    const unhealthyReason =
      (part && getUnhealthyReason(part)) ?? (await findCheckFailure(driverContext, step.from, signal));
    if (unhealthyReason) return { kind: 'refused', refusal: createUnhealthyRefusal(unhealthyReason) };
  }
  return undefined;
}

/**
 * Returns a version after `to` that the cluster's ConfigMap has recorded since `stored` was written. The checkpoint
 * is then stale, as after a restore or an upgrade by another hub.
 */
export async function findSupersedingVersion(
  { record }: ConnectedTaskContext,
  { part, id: { to } }: PartHopContext,
  stored: HopCheckpoint | undefined,
): Promise<string | undefined> {
  const current = await record.getPartState(part.name);
  const version = current?.open?.to ?? current?.version;
  if (!stored || !version || isDeepStrictEqual(current, stored.previousPartState)) return undefined;
  return isVersion(version) && isVersion(to) && compareVersions(version, to) > 0 ? version : undefined;
}

function observeStableParts(
  { workerContext, connected, planInput, record, signal }: ConnectedTaskContext,
  partHops: PartHopContext[],
): Promise<Map<string, ObservedPart>> {
  const parts = partHops.map(({ part }) => part);
  const hints = new Map(partHops.map(({ step }) => [step.part, step.from]));
  const timeoutMs = planInput.spec.allowUnhealthy
    ? 0
    : Math.min(STABILITY_TIMEOUT_MS, getHopTimeoutMs(planInput.spec));
  return waitUntilStable(
    () => observeParts(workerContext, connected, { product: planInput.product, parts, record, hints }),
    timeoutMs,
    signal,
  );
}

/**
 * True if the version was changed externally. A change to `to` does not count: repeating that hop finishes and
 * verifies it.
 */
function hasVersionChanged(
  observed: ObservedPart | undefined,
  { from }: PartStep,
  { to }: WorkItem,
  target: string,
): boolean {
  if (!observed) return false;
  if (!observed.installed) return from !== null;
  if (from === null) return observed.record?.open?.from !== null && !isVersionless(observed);
  const reported = getReportedRange(observed);
  if (!reported) return false;
  return (
    (!isAtVersion(reported.lowest, from) && !isAtVersion(reported.lowest, to)) ||
    compareVersions(reported.highest, target) > 0
  );
}
