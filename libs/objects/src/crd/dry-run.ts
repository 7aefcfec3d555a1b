import { isSameJson } from '../merge/deep-equal.js';
import { memoizePair } from '../memoize.js';
import { type Crd, findCrdVersion, withSpec } from './crd.js';
import { toWritableCrd } from './migration-plan.js';
import type { OpenApiSchema } from './schema.js';

/** These keywords refer to nested fields, so a schema that has one must be sent in full. */
const SUBTREE_KEYWORDS = [
  'x-kubernetes-validations',
  'x-kubernetes-list-map-keys',
  'default',
  'enum',
  'allOf',
  'anyOf',
  'oneOf',
  'not',
];

/**
 * Reduces `target` for a dry run. Schema validation is the API server's most expensive operation, so the fields
 * that it already accepted in `known` are omitted. The result is identical for identical clusters.
 */
export function buildDryRunCrd(known: Crd | undefined, target: Crd): Crd {
  const { apiVersion, kind, metadata } = toWritableCrd(undefined, target);
  const versions = target.spec.versions.map((version) => {
    const old =
      known && (findCrdVersion(known, version.name) ?? known.spec.versions.at(-1))?.schema?.openAPIV3Schema;
    const schema = version.schema?.openAPIV3Schema;
    if (!old || !schema || version.selectableFields) return version;
    return { ...version, schema: { openAPIV3Schema: getChangedSchemaCached(old, schema) } };
  });
  const { name, labels, annotations } = metadata;
  const minimalCrd = { apiVersion, kind, metadata: { name, labels, annotations }, spec: target.spec };
  // The CA bundle differs from cluster to cluster, and a new CRD may not preserve unknown fields.
  const { webhook } = target.spec.conversion ?? {};
  const conversion = webhook && {
    ...target.spec.conversion,
    webhook: { ...webhook, clientConfig: { ...webhook.clientConfig, caBundle: undefined } },
  };
  return withSpec(minimalCrd, { versions, conversion, preserveUnknownFields: undefined });
}

const getChangedSchemaCached = memoizePair(getChangedSchema);

function getChangedSchema(old: OpenApiSchema, schema: OpenApiSchema): OpenApiSchema {
  if (SUBTREE_KEYWORDS.some((keyword) => keyword in schema)) return schema;
  const part = { ...schema };
  if (schema.items && old.items) part.items = getChangedSchema(old.items, schema.items);
  if (schema.properties) {
    const changed = Object.entries(schema.properties).flatMap(([key, field]) => {
      const before = old.properties?.[key];
      if (isSameJson(before, field)) return [];
      return [[key, before ? getChangedSchema(before, field) : field]];
    });
    // An embedded resource must declare some field.
    if (changed.length > 0 || !schema['x-kubernetes-embedded-resource'])
      part.properties = Object.fromEntries(changed);
  }
  return part;
}
