import { memoizePair } from '../memoize.js';

/** Deep equality of JSON. Two CRD schemas are compared once, however many clusters have them. */
export function isSameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b) return false;
  if (Array.isArray(a) || Array.isArray(b)) {
    return (
      Array.isArray(a) &&
      Array.isArray(b) &&
      a.length === b.length &&
      a.every((item, index) => isSameJson(item, b[index]))
    );
  }
  const [left, right] = [a, b] as [Record<string, unknown>, Record<string, unknown>];
  const keys = Object.keys(left);
  return (
    keys.length === Object.keys(right).length &&
    keys.every(
      (key) =>
        Object.hasOwn(right, key) &&
        (key === 'openAPIV3Schema' ? isSameJsonCached : isSameJson)(left[key], right[key]),
    )
  );
}

const compareCached = memoizePair<object, object, boolean>(isSameJson);

/** `isSameJson`, memoized by identity, for large shared values such as release objects and schemas. */
export function isSameJsonCached(a: unknown, b: unknown): boolean {
  return typeof a === 'object' && typeof b === 'object' && a && b ? compareCached(a, b) : a === b;
}
