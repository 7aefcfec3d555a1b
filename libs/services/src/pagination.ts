import { parseSelector, type Metadata, type Page } from '#model';

export interface ListOptions {
  limit: number;
  continue?: string;
  labelSelector?: string;
}

const SCAN_SIZE = 500;

/** Returns a page of the items that match `labelSelector`. `readPage` is sorted by name and may return short pages. */
export async function selectPage<Item extends { metadata: Metadata }>(
  readPage: (limit: number, after?: string) => Promise<Page<Item>>,
  { limit, continue: start, labelSelector }: ListOptions,
): Promise<Page<Item>> {
  const selects = parseSelector(labelSelector);
  const items: Item[] = [];
  let after = start;
  do {
    const page = await readPage(after === start && !labelSelector ? limit + 1 : SCAN_SIZE, after);
    for (const item of page.items) {
      if (!selects(item.metadata.labels)) continue;
      if (items.length === limit) return { items, continue: items.at(-1)?.metadata.name };
      items.push(item);
    }
    after = page.continue;
  } while (after !== undefined);
  return { items };
}
