export { HubClient, RESOURCE_KINDS, type ResourceKind, type ResourceViewMap } from './client.js';
export { HubError, HubUnreachableError } from './errors.js';
export type { HttpTransport } from './http.js';
