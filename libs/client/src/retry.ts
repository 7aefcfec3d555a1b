const INITIAL_DELAY_MS = 100;
const MAX_DELAY_MS = 2000;

/** Waits with exponential backoff. `failureCount` counts consecutive failures. */
export function waitWithBackoff(failureCount: number, signal?: AbortSignal): Promise<void> {
  return waitForDelay(Math.min(INITIAL_DELAY_MS * 2 ** failureCount, MAX_DELAY_MS), signal);
}

/** Rejects with `signal.reason` as soon as `signal` aborts. */
export function waitForDelay(delayMs: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      clearTimeout(timer);
      reject(signal?.reason as Error);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener('abort', abort);
      resolve();
    }, delayMs);
    signal?.addEventListener('abort', abort, { once: true });
  });
}

export interface RetryOptions {
  /** Cancels the operation, which then rejects with `signal.reason`. */
  signal?: AbortSignal;
  /** Called once per outage of the hub. Retries continue. */
  onDisconnect?(error: Error): void;
}
