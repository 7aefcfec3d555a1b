export { computePlanHash, computeSecretHash, toImageTag } from './hash.js';
export { getAwaitedPlan, getNodePlanSet, type NodePlanSet } from './plan-set.js';
export {
  parseGoDuration,
  type DrainSpec,
  type LabelSelector,
  type NodePlan,
  type PlanContainer,
} from './schema.js';
export { joinTarget, findPlanVersion } from './target.js';
export { getNextPlanOpening } from './window.js';
