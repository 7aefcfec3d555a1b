export type { ClusterSecrets } from './clusters.js';
export type { Collection } from './collection.js';
export type { Job, JobHandler } from './jobs.js';
export type { Lease } from './leases.js';
export { LeaseLostError } from './leases.js';
export { Replica, type Replicated } from './replica.js';
export type * from './records.js';
export { Store, type StoreOptions } from './store.js';
export { asOutage } from './outage.js';
