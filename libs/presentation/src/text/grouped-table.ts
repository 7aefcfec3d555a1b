import { groupBy } from '#model/core';
import { formatNames, renderTable, type StyledLine } from './lines.js';

/** Clusters with equal cells share a row. Omits columns that are empty in every row. */
export function renderClusterTable<Item>(
  columns: Record<string, (item: Item) => string | undefined>,
  items: (Item & { cluster: string })[],
  wide: boolean,
): StyledLine[] {
  const visibleColumns = Object.entries(columns).filter(([, getCell]) => items.some((item) => getCell(item)));
  const rows = items.map((item) => ({
    cluster: item.cluster,
    cells: visibleColumns.map(([, getCell]) => getCell(item) || '-'),
  }));
  const lines = groupBy(rows, ({ cells }) => cells.join('\n'))
    .map((group) => [
      ...group[0].cells,
      formatNames(
        group.map(({ cluster }) => cluster),
        wide,
      ),
    ])
    .sort((a, b) => a.join(' ').localeCompare(b.join(' '), 'en', { numeric: true }));
  return lines.length > 0
    ? renderTable([[...visibleColumns.map(([title]) => title), 'CLUSTERS'], ...lines])
    : [];
}
