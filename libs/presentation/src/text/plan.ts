import type { Plan, PlanStage, PlanStep } from '#model';
import { formatAcceptEntry, groupBy, formatList } from '#model/core';
import {
  canSkipBlocked,
  formatUpgradePath,
  groupUpgradePaths,
  listClusters,
  listStepTexts,
  summarizePlan,
  summarizeStage,
  type UpgradePathView,
} from '../view-models/index.js';
import {
  renderClusterMessages,
  renderCodedMessages,
  renderRefusals,
  type ClusterMessage,
} from './grouped-messages.js';
import {
  truncateEntries,
  formatCount,
  formatNames,
  renderSection,
  renderTable,
  withStyle,
  type StyledLine,
  type RenderOptions,
} from './lines.js';
import { formatTime } from './time.js';

export function renderPlan(plan: Plan, renderOptions: RenderOptions): StyledLine[] {
  const { wide, now } = renderOptions;
  const stages = groupBy(plan.steps, (step) => step.stage);
  const stepsByStage = new Map(stages.map((steps) => [steps[0].stage, steps]));
  const listMessages = (getTexts: Parameters<typeof listStepTexts>[1]): ClusterMessage[] =>
    listStepTexts(plan.steps, getTexts).map(({ step, text }) => [
      step.cluster,
      `${formatHopTarget(step)}: ${text}`,
    ]);
  return [
    withStyle('bold', formatPlanHeadline(plan)),
    ...plan.stages.flatMap((stage) => {
      const steps = stepsByStage.get(stage.name) ?? [];
      return renderSection(
        withStyle('bold', formatStageTitle(stage, steps)),
        renderUpgradePaths(steps, wide),
      );
    }),
    ...renderClusterMessages(
      withStyle('yellow', 'Cannot be rolled back (marked !); a failure there halts:'),
      listMessages(({ irreversible }) => irreversible),
      wide,
    ),
    ...renderClusterMessages(
      withStyle('yellow', 'Removed once the hop is healthy:'),
      listMessages(({ removals }) => removals),
      wide,
    ),
    ...renderCodedMessages(plan.accepted, withStyle('yellow', 'Accepted risks:'), wide),
    ...renderCodedMessages(plan.warnings, withStyle('yellow', 'Warnings:'), wide),
    ...renderClusterMessages(
      withStyle('bold', 'Notes:'),
      listMessages(({ notes = [] }) => (wide ? notes : mergeObjectNotes(notes))),
      wide,
    ),
    ...renderClusterMessages(
      withStyle('bold', 'Waiting for a window:'),
      plan.openings
        .toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at))
        .map(({ cluster, at }) => [cluster, `opens ${formatTime(at, now)}`]),
      wide,
    ),
    ...renderClusterMessages(
      withStyle('yellow', 'Held back:'),
      (plan.frozen ?? []).map(({ cluster, reason }) => [cluster, reason]),
      wide,
    ),
    ...renderClusterMessages(
      withStyle('bold', 'Up to date:'),
      plan.upToDate.map(({ cluster, version }) => [cluster, version]),
      wide,
    ),
    ...renderClusterMessages(
      withStyle('bold', 'Skipped:'),
      plan.skipped.map(({ cluster, reason }) => [cluster, reason]),
      wide,
    ),
    ...renderClusterMessages(
      withStyle('yellow', 'Deferred; each is planned and caught up when it returns:'),
      plan.deferred.map(({ cluster, reason }) => [cluster, reason]),
      wide,
    ),
    ...renderRefusals(plan.blocked, plan.phase === 'Refused' ? 'Blocked:' : 'Blocked, and left out:', wide),
    ...(plan.phase === 'Refused' ? ['', ...renderRefusalHints(plan, wide)] : []),
    ...(plan.phase === 'Ready' && plan.steps.length > 0 ? renderFooter(plan, now) : []),
  ];
}

const OBJECT_PREFIX = /^\w+\/\S+(?=: )/;

/** Merges notes that differ only in their object prefix. */
function mergeObjectNotes(notes: string[]): string[] {
  const split = notes.map((note) => {
    const object = OBJECT_PREFIX.exec(note)?.[0] ?? '';
    return { object, text: note.slice(object.length) };
  });
  return groupBy(split, ({ text }) => text).map(
    (group) =>
      formatList(
        group.map(({ object }) => object),
        1,
      ) + group[0].text,
  );
}

export function formatPlanHeadline(plan: Plan): string {
  return `Plan for ${plan.product}${plan.target ? ` to ${plan.target}` : ''}: ${summarizePlan(plan, formatCount)}`;
}

function renderRefusalHints(plan: Plan, wide: boolean): StyledLine[] {
  const { blocked } = plan;
  const acceptFlags = new Set(
    blocked.flatMap(({ accept }) => (accept ? `  --accept '${formatAcceptEntry(accept)}'` : [])),
  );
  const conflict = blocked.some(({ code }) => code === 'conflict');
  return [
    ...(conflict
      ? ["To resolve a conflict: --resolve 'ENTRY'. To resolve them all: --prefer release or local."]
      : []),
    ...(acceptFlags.size > 0
      ? [
          'To accept a risk:',
          ...truncateEntries(
            [...acceptFlags].map((flag) => [flag]),
            wide,
          ),
        ]
      : []),
    ...(canSkipBlocked(plan)
      ? ['To leave the blocked clusters out, and any that must wait for them: --skip-blocked.']
      : []),
    'Nothing was written.',
  ];
}

function renderFooter({ steps, target, estimatedEnd, digest }: Plan, now: number): StyledLine[] {
  const parts = new Set(steps.filter(({ to }) => to === target).map(({ part }) => part));
  const order = parts.size > 1 ? [`Order of the parts in each hop: ${[...parts].join(', ')}`] : [];
  const estimate = estimatedEnd ? [`Estimated end: ${formatTime(estimatedEnd, now)}`] : [];
  return ['', ...order, ...estimate, withStyle('dim', `Digest: ${digest}`)];
}

export function formatStageTitle(stage: PlanStage, steps: PlanStep[]): string {
  const summary = summarizeStage({ ...stage, clusters: listClusters(steps).length }, formatCount);
  return `Stage ${stage.name}: ${summary.join(', ')}`;
}

export function formatHopTarget({ part, to }: PlanStep): string {
  return part === 'main' ? to : `${part} ${to}`;
}

/** Renders one row per upgrade path, with the clusters that follow it. */
function renderUpgradePaths(steps: PlanStep[], wide: boolean): StyledLine[] {
  const groups = groupUpgradePaths(steps);
  const rows = renderTable(
    groups.flatMap(({ paths, clusters }) =>
      paths.map((path, index) => [
        formatUpgradePath(path.hops),
        index === 0 ? formatNames(clusters, wide) : '',
        formatParts(path),
      ]),
    ),
  );
  let rowIndex = 0;
  return truncateEntries(
    groups.map(({ paths }) => paths.map(() => `  ${rows[rowIndex++]}`)),
    wide,
  );
}

export function formatParts({ parts }: UpgradePathView): string {
  const names = parts.join(', ');
  return names === 'main' ? '' : `(${names})`;
}
