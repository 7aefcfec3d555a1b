import type { ClusterStatus, HopResult } from '#model';
import { formatDuration, formatTargetName } from '#model/core';
import {
  getElapsedMs,
  formatPhaseCounts,
  escapeMarkdown,
  toSingleLine,
  renderCodeBlock,
  renderMarkdownTable,
  type RolloutWithClusters,
} from '#presentation';

export interface RolloutReport extends Omit<RolloutWithClusters['status'], 'plan' | 'stalled'> {
  name: string;
  product: string;
  to?: string;
}

export function buildReport({ metadata, spec, status }: RolloutWithClusters): RolloutReport {
  const { plan: _plan, stalled: _stalled, ...details } = status;
  return { name: metadata.name, product: spec.product, to: spec.to, ...details };
}

export function renderMarkdownReport(report: RolloutReport): string {
  const { clusters } = report;
  const details = [
    `Product: ${report.product} to ${formatTargetName(report.to, report.target)}`,
    `Phase: ${report.phase}${report.reason ? ` (${report.reason})` : ''}`,
    `Clusters: ${formatPhaseCounts(report.counts)}`,
    `Started by ${report.createdBy} at ${report.createdAt}`,
    ...report.approvals.map(({ stage, by, at }) => `Stage ${stage} approved by ${by} at ${at}`),
    report.endedAt &&
      `Ended at ${report.endedAt}, after ${formatDuration(getElapsedMs(report.createdAt, report.endedAt))}`,
    report.digest && `Digest: ${report.digest}`,
  ];
  const blocks = [
    `# Rollout ${escapeMarkdown(report.name)}`,
    details.flatMap((detail) => (detail ? [`- ${escapeMarkdown(detail)}`] : [])).join('\n'),
    ...renderMarkdownTable(
      'Refusals',
      ['Cluster', 'Code', 'Message'],
      (report.blocked ?? []).map(({ cluster, code, message }) => [cluster, code, message]),
    ),
    ...renderMarkdownTable(
      'Clusters',
      ['Cluster', 'Stage', 'Phase', 'Version', 'Reason'],
      clusters.map(({ name, stage, phase, version, reason }) => [name, stage, phase, version ?? '', reason]),
    ),
    ...renderMarkdownTable(
      'Hops',
      ['Cluster', 'Parts', 'From', 'To', 'Outcome', 'Started', 'Took', 'Reason'],
      clusters.flatMap(({ name, hops }) =>
        hops.map((hop) => [
          name,
          hop.parts.join(', '),
          hop.from ?? '',
          hop.to,
          hop.outcome,
          hop.startedAt,
          formatDuration(getElapsedMs(hop.startedAt, hop.endedAt)),
          hop.reason ?? '',
        ]),
      ),
    ),
    ...clusters.flatMap(renderFailureBlocks),
  ];
  return `${blocks.join('\n\n')}\n`;
}

function renderFailureBlocks({ name, reason, detail }: ClusterStatus): string[] {
  if (!detail) return [];
  return [
    `## Failure on ${escapeMarkdown(name)}`,
    `Reason: ${escapeMarkdown(reason)}`,
    renderCodeBlock(detail),
  ];
}

const CSV_HEADER =
  'rollout,product,cluster,stage,phase,version,parts,from,to,outcome,startedAt,endedAt,seconds,reason,startedBy,approvedBy';

/** Renders one row per hop, and one row per cluster without hops. */
export function renderCsvReport(report: RolloutReport): string {
  const approvers = new Map(report.approvals.map(({ stage, by }) => [stage, by]));
  const formatRow = (cluster: ClusterStatus, hop?: HopResult): string => {
    const isLastHop = hop === cluster.hops.at(-1);
    return [
      report.name,
      report.product,
      cluster.name,
      cluster.stage,
      cluster.phase,
      cluster.version,
      hop?.parts.join(' '),
      hop?.from,
      hop?.to,
      hop?.outcome,
      hop?.startedAt,
      hop?.endedAt,
      hop && getElapsedMs(hop.startedAt, hop.endedAt) / 1000,
      hop?.reason ?? (isLastHop ? cluster.reason : ''),
      report.createdBy,
      approvers.get(cluster.stage),
    ]
      .map(formatCsvCell)
      .join(',');
  };
  const rows = report.clusters.flatMap((cluster) =>
    cluster.hops.length > 0 ? cluster.hops.map((hop) => formatRow(cluster, hop)) : [formatRow(cluster)],
  );
  return `${[CSV_HEADER, ...rows].join('\r\n')}\r\n`;
}

// A spreadsheet evaluates the first alternative as a formula, and reformats numbers such as 007 or 1.10.
const FORMULA_OR_NUMBER = /^[=+\-@＝＋－＠]|^\d+(?:\.\d+)?(?:e-?\d+)?$/i;

function formatCsvCell(value: string | number | null | undefined): string {
  if (typeof value !== 'string') return String(value ?? '');
  const text = toSingleLine(value);
  const escaped = FORMULA_OR_NUMBER.test(text) ? `'${text}` : text;
  return /[",;]/.test(escaped) ? `"${escaped.replaceAll('"', '""')}"` : escaped;
}
