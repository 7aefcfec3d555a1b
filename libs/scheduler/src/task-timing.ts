import type { ClusterTask } from './types.js';

const PROBE_INTERVAL = { firstMs: 1000, maxMs: 15_000 };
const RECONNECT_INTERVAL = { firstMs: 1000, maxMs: 20_000 };
/** Allows for queue latency between the time when a probe is due and its start. */
const PROBE_LATENCY_MS = 1000;
/** No task is scheduled further ahead than this, with a margin for clock skew between workers. */
const MAX_TASK_DELAY_MS = RECONNECT_INTERVAL.maxMs + 5000;

/** A `dueAt` beyond any delay that the scheduler sets means that the clock has stepped back. */
export function isTaskDue({ dueAt }: ClusterTask, now: number): boolean {
  return dueAt <= now || dueAt - now > MAX_TASK_DELAY_MS;
}

export function getReconnectDelayMs(elapsedMs: number): number {
  return getBackoffMs(elapsedMs, RECONNECT_INTERVAL);
}

/**
 * The soak task after a successful probe that took `probeMs`, or undefined if the soak is complete.
 * Only observed time counts: a late probe is credited with no more than its scheduled interval allows.
 */
export function advanceSoak(
  task: ClusterTask,
  soakMs: number,
  probeMs: number,
  now: number,
): ClusterTask | undefined {
  const { since, probedAt = since, until = probedAt, dueAt, unreachableSince } = task;
  const maxCreditMs =
    unreachableSince === undefined ? 2 * (dueAt - probedAt) + PROBE_LATENCY_MS + probeMs : 0;
  const creditMs = Math.max(0, Math.min(now - probedAt, maxCreditMs));
  const remainingMs = Math.max(0, until - probedAt - creditMs);
  // Only a probe that began after the end of the soak has seen all of it.
  if (remainingMs === 0 && dueAt >= until) return undefined;
  return {
    ...task,
    probedAt: now,
    until: now + remainingMs,
    dueAt: now + Math.min(remainingMs, getBackoffMs(soakMs - remainingMs, PROBE_INTERVAL)),
    unreachableSince: undefined,
  };
}

function getBackoffMs(elapsedMs: number, { firstMs, maxMs }: typeof PROBE_INTERVAL): number {
  return Math.min(maxMs, firstMs + Math.round(Math.max(0, elapsedMs) / 5));
}
