import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { decodeBigInteger } from '../json.js';
import { isRecord } from '../object.js';
import { matchesPattern } from './pattern.js';
import { type OpenApiSchema, withDefaults } from './schema.js';

export interface SchemaConstraint {
  /** Completes "the new schema demands ...". */
  text: string;
  isMetBy(value: unknown): boolean;
}

interface Keyword<Limit = never> {
  isSatisfied(value: unknown, limit: Limit, schema: OpenApiSchema): boolean;
  /** Whether the `old` limit implies the new `limit`. Default: only if they are equal. */
  isImplied?(old: Limit, limit: Limit): boolean;
}

type Measure = (value: unknown) => number | undefined;

const toNumber: Measure = (value) => {
  const number = decodeBigInteger(value) ?? value;
  return typeof number === 'number' || typeof number === 'bigint' ? Number(number) : undefined;
};
const isString = (value: unknown): value is string =>
  typeof value === 'string' && toNumber(value) === undefined;
const getLength: Measure = (value) => (isString(value) ? Array.from(value).length : undefined);
const countItems: Measure = (value) => (Array.isArray(value) ? value.length : undefined);
const countFields: Measure = (value) => (isRecord(value) ? Object.keys(value).length : undefined);

const TYPES: Record<string, (value: unknown) => boolean> = {
  object: isRecord,
  array: Array.isArray,
  string: isString,
  boolean: (value) => typeof value === 'boolean',
  number: (value) => toNumber(value) !== undefined,
  integer: (value) => Number.isInteger(toNumber(value)),
};

/** Each check accepts at least what the API server accepts. Unlisted formats always pass. */
const FORMATS: Record<string, (text: string) => boolean> = {
  'date-time': (text) => /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/i.test(text),
  date: (text) => /^\d{4}-\d\d-\d\d$/.test(text),
  duration: (text) => /\d/.test(text),
  byte: (text) => /^[\w+/=\s-]*$/.test(text),
  uuid: (text) => /^[\da-f]{32}$/i.test(text.replaceAll('-', '')),
  ipv4: (text) => /(?:^|:)\d+\.\d+\.\d+\.\d+$/.test(text),
  ipv6: (text) => isIP(text) === 6,
  cidr: (text) => /^[\da-f.:]+\/\d+$/i.test(text),
};

function createBoundKeyword(measure: Measure, sign: 1 | -1, exclusive?: string): Keyword<number> {
  return {
    isSatisfied(value, limit, schema) {
      const size = measure(value);
      if (size === undefined) return true;
      const margin = sign * (Number(toNumber(limit)) - size);
      return exclusive && schema[exclusive] ? margin > 0 : margin >= 0;
    },
    isImplied: (old, limit) => sign * (limit - old) >= 0,
  };
}

const includesValue = (values: unknown[], value: unknown): boolean =>
  values.some((other) => isDeepStrictEqual(other, value));

const KEYWORDS: Record<string, Keyword> = {
  type: {
    isSatisfied: (value, type: string) => TYPES[type]?.(value) ?? true,
    isImplied: (old: string, type: string) => old === 'integer' && type === 'number',
  },
  enum: {
    isSatisfied: (value, values: unknown[]) => values.length === 0 || includesValue(values, value),
    isImplied: (old: unknown[], values: unknown[]) => old.every((value) => includesValue(values, value)),
  },
  pattern: { isSatisfied: (value, pattern: string) => !isString(value) || matchesPattern(value, pattern) },
  format: { isSatisfied: (value, format: string) => !isString(value) || (FORMATS[format]?.(value) ?? true) },
  maximum: createBoundKeyword(toNumber, 1, 'exclusiveMaximum'),
  minimum: createBoundKeyword(toNumber, -1, 'exclusiveMinimum'),
  maxLength: createBoundKeyword(getLength, 1),
  minLength: createBoundKeyword(getLength, -1),
  maxItems: createBoundKeyword(countItems, 1),
  minItems: createBoundKeyword(countItems, -1),
  maxProperties: createBoundKeyword(countFields, 1),
  minProperties: createBoundKeyword(countFields, -1),
  multipleOf: {
    isSatisfied(value, factor: number) {
      const times = (toNumber(value) ?? 0) / factor;
      return Math.abs(times - Math.round(times)) < 1e-9;
    },
  },
  'x-kubernetes-int-or-string': {
    isSatisfied: (value, isEnabled: boolean) =>
      !isEnabled || isString(value) || Number.isInteger(toNumber(value)),
  },
  'x-kubernetes-list-type': {
    isSatisfied(value, type: string, schema) {
      if (type === 'atomic' || !Array.isArray(value)) return true;
      const keys = schema['x-kubernetes-list-map-keys'];
      const identities = value.map((item) => {
        const defaulted = isRecord(item) ? withDefaults(item, schema.items ?? {}) : undefined;
        return JSON.stringify(keys && defaulted ? keys.map((key) => defaulted[key]) : item);
      });
      return new Set(identities).size === value.length;
    },
  },
  allOf: {
    isSatisfied: (value, all: OpenApiSchema[]) => all.every((schema) => matchesSchema(schema, value)),
  },
  anyOf: { isSatisfied: (value, any: OpenApiSchema[]) => any.some((schema) => matchesSchema(schema, value)) },
  oneOf: {
    isSatisfied: (value, one: OpenApiSchema[]) =>
      one.filter((schema) => matchesSchema(schema, value)).length === 1,
  },
  not: { isSatisfied: (value, schema: OpenApiSchema) => !matchesSchema(schema, value) },
};

/** For each keyword, the sibling keyword that modifies its meaning. */
const MODIFIER_KEYWORDS: Record<string, string> = {
  maximum: 'exclusiveMaximum',
  minimum: 'exclusiveMinimum',
  'x-kubernetes-list-type': 'x-kubernetes-list-map-keys',
};

/** The constraints that `after` adds to `before` for the value itself, excluding its fields. */
export function getAddedConstraints(before: OpenApiSchema, after: OpenApiSchema): SchemaConstraint[] {
  const constraints: SchemaConstraint[] = [];
  for (const [name, limit] of Object.entries(after) as [string, never][]) {
    const keyword = Object.hasOwn(KEYWORDS, name) ? KEYWORDS[name] : undefined;
    if (!keyword || limit === null || (name === 'x-kubernetes-list-type' && limit === 'atomic')) continue;
    if (name === 'format' && !Object.hasOwn(FORMATS, limit)) continue;
    const old = before[name] as never;
    const modifier = MODIFIER_KEYWORDS[name];
    const implied =
      old !== undefined &&
      (isDeepStrictEqual(old, limit) || keyword.isImplied?.(old, limit)) &&
      (!modifier || isDeepStrictEqual(before[modifier] || undefined, after[modifier] || undefined));
    if (implied) continue;
    const limitText = JSON.stringify(limit);
    const text = `${name} ${limitText.length > 120 ? `${limitText.slice(0, 120)}…` : limitText}`;
    constraints.push({ text, isMetBy: (value) => keyword.isSatisfied(value, limit, after) });
  }
  for (const key of after.required ?? []) {
    if (before.required?.includes(key) || after.properties?.[key]?.default !== undefined) continue;
    constraints.push({
      text: `the field "${key}"`,
      isMetBy: (value) => !isRecord(value) || Object.hasOwn(value, key),
    });
  }
  return constraints;
}

/** For the branches of allOf, anyOf, oneOf and not, which neither prune nor default. */
function matchesSchema(schema: OpenApiSchema, value: unknown): boolean {
  if (!getAddedConstraints({}, schema).every((constraint) => constraint.isMetBy(value))) return false;
  const { items, properties = {} } = schema;
  if (Array.isArray(value)) return !items || value.every((item) => matchesSchema(items, item));
  if (!isRecord(value)) return true;
  return Object.entries(properties).every(
    ([key, field]) => !Object.hasOwn(value, key) || matchesSchema(field, value[key]),
  );
}
