import { setTimeout as sleep } from 'node:timers/promises';
import { AggregatedApiError, ApiError, UnreachableError } from './errors.js';

const INITIAL_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 1000;

/** Rejections of the request's content that the API server reports with a 5xx status. */
const PERMANENT_REJECTION =
  /denied the request|failed to create typed|request is too large|larger than max|Request entity too large/;
const WEBHOOK_FAILURE = /failed calling webhook|conversion webhook for .* (?:failed|returned)/;

/** Whether the same request may succeed later: no response, a 429 or a 5xx. */
export function isTransientError(error: unknown): boolean {
  if (error instanceof UnreachableError) return true;
  if (!(error instanceof ApiError)) return false;
  return (error.status === 429 || error.status >= 500) && !PERMANENT_REJECTION.test(error.message);
}

/**
 * Whether the API server is up, but a webhook or an aggregated API behind it is not. Such an error is transient
 * too, though it lasts for as long as the release that serves the extension is broken.
 */
export function isExtensionFailure(error: unknown): boolean {
  if (error instanceof AggregatedApiError) return true;
  return error instanceof ApiError && isTransientError(error) && WEBHOOK_FAILURE.test(error.message);
}

/** Whether the API server itself is unavailable, so that the error says nothing about the request. */
export function isServerUnavailable(error: unknown): boolean {
  return isTransientError(error) && !isExtensionFailure(error);
}

/** Exponential delays between the attempts of one operation, timed from its first failure. */
export class Backoff {
  private delayMs = INITIAL_BACKOFF_MS;
  private firstFailureAt?: number;

  constructor(private readonly signal?: AbortSignal) {}

  /** Sleeps until the next attempt is due. Returns false at once if the operation has failed for `timeoutMs`. */
  async waitForRetry(timeoutMs: number): Promise<boolean> {
    const { delayMs, signal } = this;
    this.firstFailureAt ??= performance.now();
    const remainingMs = this.firstFailureAt + timeoutMs - performance.now();
    if (remainingMs <= 0) return false;
    this.delayMs = Math.min(2 * delayMs, MAX_BACKOFF_MS);
    await sleep(Math.min(delayMs, remainingMs), undefined, { signal }).catch(() => signal?.throwIfAborted());
    return true;
  }
}
