import { getObjectKey, type KubeObject } from '../object.js';
import { getPlaceholders, parseSegments } from './syntax.js';
import { hasTemplatedName, type ObjectTemplate, extractNameValues } from './template.js';

/** Values for the placeholders in an object's name and namespace. */
export type NameValues = Record<string, string>;

export function listNameVariables({ object: { metadata }, envsubst }: ObjectTemplate): string[] {
  return getPlaceholders(parseSegments(`${metadata.namespace ?? ''}/${metadata.name}`, envsubst)).map(
    ({ name }) => name,
  );
}

/** The distinct sets of values with which the templated names match live objects. */
export function findInstances(templates: ObjectTemplate[], live: KubeObject[]): NameValues[] {
  const templateKeys = new Set(templates.map(({ object }) => getObjectKey(object)));
  // A name with no literal text would match every object of its kind.
  const patterns = templates
    .filter((template) => hasTemplatedName(template) && getLiteralLength(template) > 0)
    .sort((a, b) => getLiteralLength(b) - getLiteralLength(a));
  const instances = new Map<string, NameValues>();
  for (const object of patterns.length > 0 ? live : []) {
    if (templateKeys.has(getObjectKey(object))) continue;
    const values = patterns.map((pattern) => extractNameValues(pattern, object)).find((found) => found);
    if (values?.size) instances.set(JSON.stringify([...values].sort()), Object.fromEntries(values));
  }
  return [...instances.values()];
}

function getLiteralLength({ object, envsubst }: ObjectTemplate): number {
  return parseSegments(object.metadata.name, envsubst)
    .filter((segment) => typeof segment === 'string')
    .join('').length;
}
