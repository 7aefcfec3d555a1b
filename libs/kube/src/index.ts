export * from './connect.js';
export { runCredentialPlugin } from './credentials.js';
export type { ExecEntry } from './kubeconfig.js';
export { AggregatedApiError, ApiError, hasStatus, ignoreStatus, UnreachableError } from './errors.js';
export { retryOnConflict } from './retry-on-conflict.js';
export { raceWithSignal } from './timeout.js';
export { Backoff, isExtensionFailure, isServerUnavailable, isTransientError } from './transient.js';
export type * from './types.js';
