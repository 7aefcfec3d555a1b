import { isRecord, type KubeObject, getValueAt } from '../object.js';
import { isSameJson } from './deep-equal.js';
import { toWritable } from './writable.js';

/** A `fieldsV1` node: `f:NAME` for a field, `k:{...}` for an item of a keyed list, `v:VALUE` for one of a set. */
type FieldSet = Record<string, unknown>;

/** The nodes for one value, of the selected managers and of all managers. */
interface Ownership {
  authors: FieldSet[];
  all: FieldSet[];
}

/**
 * `live` with the value of `release` in each field that no manager selected by `isAuthor` owns. Allocated
 * values and those from mutating admission have no manager at all. Without `managedFields` it returns `live`.
 */
export function selectAuthoredFields(
  live: KubeObject,
  release: KubeObject,
  isAuthor: (manager: string) => boolean,
): KubeObject {
  const entries = (live.metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status');
  if (!entries.some(({ fieldsV1 }) => fieldsV1)) return live;
  const ownership = {
    authors: entries.flatMap(({ manager = '', fieldsV1 }) =>
      fieldsV1 && isAuthor(manager) ? [fieldsV1] : [],
    ),
    all: entries.map(({ fieldsV1 = {} }) => fieldsV1),
  };
  const selected = selectRecord(live, toWritable(release), ownership) as Partial<KubeObject>;
  const { apiVersion, kind, metadata } = live;
  const { name, namespace } = metadata;
  return { ...selected, apiVersion, kind, metadata: { ...selected.metadata, name, namespace } };
}

function getChildOwnership({ authors, all }: Ownership, key: string): Ownership {
  const getChildren = (fieldSets: FieldSet[]): FieldSet[] =>
    fieldSets.map((fieldSet) => fieldSet[key]).filter(isRecord);
  return { authors: getChildren(authors), all: getChildren(all) };
}

function selectValue(live: unknown, release: unknown, ownership: Ownership): unknown {
  const isAuthored = ownership.authors.length > 0;
  const keys = ownership.all.flatMap(Object.keys).filter((key) => key !== '.');
  if (isAuthored && keys.length === 0) return live;
  if (isRecord(live) && (isAuthored || isRecord(release))) return selectRecord(live, release, ownership);
  if (!Array.isArray(live) || (!isAuthored && release === undefined)) return isAuthored ? live : release;
  const releaseItems: unknown[] = Array.isArray(release) ? release : [];
  if (keys.length > 0) return selectItems(live, releaseItems, ownership, keys);
  // The last writer owns an atomic list whole, so its ownership accounts for one changed item and no more.
  return countChangedItems(live, releaseItems) > 1 ? live : release;
}

function selectRecord(live: FieldSet, release: unknown, ownership: Ownership): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(live)
      .map(([field, value]) => [
        field,
        selectValue(value, getValueAt(release, field), getChildOwnership(ownership, `f:${field}`)),
      ])
      .filter(([, value]) => value !== undefined),
  );
}

function selectItems(live: unknown[], release: unknown[], ownership: Ownership, keys: string[]): unknown[] {
  const selectors = keys
    .filter((key) => key.startsWith('k:'))
    .map((key) => ({ key, fields: Object.entries(JSON.parse(key.slice(2)) as object) }));
  const keyFields = selectors[0]?.fields.map(([field]) => field);
  if (!keyFields) return ownership.authors.length > 0 ? live : release;
  return live.flatMap((item) => {
    // A release may omit a key field that has a default, such as `protocol`.
    const releaseItem = release.find((candidate) =>
      keyFields.every((field) => [undefined, getValueAt(item, field)].includes(getValueAt(candidate, field))),
    );
    const selector = selectors.find(({ fields }) =>
      fields.every(([field, value]) => getValueAt(item, field) === value),
    );
    const selected = selectValue(item, releaseItem, getChildOwnership(ownership, selector?.key ?? ''));
    return selected === undefined ? [] : [selected];
  });
}

function countChangedItems(left: unknown[], right: unknown[]): number {
  const countMissing = (items: unknown[], others: unknown[]): number =>
    items.filter((item) => !others.some((other) => isSameJson(item, other))).length;
  return Math.max(countMissing(left, right), countMissing(right, left));
}
