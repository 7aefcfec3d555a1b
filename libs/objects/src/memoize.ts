/** Memoizes a pure function by the identity of its two arguments, which must not be mutated. */
export function memoizePair<A extends object, B extends object, Result>(
  compute: (a: A, b: B) => Result,
): (a: A, b: B) => Result {
  const results = new WeakMap<A, WeakMap<B, Result>>();
  return (a, b) =>
    results.getOrInsertComputed(a, () => new WeakMap()).getOrInsertComputed(b, () => compute(a, b));
}

/** Prevents mutation of a value that is shared between clusters. */
export function freezeDeep<Value>(value: Value): Value {
  if (typeof value === 'object' && value !== null && !Object.isFrozen(value))
    Object.values(Object.freeze(value)).forEach(freezeDeep);
  return value;
}
