export { getHopTimeoutMs, annotateWorkItems } from './execution-plan.js';
export { withoutNoOpWorkItems } from './unversioned-path.js';
export { computeDigest } from './digest.js';
export * from './types.js';
export { InstalledVersionResolver, isVersionless, getReportedRange } from './installed-version.js';
export { assemblePlan, createSourceWarning, createEmptyPlan, withCluster, type PlanResult } from './plan.js';
export * from './requirements.js';
export {
  getUnhealthyReason,
  describeUnhealthyAtTarget,
  planClusterGroup,
  createUnhealthyRefusal,
} from './upgrade-path.js';
export { checkClusterReferences } from './selectors.js';
export { createStaleRefusal, findStaleClusters } from './staleness.js';
export { admitWorkItem, computeMedian, type EstimateInputs } from './estimate.js';
