import type { ResourceKind, ResourceViewMap } from '#client';
import type { Labels, VersionView, WindowView } from '#model';
import { describeSource, formatTargetName } from '#model/core';
import {
  formatTimeAgo,
  formatPhaseCounts,
  formatHealth,
  isAbsent,
  formatTime,
  toSingleLine,
  formatRoundedDuration,
  truncateText,
  renderTable,
  formatUtc,
  formatReason,
  type RenderOptions,
} from '#presentation';

type Cell = string | null | undefined | false;
type Column<Item> = [title: string, cell: (item: Item, renderOptions: RenderOptions) => Cell];

const NAME: Column<{ metadata: { name: string } }> = ['NAME', (item) => item.metadata.name];

const COLUMNS: { [K in ResourceKind]: Column<ResourceViewMap[K]>[] } = {
  Cluster: [
    NAME,
    ['SERVER', ({ status }) => status.server],
    ['FEDERATION', ({ spec }) => spec.federation],
    ['ROLES', ({ spec }) => spec.roles?.join(',')],
    ['STATE', ({ spec }) => spec.managementState],
    [
      'CREDENTIAL',
      ({ status }, { now }) => status.credentialExpiresAt && formatExpiry(status.credentialExpiresAt, now),
    ],
    ['LABELS', ({ metadata }) => formatLabels(metadata.labels)],
  ],
  Product: [
    NAME,
    ['PRESET', ({ spec }) => spec.preset],
    ['PARTS', ({ spec }) => spec.parts?.map((part) => part.name).join(',')],
    ['SOURCE', ({ spec }) => spec.source && (spec.source.directory ?? describeSource(spec.source))],
    ['RELEASES', ({ spec }) => spec.source?.releases && String(Object.keys(spec.source.releases).length)],
  ],
  Rollout: [
    NAME,
    ['PRODUCT', ({ spec }) => spec.product],
    ['TARGET', ({ spec, status }) => formatTargetName(spec.to, status.target)],
    ['PHASE', ({ status }) => status.phase],
    ['CLUSTERS', ({ status }) => formatPhaseCounts(status.counts)],
    ['STARTED', ({ status }, { now }) => formatTimeAgo(status.createdAt, now)],
    ['REASON', ({ status }, { wide }) => status.reason && truncateCell(status.reason, wide)],
  ],
  Window: [
    NAME,
    ['TYPE', ({ spec }) => (spec.freeze ? 'freeze' : 'window')],
    ['CLUSTERS', ({ spec }) => spec.clusterSelector || 'all'],
    ['NOW', formatWindowState],
    ['NEXT', formatNextOpenings],
    ['REASON', ({ spec }, { wide }) => spec.reason && truncateCell(spec.reason, wide)],
  ],
  AutoUpgrade: [
    NAME,
    ['PRODUCT', ({ spec }) => spec.rollout.product],
    ['FOLLOWS', ({ spec }) => spec.follow],
    ['MIN AGE', ({ spec }) => spec.minAge],
    ['CLUSTERS', ({ spec }) => spec.rollout.clusterSelector || 'all'],
    ['LAST ROLLOUT', ({ status }) => status.rollouts.at(-1)],
    ['STATUS', ({ status }, { now }) => formatReason(status, now)],
  ],
};

export function renderResourceTable<K extends ResourceKind>(
  kind: K,
  items: ResourceViewMap[K][],
  renderOptions: RenderOptions,
): string[] {
  return renderColumns(COLUMNS[kind], items, renderOptions);
}

export function renderVersionTable(items: VersionView[], renderOptions: RenderOptions): string[] {
  const hasParts = items.some(({ part }) => part !== 'main');
  return renderColumns<VersionView>(
    [
      ['CLUSTER', (item) => item.cluster],
      ['PRODUCT', (item) => item.product],
      ['PART', (item) => hasParts && item.part],
      ['VERSION', (item) => item.version ?? '-'],
      ['HEALTH', (item) => formatHealth(item.conditions)],
      ['SEEN', (item, { now }) => formatTimeAgo(item.observedAt, now)],
      [
        'MESSAGE',
        (item, { wide }) =>
          !isAbsent(item) &&
          truncateCell(item.conditions.find(({ message }) => message)?.message ?? '', wide),
      ],
    ],
    items,
    renderOptions,
  );
}

/** Omits columns that are empty in every row. */
export function renderColumns<Item>(
  columns: Column<Item>[],
  items: Item[],
  renderOptions: RenderOptions,
): string[] {
  const nonEmptyColumns = columns
    .map(([title, getCell]) => [title, ...items.map((item) => getCell(item, renderOptions))])
    .filter((column) => column.slice(1).some(Boolean));
  return renderTable(
    Array.from({ length: items.length + 1 }, (_, row) => nonEmptyColumns.map((column) => column[row] || '-')),
  );
}

function formatLabels(labels: Labels = {}): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}

export function formatExpiry(time: string, now: number): string {
  const remainingMs = Date.parse(time) - now;
  return remainingMs > 0
    ? `expires in ${formatRoundedDuration(remainingMs)}`
    : `expired ${formatTimeAgo(time, now)}`;
}

function formatWindowState({ spec, status }: WindowView): string {
  if (!status.open) return spec.freeze ? 'not frozen' : 'shut';
  const end = status.next[0]?.end;
  return `${spec.freeze ? 'frozen' : 'open'}${end ? ` until ${formatUtc(end)}` : ''}`;
}

function formatNextOpenings({ status }: WindowView, { now, wide }: RenderOptions): string {
  const [first, ...later] = status.next.slice(status.open ? 1 : 0);
  if (!first) return '';
  return [
    formatTime(first.start, now),
    ...later.slice(0, wide ? undefined : 1).map(({ start }) => formatUtc(start)),
  ].join(', ');
}

function truncateCell(text: string, wide: boolean): string {
  return truncateText(toSingleLine(text), wide ? Infinity : 70);
}
