export * from './daemon-set.js';
export * from './field-managers.js';
export * from './health.js';
export * from './pods.js';
export { findStatusCondition, type HealthStatus } from './status.js';
export { isObserved } from './workloads.js';
