import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../object.js';
import { memoizePair } from '../memoize.js';
import { getAddedCelRules } from './cel-rules.js';
import { type SchemaConstraint, getAddedConstraints } from './schema-constraints.js';
import { ANY_SCHEMA, getFieldSchema, getItemSchema, type OpenApiSchema, withDefaults } from './schema.js';

/** The subtree in which a new schema is stricter than an old one. Other fields are omitted, and never visited. */
export interface SchemaRestriction {
  before: OpenApiSchema;
  /** Absent if the new schema does not declare the field, so that it is pruned. */
  after?: OpenApiSchema;
  constraints: SchemaConstraint[];
  /** Every declared field; undefined for those that are no narrower. */
  fields?: Map<string, SchemaRestriction | undefined>;
  otherFields?: SchemaRestriction;
  items?: SchemaRestriction;
}

export interface SchemaViolation {
  path: string;
  /** The violated constraint. Absent if the value would be pruned. */
  constraint?: string;
}

const NEVER_PRUNED = ['apiVersion', 'kind', 'metadata'];

/**
 * Returns undefined if `after` preserves and accepts all that `before` did. `status` is ignored: the old
 * controller would immediately rewrite removed fields, and the new controller regenerates it.
 */
export const findSchemaRestriction = memoizePair(
  (before: OpenApiSchema, after: OpenApiSchema): SchemaRestriction | undefined =>
    compareSchemas(before, after, [...NEVER_PRUNED, 'status']),
);

function compareSchemas(
  before: OpenApiSchema | undefined,
  after: OpenApiSchema | undefined,
  skipped?: string[],
): SchemaRestriction | undefined {
  if (!before || before === after || after === ANY_SCHEMA) return undefined;
  if (!after) return { before, constraints: [] };
  const restriction: SchemaRestriction = {
    before,
    after,
    constraints: [...getAddedConstraints(before, after), ...getAddedCelRules(before, after)],
  };

  if (allowsType(before, 'array') && after.items)
    restriction.items = compareSchemas(getItemSchema(before), getItemSchema(after));
  let narrower = restriction.constraints.length > 0 || Boolean(restriction.items);
  if (allowsType(before, 'object') && allowsType(after, 'object')) {
    const exempt = skipped ?? (after['x-kubernetes-embedded-resource'] ? NEVER_PRUNED : []);
    restriction.fields = new Map(exempt.map((key) => [key, undefined]));
    for (const key of [...Object.keys(before.properties ?? {}), ...Object.keys(after.properties ?? {})]) {
      if (restriction.fields.has(key)) continue;
      const field = compareSchemas(getFieldSchema(before, key), getFieldSchema(after, key));
      restriction.fields.set(key, field);
      narrower ||= Boolean(field);
    }
    restriction.otherFields = compareSchemas(getFieldSchema(before), getFieldSchema(after));
  }
  return narrower || restriction.otherFields ? restriction : undefined;
}

function allowsType(schema: OpenApiSchema, type: string): boolean {
  return schema.type ? schema.type === type : !schema['x-kubernetes-int-or-string'];
}

/** Yields the pruned and invalid fields of `value`. Paths omit list indexes and map keys, so that violations group. */
export function* findViolations(
  value: unknown,
  restriction: SchemaRestriction,
  path = '',
): Generator<SchemaViolation> {
  const { before, after, constraints, fields, otherFields, items } = restriction;
  if (value === null) return;
  if (!after) {
    if (!isEmptyOrDefault(value, before)) yield { path };
    return;
  }
  const defaulted = isRecord(value) && constraints.length > 0 ? withDefaults(value, after) : value;
  for (const constraint of constraints)
    if (!constraint.isMetBy(defaulted)) yield { path, constraint: constraint.text };

  if (items && Array.isArray(value))
    for (const item of value) yield* findViolations(item, items, `${path}[]`);
  if (!fields || !isRecord(value)) return;
  for (const [key, field] of Object.entries(value)) {
    const inner = fields.has(key) ? fields.get(key) : otherFields;
    const name = fields.has(key) || !after.additionalProperties ? key : '*';
    if (inner) yield* findViolations(field, inner, path ? `${path}.${name}` : name);
  }
}

/** Whether `value` is empty or contains only defaults from `schema`. */
function isEmptyOrDefault(value: unknown, schema: OpenApiSchema): boolean {
  if (value === null || value === '' || isDeepStrictEqual(value, schema.default)) return true;
  if (Array.isArray(value)) return value.length === 0;
  return (
    isRecord(value) &&
    Object.entries(value).every(([key, field]) => isEmptyOrDefault(field, getFieldSchema(schema, key) ?? {}))
  );
}
