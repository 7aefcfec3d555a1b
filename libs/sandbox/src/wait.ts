import { setTimeout as sleep } from 'node:timers/promises';

const POLL_INTERVAL_MS = 50;

/** Polls `probe` until it returns a truthy value, and returns that. Rejects if `probe` throws. */
export async function waitFor<T>(
  description: string,
  probe: () => T | Promise<T>,
  timeoutMs = 120_000,
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = performance.now() + timeoutMs;
  for (let delayMs = POLL_INTERVAL_MS; ; delayMs = Math.min(delayMs * 1.2, 5 * POLL_INTERVAL_MS)) {
    const result = await probe();
    if (result) return result as NonNullable<Exclude<T, false>>;
    if (performance.now() > deadline) throw new Error(`Waited ${timeoutMs / 1000} s for ${description}.`);
    await sleep(delayMs);
  }
}
