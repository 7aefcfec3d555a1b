export { redactLiveValues } from './redact.js';
export { watchRollouts, type NotifierDependencies, type RolloutSnapshot } from './watch-rollouts.js';
export { MAX_REPORTED_CLUSTERS, getNewEvents } from './rollout-events.js';
export { startNotifications } from './notifications.js';
