import { hasStatus } from './errors.js';

export interface ConflictRetryOptions {
  /** Includes the first attempt. */
  maxAttempts: number;
  /** The HTTP statuses to retry. Default: only 409. */
  statuses?: number[];
}

/**
 * Repeats a read-modify-write `operation` after a conflict, as client-go's `retry.RetryOnConflict` does, but
 * with no delay. `attempt` starts at 1. Rethrows any other error, and the conflict of the last attempt.
 */
export async function retryOnConflict<T>(
  operation: (attempt: number) => Promise<T>,
  { maxAttempts, statuses = [409] }: ConflictRetryOptions,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await operation(attempt);
    } catch (error) {
      if (attempt >= maxAttempts || !hasStatus(error, ...statuses)) throw error;
    }
  }
}
