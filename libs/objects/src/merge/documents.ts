import { loadAll } from 'js-yaml';
import { isRecord, getValueAt } from '../object.js';
import { parseDocuments } from '../yaml/documents.js';
import { listSides, mapSides, type MergeInputs } from './field-path.js';
import { isSameJson } from './deep-equal.js';

/** The side that wins where both changed one value differently. */
export type Winner = 'next' | 'live';

/** Limits alias expansion. A ConfigMap holds at most 1 MiB. */
const MAX_EXPANDED_BYTES = 16 * 2 ** 20;

/** The documents of `text`, if it is YAML or JSON that holds only collections and has no duplicate key. */
export function parseStructuredText(text: string): unknown[] | undefined {
  try {
    // parseDocuments accepts duplicate keys, as kubectl does.
    loadAll(text);
    const documents = parseDocuments(text, 'text', { bytes: MAX_EXPANDED_BYTES });
    if (documents.some((document) => typeof document !== 'object')) return undefined;
    return documents.length > 0 ? documents.map((document) => document ?? {}) : [{}];
  } catch {
    return undefined;
  }
}

interface ValidationOptions {
  /** Without it, a value that both sides changed differently is invalid. */
  winner?: Winner;
  /** Whether a multi-line string that both sides changed is valid, as its lines were merged without loss. */
  allowsBlockScalars: boolean;
}

/** Whether `result` has the changes of both sides and no others. */
export function isValidMerge(sides: MergeInputs, result: unknown, options: ValidationOptions): boolean {
  const { winner, allowsBlockScalars } = options;
  const { base, next, live } = sides;
  if (isSameJson(base, next) || isSameJson(live, next)) return isSameJson(result, live);
  if (isSameJson(base, live)) return isSameJson(result, next);

  const values = [next, live, result];
  if (values.every(isRecord)) {
    return Object.keys(Object.assign({}, ...values)).every((key) =>
      isValidMerge(
        mapSides(sides, (side) => getValueAt(side, key)),
        getValueAt(result, key),
        options,
      ),
    );
  }
  if (winner && isSameJson(result, sides[winner])) return true;
  if (values.every(Array.isArray)) {
    const lists = mapSides(sides, (side) => (Array.isArray(side) ? (side as unknown[]) : []));
    return isValidListMerge(lists, result as unknown[], options);
  }
  return (
    allowsBlockScalars &&
    [base, ...values].every((value) => typeof value === 'string' && value.includes('\n'))
  );
}

function isValidListMerge(
  sides: MergeInputs<unknown[]>,
  result: unknown[],
  options: ValidationOptions,
): boolean {
  const lists = [...listSides(sides), result];
  const isValidBy = (getKey: (item: unknown, index: number) => string): boolean => {
    const indexItems = (list: unknown[]): Record<string, unknown> =>
      Object.fromEntries(list.map((item, index) => [getKey(item, index), item]));
    const indexed = indexItems(result);
    return (
      Object.keys(indexed).length === result.length &&
      isValidMerge(mapSides(sides, indexItems), indexed, options)
    );
  };
  if (lists.flat().every((item) => typeof getValueAt(item, 'name') === 'string'))
    return isValidBy((item) => String(getValueAt(item, 'name')));
  if (lists.every(({ length }) => length === result.length) && isValidBy((_item, index) => String(index)))
    return true;
  return isValidBy((item) => JSON.stringify(item));
}
