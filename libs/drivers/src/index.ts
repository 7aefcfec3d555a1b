export type * from './driver.js';
export type { ClusterOperations } from './cluster-operations.js';
