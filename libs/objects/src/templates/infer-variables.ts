import { isCrd, isRecord, getValueAt } from '../object.js';
import { matchSegments, type Placeholder, getPlaceholders, parseSegments } from './syntax.js';
import { mayHoldPlaceholder, type ObjectTemplate } from './template.js';

export type VariableValue = string | number | boolean;

/** Each placeholder of the template, in order, with the value at the same location in `other`. */
function readPlaceholders(
  { object, open, envsubst }: ObjectTemplate,
  other: unknown,
): [Placeholder, VariableValue][] {
  const found: [Placeholder, VariableValue][] = [];
  const hasPlaceholder = (value: unknown): value is string =>
    typeof value === 'string' && mayHoldPlaceholder(value, envsubst);
  const matchesTemplate = (pattern: string, text: unknown): boolean =>
    hasPlaceholder(pattern)
      ? typeof text === 'string' && !!matchSegments(parseSegments(pattern, envsubst), text)
      : pattern === text;

  const readText = (pattern: string, actual: unknown): void => {
    const segments = parseSegments(pattern, envsubst);
    const [only] = segments.length === 1 ? getPlaceholders(segments) : [];
    if (typeof actual === 'string')
      found.push(...(matchSegments(segments, actual) ?? readLines(pattern, actual)));
    else if (only && (typeof actual === 'number' || typeof actual === 'boolean')) found.push([only, actual]);
  };

  /** Matches line by line, since an embedded file is often edited locally. */
  const readLines = (pattern: string, actual: string): [Placeholder, string][] => {
    if (!pattern.includes('\n')) return [];
    const lines = actual.split('\n');
    return pattern
      .split('\n')
      .filter(hasPlaceholder)
      .flatMap((line) => {
        const segments = parseSegments(line, envsubst);
        const matches = lines
          .map((candidate) => matchSegments(segments, candidate))
          .filter((match) => !!match);
        return matches.length === 1 ? matches.flat() : [];
      });
  };

  const findMatchingItem = (items: unknown[], index: number, actual: unknown[]): unknown => {
    const item = items[index];
    const name = getValueAt(item, 'name');
    if (typeof name === 'string')
      return actual.find((candidate) => matchesTemplate(name, getValueAt(candidate, 'name')));
    if (hasPlaceholder(item)) {
      const candidates = actual.filter((candidate) => candidate === item || !items.includes(candidate));
      if (parseSegments(item, envsubst).length > 1)
        return candidates.find((candidate) => matchesTemplate(item, candidate));
      // A separate value token follows its flag, at any index.
      const before = items[index - 1];
      if (typeof before === 'string' && before.startsWith('-') && !before.includes('=')) {
        return actual.includes(before) ? actual[actual.indexOf(before) + 1] : undefined;
      }
    }
    return actual.length === items.length ? actual[index] : undefined;
  };

  const readValue = (pattern: unknown, actual: unknown): void => {
    if (hasPlaceholder(pattern)) readText(pattern, actual);
    else if (Array.isArray(pattern) && Array.isArray(actual)) {
      pattern.forEach((item, index) => readValue(item, findMatchingItem(pattern, index, actual)));
    } else if (isRecord(pattern) && isRecord(actual)) {
      for (const [key, item] of Object.entries(pattern)) {
        if (key === 'openAPIV3Schema' && isCrd(object)) continue;
        const keys = hasPlaceholder(key)
          ? Object.keys(actual).filter(
              (actualKey) => !Object.hasOwn(pattern, actualKey) && matchesTemplate(key, actualKey),
            )
          : [];
        const [match = key] = keys.length === 1 ? keys : [];
        if (match !== key) readText(key, match);
        readValue(item, getValueAt(actual, match));
      }
    }
  };

  if (open) readValue(object, other);
  return found;
}

/** The variable values inferred from one live object. JSON-serializable. */
export interface InferredVariables {
  values: Record<string, VariableValue>;
  /** Values that are only the installed release's own defaults, which the next release may change. */
  defaulted: Record<string, VariableValue>;
  /** Placeholders that appear verbatim in the live object, and so are literal text. */
  literal: string[];
}

export function inferVariables(
  base: ObjectTemplate | undefined,
  next: ObjectTemplate | undefined,
  live: unknown,
): InferredVariables {
  const values = new Map<string, VariableValue>();
  const defaulted = new Map<string, VariableValue>();
  const literal = new Set<string>();
  const recordValue = ({ name, text }: Placeholder, value: VariableValue, isDefault: boolean): void => {
    if (value === text) literal.add(name);
    else if (isDefault) defaulted.set(name, value);
    else if (!values.has(name)) values.set(name, value);
  };
  const isFallback = ({ fallback }: Placeholder, value: VariableValue): boolean =>
    fallback?.replace(/^(["'])(.*)\1$/, '$2') === String(value);

  for (const [placeholder, value] of base ? readPlaceholders(base, live) : []) {
    if (!placeholder.operation) recordValue(placeholder, value, isFallback(placeholder, value));
  }
  const released = next && base ? readPlaceholders(next, base.object) : [];
  for (const [placeholder, value] of next ? readPlaceholders(next, live) : []) {
    if (placeholder.operation || defaulted.has(placeholder.name)) continue;
    const isBaseValue = released.some(([{ name }, old]) => name === placeholder.name && old === value);
    recordValue(
      placeholder,
      value,
      placeholder.fallback !== undefined && (isBaseValue || isFallback(placeholder, value)),
    );
  }
  return {
    values: Object.fromEntries(values),
    defaulted: Object.fromEntries(defaulted),
    literal: [...literal],
  };
}
