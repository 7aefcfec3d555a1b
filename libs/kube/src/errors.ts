/** The API server did not respond. A write that fails with this error may or may not have been applied. */
export class UnreachableError extends Error {
  override readonly name = 'UnreachableError';
}

/** The body of a Kubernetes error response. */
export interface KubeStatus {
  kind?: string;
  code?: number;
  reason?: string;
  message?: string;
  details?: { name?: string; causes?: { field?: string; reason?: string; message?: string }[] };
  metadata?: { continue?: string };
}

/** An error response from the API server. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  /** Whether an earlier attempt of the same request failed, and may have been applied nevertheless. */
  isAfterRetry = false;

  constructor(
    /** The HTTP status. */
    readonly status: number,
    readonly body: KubeStatus,
  ) {
    super(body.message ?? `The API server responded with HTTP ${status}.`);
  }

  /** Such as `Conflict`, `AlreadyExists`, `Invalid` or `Forbidden`. */
  get reason(): string | undefined {
    return this.body.reason;
  }
}

/** A 503 for an API that a Service in the cluster serves. */
export class AggregatedApiError extends ApiError {}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Returns a `.catch` handler that maps `statuses` to undefined, and rethrows any other error. */
export function ignoreStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
    return undefined;
  };
}
