export { RolloutService } from './rollouts.js';
