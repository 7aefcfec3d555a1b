export { loadAuthor, publishRules, type RoleGrant } from './author-permissions.js';
export { describeStart, RolloutRepository } from './rollout-repository.js';
export { claimAndBegin, findBusyClusters, withClaimedClusters } from './cluster-claims.js';
export { PlanRepository, type StoredPlan } from './plan-repository.js';
export { createClusterJob, type RolloutState } from './rollout-state.js';
export { resetRestoredRollouts } from './restore.js';
export { getClusterLeaseName } from './lease-names.js';
