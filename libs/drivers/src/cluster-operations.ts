import type { discoverInstallations } from './discovery/index.js';
import type { changeOperator, listOperators } from './openshift/operator-settings.js';

/** Driver operations that run outside a rollout. */
export interface ClusterOperations {
  discover: typeof discoverInstallations;
  listOperators: typeof listOperators;
  changeOperator: typeof changeOperator;
}
