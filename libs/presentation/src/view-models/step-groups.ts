import type { ObjectDiff, Plan, PlanStep } from '#model';
import { groupBy } from '#model/core';

/** A sequence of hops, and the parts of one cluster that follow it. */
export interface UpgradePathView {
  parts: string[];
  hops: [PlanStep, ...PlanStep[]];
}

export function listClusters(items: { cluster: string }[]): string[] {
  return [...new Set(items.map(({ cluster }) => cluster))];
}

/** Returns the first of the `items` with each key, plus the distinct `clusters` of all that have the key. */
export function mergeAcrossClusters<Item extends { cluster: string }>(
  items: Item[],
  getKey: (item: Item) => string,
): (Item & { clusters: string[] })[] {
  return groupBy(items, getKey).map((group) => ({ ...group[0], clusters: listClusters(group) }));
}

/** Formats a step as in `webhook v1.2.2 → v1.3.4`. The part name `main` is omitted. */
export function formatHop({ part, from, to }: PlanStep): string {
  return `${part === 'main' ? '' : `${part} `}${from ?? 'install'} → ${to}`;
}

/** Returns one entry for each text that `getTexts` returns for a step. */
export function listStepTexts(
  steps: PlanStep[],
  getTexts: (step: PlanStep) => string[] | string | undefined,
): { step: PlanStep; text: string }[] {
  return steps.flatMap((step) => [getTexts(step) ?? []].flat().map((text) => ({ step, text })));
}

/** Formats `hops` as in `v1.1.3 → v1.2.2! → v1.3.4`, where `!` marks an irreversible hop. */
export function formatUpgradePath(hops: UpgradePathView['hops']): string {
  const targets = hops.map(({ to, irreversible }) => (irreversible ? `${to}!` : to));
  return [hops[0].from ?? 'install', ...targets].join(' → ');
}

/** Returns the distinct upgrade paths in the steps of one cluster. */
export function listUpgradePaths(clusterSteps: PlanStep[]): UpgradePathView[] {
  const hopsByPart = groupBy(clusterSteps, ({ part }) => part);
  return groupBy(hopsByPart, formatUpgradePath).map((group) => ({
    parts: group.map(([{ part }]) => part),
    hops: group[0],
  }));
}

/** Groups the clusters that have equal upgrade paths: longest first for a single part, else in plan order. */
export function groupUpgradePaths(steps: PlanStep[]): { clusters: string[]; paths: UpgradePathView[] }[] {
  const entries = groupBy(steps, ({ cluster }) => cluster).map((clusterSteps) => ({
    cluster: clusterSteps[0].cluster,
    paths: listUpgradePaths(clusterSteps),
    stepCount: clusterSteps.length,
  }));
  const groups = mergeAcrossClusters(entries, ({ paths }) =>
    paths.map(({ parts, hops }) => `${formatUpgradePath(hops)} ${parts.join()}`).join('\n'),
  );
  if (steps.some(({ part }) => part !== steps[0]?.part)) return groups;
  return groups.sort((a, b) => b.stepCount - a.stepCount || b.clusters.length - a.clusters.length);
}

/** Returns each distinct diff of each hop once, with the clusters that share it. `objects` may be empty. */
export function groupDiffs(plan: Plan): { hop: string; clusters: string[]; objects: ObjectDiff[] }[] {
  return mergeAcrossClusters(plan.steps, (step) => `${formatHop(step)} ${step.diff}`).map((step) => ({
    hop: formatHop(step),
    clusters: step.clusters,
    objects: plan.diffs?.[step.diff ?? ''] ?? [],
  }));
}
