import type { VersionView } from '#model';
import { renderClusterTable, formatHealth, parseSelectorFlags, type SelectorOptions } from '#presentation';
import type { CommandContext } from '../command-context.js';
import type { ChatResponse } from '../response.js';
import { validateName, readAllPages } from './validate-arguments.js';

/** Clusters with identical values share a row, so that a whole fleet fits in one message. */
export async function handleVersions(
  { session }: CommandContext,
  product: string | undefined,
  flags: SelectorOptions & { refresh?: true },
): Promise<ChatResponse> {
  const query = {
    product: product && validateName(product),
    labelSelector: parseSelectorFlags(flags),
    refresh: flags.refresh,
  };
  const items = await readAllPages((page) => session.versions.list({ ...query, ...page }));
  if (items.length === 0) return { title: 'Nothing to show: no cluster visible to you matches.' };
  const columns: Record<string, (row: VersionView) => string> = {
    PRODUCT: ({ product: name, part }) => (part === 'main' ? name : `${name}/${part}`),
    VERSION: ({ version }) => version ?? '-',
    HEALTH: ({ conditions }) => formatHealth(conditions),
  };
  return { title: 'Versions', lines: renderClusterTable(columns, items, false) };
}
