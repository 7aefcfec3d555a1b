export * from './acceptance.js';
export * from './confidential-values.js';
export * from './image.js';
export * from './clusterctl-inventory.js';
export * from './json.js';
export * from './object.js';
export { freezeDeep, memoizePair } from './memoize.js';
export { assignNamespaces, type NamespaceOptions } from './namespaces/assign-namespaces.js';
export { bindHop, type BoundHop } from './templates/bind.js';
export { maskPlaceholders, unmaskPlaceholders } from './templates/mask.js';
export { mapStrings } from './templates/map-strings.js';
export { parseSegments } from './templates/syntax.js';
export {
  matchesTemplateName,
  hasTemplatedName,
  type ObjectTemplate,
  createTemplate,
  withVersionTag,
} from './templates/template.js';
export { type SizeLimit, parseDocuments } from './yaml/documents.js';
export { extractObjects } from './yaml/objects.js';
export * from './merge/index.js';
export * from './health/index.js';
export * from './crd/index.js';
export * from './node-plans/index.js';
