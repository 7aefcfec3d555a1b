// A separate entry point without Node.js imports, because the dashboard bundles it.
export * from './plan-summary.js';
export * from './step-groups.js';
