export { waitUntilHealthy } from './wait.js';
export { listEndpointPermissions } from './endpoints.js';
export { aggregateHealth, observeHealth, probeHealth, probePart } from './observe.js';
export { executeVerified } from './verify.js';
export { getToleratedInHop, getToleratedInRollback } from './tolerated.js';
