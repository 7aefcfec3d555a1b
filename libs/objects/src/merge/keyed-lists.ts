import { isDeepStrictEqual } from 'node:util';
import { isRecord, getValueAt } from '../object.js';
import { normalizeValue } from './defaults.js';
import { getItemLocation, type FieldLocation, type MergeInputs } from './field-path.js';

/** A list as an ordered map from each item's key to the item. */
export type KeyedList<T = unknown> = Map<string, T>;

const KEY_FIELDS = new Map([
  ['volumeMounts', ['mountPath']],
  ['volumeDevices', ['devicePath']],
  ['hostAliases', ['ip']],
  ['ownerReferences', ['uid']],
  ['topologySpreadConstraints', ['topologyKey', 'whenUnsatisfiable']],
]);

/** Lists whose items have no identity but their content. */
const SETS = new Set(
  `tolerations subjects finalizers envFrom sources add drop dnsNames ipAddresses matchExpressions rules
   clusterRoleSelectors supplementalGroups externalIPs loadBalancerSourceRanges`.split(/\s+/),
);

/** Keys the items of each list. Returns undefined if the list is atomic. */
export function keyLists(lists: unknown[][], location: FieldLocation): KeyedList[] | undefined {
  const listType = getValueAt(location.schema, 'x-kubernetes-list-type');
  // An Ingress or a route takes the first of its rules that matches.
  const isOrdered =
    location.field === 'rules' && location.parent !== 'webhooks' && !location.kind.endsWith('Role');
  const isSet = SETS.has(location.field) && !isOrdered;
  if (listType === 'set' || isSet) {
    return lists.map((list) =>
      keyBy(list, (item) => toKeyText(normalizeValue(item, getItemLocation(location, '')))),
    );
  }
  if (!lists.every((list) => list.every(isRecord))) return undefined;
  if (location.field === 'ports') return keyPorts(lists);

  const declared = getValueAt(location.schema, 'x-kubernetes-list-map-keys') as string[] | undefined;
  const fields = declared ?? KEY_FIELDS.get(location.field);
  const getKey = (item: unknown): unknown =>
    fields?.map((field) => getValueAt(item, field)).join('/') ??
    getValueAt(item, 'name') ??
    getValueAt(item, 'metadata', 'name');
  if (!lists.every((list) => list.every((item) => typeof getKey(item) === 'string'))) return undefined;
  return lists.map((list) => keyBy(list, (item) => String(getKey(item))));
}

function toKeyText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** A duplicate key gets a numeric suffix, since Kubernetes allows duplicate env names. */
export function keyBy<T>(items: T[], getKey: (item: T) => string): KeyedList<T> {
  const keyed: KeyedList<T> = new Map();
  const counts = new Map<string, number>();
  for (const item of items) {
    const key = getKey(item);
    const count = (counts.get(key) ?? 0) + 1;
    counts.set(key, count);
    keyed.set(count > 1 ? `${key}#${count}` : key, item);
  }
  return keyed;
}

/** Matches ports by name, or else by number. */
function keyPorts(lists: unknown[][]): KeyedList[] {
  const getPortNumber = (port: unknown): string => {
    const protocol = getValueAt(port, 'protocol') ?? 'TCP';
    const number = toKeyText(getValueAt(port, 'containerPort') ?? getValueAt(port, 'port') ?? '');
    return protocol === 'TCP' ? number : `${number}/${toKeyText(protocol)}`;
  };
  const getPortKey = (port: unknown): string => toKeyText(getValueAt(port, 'name') || getPortNumber(port));
  const [first = []] = lists;
  return lists.map((list) => {
    const portKeys = new Set(list.map(getPortKey));
    const renamed = first.filter((port) => !portKeys.has(getPortKey(port)));
    const known = new Set(first.map(getPortKey));
    return keyBy(list, (port) => {
      if (known.has(getPortKey(port))) return getPortKey(port);
      return getPortKey(renamed.find((old) => getPortNumber(old) === getPortNumber(port)) ?? port);
    });
  });
}

/** Merges lists item by item. `mergeItem` returns undefined to remove an item. */
export function mergeKeyed<T>(
  sides: MergeInputs<KeyedList<T>>,
  mergeItem: (item: MergeInputs<T | undefined>, key: string) => T | undefined,
): T[] {
  const { base, next, live } = sides;
  const merged: KeyedList<T> = new Map();
  for (const key of new Set([...live.keys(), ...next.keys()])) {
    const item = mergeItem({ base: base.get(key), next: next.get(key), live: live.get(key) }, key);
    if (item !== undefined) merged.set(key, item);
  }
  const getSharedKeys = (list: KeyedList<T>): string[] =>
    [...list.keys()].filter((key) => base.has(key) && next.has(key) && live.has(key));
  // Use the release's order unless the live list was reordered.
  const [leading, other] = isDeepStrictEqual(getSharedKeys(base), getSharedKeys(live))
    ? [next, live]
    : [live, next];
  return interleaveKeys(leading, other, merged).map((key) => merged.get(key) as T);
}

/** The keys of `leading`, with each key that only `other` has inserted after its predecessor in `other`. */
function interleaveKeys(leading: KeyedList, other: KeyedList, merged: KeyedList): string[] {
  const followers = new Map<string | undefined, string[]>();
  let anchor: string | undefined;
  for (const key of other.keys()) {
    if (!merged.has(key)) continue;
    if (leading.has(key)) anchor = key;
    else if (followers.has(anchor)) followers.get(anchor)?.push(key);
    else followers.set(anchor, [key]);
  }
  const anchored = [...leading.keys()]
    .filter((key) => merged.has(key))
    .flatMap((key) => [key, ...(followers.get(key) ?? [])]);
  const unanchored = followers.get(undefined) ?? [];
  const [head] = other.keys();
  return anchor !== undefined || unanchored[0] === head
    ? [...unanchored, ...anchored]
    : [...anchored, ...unanchored];
}
