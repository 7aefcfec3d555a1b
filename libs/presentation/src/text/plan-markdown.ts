import type { Plan } from '#model';
import { groupBy } from '#model/core';
import { formatUpgradePath, listStepTexts, listUpgradePaths } from '../view-models/index.js';
import { escapeMarkdown, renderCodeBlock, renderMarkdownTable } from './markdown.js';
import { formatParts, formatPlanHeadline, formatHopTarget, formatStageTitle } from './plan.js';
import { formatLine, type StyledLine } from './lines.js';

type Row = [cluster: string, ...cells: string[]];

/** The whole plan as Markdown, for a pull request or a change ticket. `diffLines` become a code block. */
export function renderPlanMarkdown(plan: Plan, diffLines: StyledLine[] = []): string {
  const listByHop = (getTexts: Parameters<typeof listStepTexts>[1]): Row[] =>
    listStepTexts(plan.steps, getTexts).map(({ step, text }) => [step.cluster, formatHopTarget(step), text]);
  const listMessages = (items: Plan['warnings']): Row[] =>
    items.map(({ cluster, code, message }) => [cluster, code, message]);
  const listReasons = (items: Plan['skipped']): Row[] =>
    items.map(({ cluster, reason }) => [cluster, reason]);
  const details = [
    plan.estimatedEnd && `- Estimated end: ${plan.estimatedEnd}`,
    plan.phase === 'Ready' && `- Digest: ${plan.digest}`,
  ];
  const blocks = [
    `# ${escapeMarkdown(formatPlanHeadline(plan))}`,
    details.filter(Boolean).join('\n'),
    ...renderGroupedTable(
      plan.phase === 'Refused' ? 'Blocked' : 'Blocked, and left out',
      ['Code', 'Message'],
      listMessages(plan.blocked),
    ),
    ...plan.stages.flatMap((stage) => {
      const steps = plan.steps.filter((step) => step.stage === stage.name);
      const rows = groupBy(steps, ({ cluster }) => cluster).flatMap((clusterSteps) =>
        listUpgradePaths(clusterSteps).map((path): Row => [
          clusterSteps[0].cluster,
          `${formatUpgradePath(path.hops)} ${formatParts(path)}`,
        ]),
      );
      return renderGroupedTable(escapeMarkdown(formatStageTitle(stage, steps)), ['Path'], rows);
    }),
    ...renderGroupedTable(
      'Cannot be rolled back',
      ['Hop', 'Reason'],
      listByHop(({ irreversible }) => irreversible),
    ),
    ...renderGroupedTable(
      'Removals',
      ['Hop', 'Object'],
      listByHop(({ removals }) => removals),
    ),
    ...renderGroupedTable('Accepted risks', ['Code', 'Message'], listMessages(plan.accepted)),
    ...renderGroupedTable('Warnings', ['Code', 'Message'], listMessages(plan.warnings)),
    ...renderGroupedTable(
      'Notes',
      ['Hop', 'Note'],
      listByHop(({ notes }) => notes),
    ),
    ...renderGroupedTable(
      'Waiting for a window',
      ['Opens'],
      plan.openings.map(({ cluster, at }) => [cluster, at]),
    ),
    ...renderGroupedTable('Held back', ['Reason'], listReasons(plan.frozen ?? [])),
    ...renderGroupedTable(
      'Up to date',
      ['Version'],
      plan.upToDate.map(({ cluster, version }) => [cluster, version]),
    ),
    ...renderGroupedTable('Skipped', ['Reason'], listReasons(plan.skipped)),
    ...renderGroupedTable('Deferred', ['Reason'], listReasons(plan.deferred)),
    ...(diffLines.length > 0
      ? ['## Changes', renderCodeBlock(diffLines.map((line) => formatLine(line, false)).join('\n'))]
      : []),
  ];
  return `${blocks.filter(Boolean).join('\n\n')}\n`;
}

/** Clusters with equal cells share a row. */
function renderGroupedTable(title: string, columns: string[], rows: Row[]): string[] {
  const grouped = groupBy(rows, (row) => row.slice(1).join('\n')).map((group) => [
    group.map(([cluster]) => (cluster === '*' ? 'every cluster' : cluster)).join(', '),
    ...group[0].slice(1),
  ]);
  return renderMarkdownTable(title, ['Clusters', ...columns], grouped);
}
