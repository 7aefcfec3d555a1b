export { runHub, type RunningHub, type HubOptions } from './run-hub.js';
export { rotateHubKey } from './data-directory/rotate-key.js';
