import { setTimeout as sleep } from 'node:timers/promises';
import type { HopFailure } from '#drivers';
import { formatDuration, type Check } from '#model';
import { getHopTimeoutMs } from '#planner';
import type { WorkItem } from '#scheduler';
import { findCheckFailure, selectChecks } from '../plan/hop-validation.js';
import type { PartHopContext, ConnectedTaskContext } from './task-context.js';

const FIRST_POLL_INTERVAL_MS = 250;
const MAX_POLL_INTERVAL_MS = 5000;

/** Polls the checks of a work item whose parts are healthy, then confirms that none was reverted since `startedAt`. */
export async function verifyHop(
  taskContext: ConnectedTaskContext,
  workItem: WorkItem,
  partHops: PartHopContext[],
  startedAt: number,
): Promise<HopFailure | undefined> {
  // A driver has just seen its part's objects, though not a Helm release's history. Anything else may be stale.
  let isStale = partHops.length > 1 || workItem.phase === 'settle';
  for (const partHop of partHops) {
    const checks = selectHopChecks(taskContext, workItem, partHop);
    isStale ||= checks.length > 0 || partHop.part.helm !== undefined;
    const failure = await pollChecks(taskContext, partHop, checks, startedAt);
    if (failure) return failure;
  }
  if (!isStale) return undefined;
  const failures = await Promise.all(partHops.map((partHop) => findRevert(taskContext, partHop, startedAt)));
  return failures.find(Boolean);
}

/** A check that did not pass before the hop may need the federation's later parts, so it is deferred to finalization. */
function selectHopChecks(
  { planInput }: ConnectedTaskContext,
  { phase }: WorkItem,
  { part }: PartHopContext,
): Check[] {
  const checks = selectChecks(part, 'after');
  if (phase !== 'apply') return checks;
  return planInput.spec.allowUnhealthy ? [] : checks.filter(({ when }) => when !== 'after');
}

async function pollChecks(
  taskContext: ConnectedTaskContext,
  partHop: PartHopContext,
  checks: Check[],
  startedAt: number,
): Promise<HopFailure | undefined> {
  const { planInput, signal } = taskContext;
  const timeoutMs = getHopTimeoutMs(planInput.spec, partHop.part);
  const deadline = performance.now() + timeoutMs;
  for (
    let intervalMs = FIRST_POLL_INTERVAL_MS;
    ;
    intervalMs = Math.min(2 * intervalMs, MAX_POLL_INTERVAL_MS)
  ) {
    const reason = await findCheckFailure(partHop.driverContext, partHop.id.to, signal, checks);
    if (!reason) return undefined;
    const revert = await findRevert(taskContext, partHop, startedAt);
    if (revert) return revert;
    const remainingMs = deadline - performance.now();
    if (remainingMs <= 0) return { reason: `Not passing after ${formatDuration(timeoutMs)}. ${reason}` };
    taskContext.reportProgress(`Waiting for checks. ${reason}`);
    await sleep(Math.min(intervalMs, remainingMs), undefined, { signal });
  }
}

async function findRevert(
  { workerContext }: ConnectedTaskContext,
  { part, driverContext, id }: PartHopContext,
  startedAt: number,
): Promise<HopFailure | undefined> {
  return workerContext.getDriver(part).findRevert?.(driverContext, id.to, startedAt);
}
