export { type Difference, diffObjects, showValue } from './diff.js';
export { getLocalChanges } from './local-changes.js';
export { immutableChanges } from './immutable.js';
export { type Conflict, type Merged, mergeObject, type MergeOptions } from './merge.js';
export { LAST_APPLIED, writable } from './writable.js';
export { isSameShared } from './same.js';
export { isAuthority } from './authority.js';
