import { setTimeout as sleep } from 'node:timers/promises';

interface PeriodicOptions {
  /** The delay between the end of one run and the start of the next. */
  intervalMs: number;
  /** Replaces `intervalMs` after a failed run. */
  retryDelayMs?: number;
  signal: AbortSignal;
  /** Not called once `signal` has aborted. */
  onError(error: unknown): void;
}

/** Runs `task` now and then repeatedly, never concurrently. Resolves when `signal` has aborted and the last run has ended. */
export async function runPeriodically(
  task: () => Promise<unknown>,
  { intervalMs, retryDelayMs = intervalMs, signal, onError }: PeriodicOptions,
): Promise<void> {
  while (!signal.aborted) {
    let delayMs = intervalMs;
    try {
      await task();
    } catch (error) {
      if (!signal.aborted) onError(error);
      delayMs = retryDelayMs;
    }
    await sleep(delayMs, undefined, { signal }).catch(() => {});
  }
}
