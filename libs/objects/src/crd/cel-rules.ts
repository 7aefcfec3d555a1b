import { Environment } from '@marcbachmann/cel-js';
import { decodeBigInteger } from '../json.js';
import { isRecord } from '../object.js';
import type { SchemaConstraint } from './schema-constraints.js';
import { matchesPattern } from './pattern.js';
import { ANY_SCHEMA, getFieldSchema, getItemSchema, type OpenApiSchema, withDefaults } from './schema.js';

const RESERVED =
  /^(?:true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while)$/;
const ESCAPES: Record<string, string> = {
  __: '__underscores__',
  '.': '__dot__',
  '-': '__dash__',
  '/': '__slash__',
};

/** These formats have their own CEL types on the server. Any use of `OPAQUE` throws, so the rule passes. */
const TYPED_FORMATS = new Set(['byte', 'date', 'date-time', 'duration']);
const OPAQUE = Symbol('opaque');

let environment: Environment | undefined;

/**
 * The `x-kubernetes-validations` that `after` adds. Only a rule that evaluates to false is violated. One that
 * needs `oldSelf`, or a Kubernetes-only function, is not evaluated.
 */
export function getAddedCelRules(before: OpenApiSchema, after: OpenApiSchema): SchemaConstraint[] {
  const old = before['x-kubernetes-validations'];
  return (after['x-kubernetes-validations'] ?? [])
    .filter(({ rule }) => !/\boldSelf\b/.test(rule) && !old?.some((other) => other.rule === rule))
    .map(({ rule, message }) => {
      let program: ((context: object) => unknown) | undefined;
      return {
        text: `the rule "${(message ?? rule).replace(/\s+/g, ' ')}"`,
        isMetBy(value) {
          try {
            program ??= compileRule(rule);
            return program({ self: toCelValue(value, after) }) !== false;
          } catch {
            return true;
          }
        },
      };
    });
}

function compileRule(rule: string): (context: object) => unknown {
  environment ??= new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false })
    .registerVariable('self', 'dyn')
    .registerFunction('string.matchesRe2(string): bool', matchesPattern);
  return environment.parse(rule.replaceAll('.matches(', '.matchesRe2('));
}

function toCelValue(value: unknown, schema: OpenApiSchema): unknown {
  if (Array.isArray(value)) return value.map((item) => toCelValue(item, getItemSchema(schema)));
  if (typeof value === 'number')
    return schema.type !== 'number' && Number.isInteger(value) ? BigInt(value) : value;
  if (!isRecord(value))
    return decodeBigInteger(value) ?? (TYPED_FORMATS.has(schema.format ?? '') ? OPAQUE : value);

  const fields = Object.entries(withDefaults(value, schema)).flatMap(([key, field]) => {
    const declared = Object.hasOwn(schema.properties ?? {}, key);
    if (declared && field === null) return [];
    const converted = toCelValue(field, getFieldSchema(schema, key) ?? ANY_SCHEMA);
    // A reserved word may be written escaped or, from Kubernetes 1.31, as it is.
    const names = declared ? new Set([key, escapeIdentifier(key)]) : [key];
    return [...names].map((name) => [name, converted]);
  });
  return Object.fromEntries(fields);
}

function escapeIdentifier(key: string): string {
  return RESERVED.test(key) ? `__${key}__` : key.replace(/__|[./-]/g, (match) => ESCAPES[match] ?? match);
}
