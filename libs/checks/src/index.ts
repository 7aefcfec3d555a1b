export type { CheckContext } from './context.js';
export { runChecks } from './run.js';
export { validateChecks } from './validate.js';
