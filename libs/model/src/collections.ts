export type NonEmptyArray<Item> = [Item, ...Item[]];

/** `Map.groupBy`, typed so that each group is non-empty. */
export function indexBy<Item>(
  items: Iterable<Item>,
  getKey: (item: Item) => string,
): Map<string, NonEmptyArray<Item>> {
  return Map.groupBy(items, getKey) as Map<string, NonEmptyArray<Item>>;
}

/** Groups, and the items in each, in order of first appearance. */
export function groupBy<Item>(items: Iterable<Item>, getKey: (item: Item) => string): NonEmptyArray<Item>[] {
  return [...indexBy(items, getKey).values()];
}

/** Formats "a, b, c and 4 more". Pass `total` if `names` is only a prefix of the list. */
export function formatList(names: string[], maxCount = 3, total = names.length): string {
  const omittedCount = total - Math.min(maxCount, names.length);
  return names.slice(0, maxCount).join(', ') + (omittedCount > 0 ? ` and ${omittedCount} more` : '');
}
