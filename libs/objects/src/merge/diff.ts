import { decodeBigInteger, stringifyJson } from '../json.js';
import { getGroupKind, isRecord, type KubeObject, getValueAt } from '../object.js';
import { isAbsent, matchesManifest } from './defaults.js';
import {
  COMMAND_LINE,
  getFlagPath,
  hasCommandLine,
  keyCommandLines,
  formatArgument,
} from './command-line.js';
import { type KeyedList, keyLists } from './keyed-lists.js';
import { getFieldLocation, getItemLocation, type FieldLocation, getRootLocation } from './field-path.js';
import { LAST_APPLIED, toWritable } from './writable.js';
import { isSameJson } from './deep-equal.js';

export interface FieldDifference {
  path: string;
  from?: string;
  to?: string;
}

const MAX_VALUE_LENGTH = 300;

/** Formats `value` as one line for display. Secret data is hidden. */
export function formatFieldValue(object: KubeObject, path: string, value: unknown): string | undefined {
  if (isAbsent(value)) return undefined;
  if (getGroupKind(object) === 'Secret' && /^(?:data|stringData)\b/.test(path)) return '(hidden)';
  const isLine = typeof value === 'string' && !/\p{Cc}/u.test(value) && decodeBigInteger(value) === undefined;
  const text = isLine ? value : stringifyJson(sortKeys(value));
  return text.length > MAX_VALUE_LENGTH
    ? `${text.slice(0, MAX_VALUE_LENGTH)}… (${text.length} characters)`
    : text;
}

function sortKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sortKeys);
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, sortKeys(value[key])]),
  );
}

interface DiffOptions {
  /** For a `to` that the API server stored: whether it omits `field` when that is written as `value`. */
  isOmitted?: (field: string, value: unknown) => boolean;
  /** Whether a value of `field` in `to` was set explicitly, though the API server could have allocated it. */
  isExplicit?: (field: string) => boolean;
}

/** The differing fields, with the paths that the merge uses. Ignores values that the server defaults or omits. */
export function diffObjects(
  from: KubeObject,
  to: KubeObject,
  schema?: unknown,
  { isOmitted, isExplicit }: DiffOptions = {},
): FieldDifference[] {
  const differences: FieldDifference[] = [];
  const addDifference = (path: string, before: unknown, after: unknown): void => {
    const [fromText, toText] = [before, after].map((value) => formatFieldValue(to, path, value));
    differences.push({
      path,
      ...(fromText !== undefined && { from: fromText }),
      ...(toText !== undefined && { to: toText }),
    });
  };

  const diffRecords = (before: unknown, after: unknown, location: FieldLocation): void => {
    const isCommand = hasCommandLine([before, after]);
    if (isCommand) {
      for (const [key, old, current] of zipByKey(keyCommandLines([before, after]))) {
        if (formatArgument(old) !== formatArgument(current))
          addDifference(getFlagPath(location.path, key), formatArgument(old), formatArgument(current));
      }
    }
    for (const field of Object.keys({ ...(before as object), ...(after as object) })) {
      if (field === LAST_APPLIED || (isCommand && COMMAND_LINE.includes(field))) continue;
      diffValues(
        getValueAt(before, field),
        getValueAt(after, field),
        getFieldLocation(location, field, after ?? before),
      );
    }
  };

  const diffValues = (before: unknown, after: unknown, location: FieldLocation): void => {
    if (isSameJson(before, after)) return;
    const present = [before, after].filter((side) => !isAbsent(side));
    const isExpandable =
      present.length === 2 || ['metadata', 'annotations', 'labels', 'data'].includes(location.field);
    if (isAbsent(after) && !isRecord(before) && isOmitted?.(location.field, before)) return;
    if (isExpandable && present.every(isRecord)) return diffRecords(before, after, location);
    const keyed =
      present.every(Array.isArray) && keyLists([before ?? [], after ?? []] as unknown[][], location);
    if (!keyed && (isExplicit?.(location.field) || !isServerDefault(before, after, location)))
      addDifference(location.path, before, after);
    // An item that is keyed by its content is shown only as the value, not in the path.
    for (const [key, old, current] of zipByKey(keyed || []))
      diffValues(old, current, getItemLocation(location, key.startsWith('{') ? '' : key));
  };

  diffValues(toWritable(from), toWritable(to), getRootLocation(to.kind, schema));
  return differences;
}

function isServerDefault(before: unknown, after: unknown, location: FieldLocation): boolean {
  // `false` and `0` are often significant, so adding or removing one is a difference.
  if (isAbsent(before) || isAbsent(after))
    return matchesManifest(before ?? after, undefined, location) || (before ?? after) === '';
  return matchesManifest(after, before, location) || matchesManifest(before, after, location);
}

function zipByKey<T>([before, after]: KeyedList<T>[]): [string, T | undefined, T | undefined][] {
  const keys = new Set([...(before?.keys() ?? []), ...(after?.keys() ?? [])]);
  return [...keys].map((key) => [key, before?.get(key), after?.get(key)]);
}
