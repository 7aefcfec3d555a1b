// The part of the model that does not load zod, for entry points whose startup time matters.
export * from './accept-entry.js';
export * from './backup.js';
export * from './conditions.js';
export * from './duration.js';
export * from './errors.js';
export * from './freeze.js';
export * from './generate-name.js';
export * from './limits.js';
export * from './collections.js';
export * from './loopback.js';
export * from './plan-summary.js';
export * from './selector.js';
export * from './selector-coverage.js';
export * from './source-kind.js';
export * from './target-name.js';
