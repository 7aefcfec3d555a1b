import type { ProblemDetails } from '#model';

/** An error response from the hub. `message` contains the cause and the fix. */
export class HubError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly issues: NonNullable<ProblemDetails['errors']> = [],
  ) {
    super(message);
  }
}

/** The response is missing or truncated. The request may or may not have taken effect. */
export class HubUnreachableError extends Error {
  constructor(
    readonly url: string,
    reason: string,
  ) {
    super(`Cannot reach the hub at ${url} (${reason}).`);
  }
}

const TRANSIENT_STATUSES = [429, 502, 503, 504];

/** Whether a retry of the same request may succeed. */
export function isTransientError(error: unknown): error is Error {
  return (
    error instanceof HubUnreachableError ||
    (error instanceof HubError && TRANSIENT_STATUSES.includes(error.status))
  );
}
