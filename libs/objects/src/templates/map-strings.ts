import { isRecord } from '../object.js';

export type JsonPath = readonly (string | number)[];

/** Returns the replacement for `text`. For a key, `path` is the path of its mapping. */
export type StringMapper = (text: string, path: JsonPath, isKey: boolean) => unknown;

/** Rewrites every key and string outside the paths that `skip` matches. Unchanged subtrees are not copied. */
export function mapStrings<T>(root: T, rewrite: StringMapper, skip?: (path: JsonPath) => boolean): T {
  const path: (string | number)[] = [];
  const mapChild = (key: string | number, value: unknown): unknown => {
    path.push(key);
    const result = typeof value === 'string' ? rewrite(value, path, false) : mapValue(value);
    path.pop();
    return result;
  };
  const mapValue = (value: unknown): unknown => {
    if (typeof value !== 'object' || skip?.(path)) return value;
    if (Array.isArray(value)) {
      const items = value.map((item, index) => mapChild(index, item));
      return items.some((item, index) => item !== value[index]) ? items : value;
    }
    if (!isRecord(value)) return value;
    let changed = false;
    const entries = Object.entries(value).map(([key, item]) => {
      const entry = [rewrite(key, path, true), mapChild(key, item)];
      changed ||= entry[0] !== key || entry[1] !== item;
      return entry;
    });
    return changed ? Object.fromEntries(entries) : value;
  };
  return mapValue(root) as T;
}
