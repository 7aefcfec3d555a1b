import {
  checkSelectorCoverage,
  checkWindowCoverage,
  describeFleetLabels,
  formatList,
  narrowSelector,
  parseSelector,
  type Refusal,
  type RolloutSpec,
  type Warning,
  type Window,
} from '#model';
import type { ClusterPlan, PlanInput, ClusterInfo } from './types.js';

type StageSpec = NonNullable<RolloutSpec['stages']>[number];

/**
 * Finds the stages that get none of the selected clusters. Such a stage is refused if clusters that it may have
 * been meant for run in another stage, without its order, soak or approval. Otherwise it is a warning.
 */
export function checkEmptyStages(
  { stages = [] }: RolloutSpec,
  selected: ClusterPlan[],
): { refusals: Refusal[]; warnings: Warning[] } {
  const matchers = stages.map((stage) => ({ stage, selects: parseSelector(stage.clusterSelector) }));
  // `stage` is undefined for a cluster that falls through to the implicit last stage.
  const assignments = selected.map(({ member: { labels }, skipped }) => ({
    labels,
    skipped,
    stage: matchers.find(({ selects: matchesSelector }) => matchesSelector(labels))?.stage,
  }));
  const active = assignments.filter(({ skipped }) => !skipped);
  const fleet = selected.map(({ member }) => member.labels);
  const refusals: Refusal[] = [];
  const warnings: Warning[] = [];

  for (const { stage, selects: matchesSelector } of matchers) {
    const { name, clusterSelector = '' } = stage;
    if (stage.allowEmpty) continue;
    if (assignments.some((assignment) => assignment.stage === stage)) {
      warnings.push(...checkSelectorCoverage(`The stage ${name}`, clusterSelector, fleet));
      continue;
    }
    const getStages = (clusters: typeof active): (StageSpec | undefined)[] => [
      ...new Set(clusters.map((cluster) => cluster.stage)),
    ];
    const shadowing = getStages(active.filter(({ labels }) => matchesSelector(labels)));
    const catchAll = getStages(active).filter((other) => isCatchAll(other, stage));
    // A stage with no selector is meant for the remainder, and there need be none.
    if (!clusterSelector.trim() && catchAll.length === 0) continue;

    const cause =
      shadowing.length > 0
        ? `The stage ${name} has no cluster: all that it selects belong to the earlier stage ${listStageNames(shadowing)}.`
        : `The stage ${name} selects no cluster of this rollout with "${clusterSelector}".${describeFleetLabels(clusterSelector, fleet)}`;
    const receiving = [
      ...new Set([...catchAll, ...shadowing.filter((other) => hasLessProtection(other, stage))]),
    ];
    if (receiving.length === 0) warnings.push({ code: 'empty-selector', message: cause });
    else
      refusals.push({
        code: 'empty-selector',
        message: `${cause} Clusters meant for it would run in ${listStageNames(receiving)}${stage.approval ? ', without its approval' : ''}. Correct the selectors or their order, or set allowEmpty: true on the stage (--allow-empty ${name}).`,
      });
  }
  return { refusals, warnings };
}

/** Whether `candidate` takes the clusters that a misspelled selector of `emptyStage` misses. */
function isCatchAll(candidate: StageSpec | undefined, emptyStage: StageSpec): boolean {
  if (!candidate?.clusterSelector?.trim()) return true;
  // A purely negative selector, such as env!=production, matches a cluster with no labels.
  const isNegative = parseSelector(candidate.clusterSelector)({});
  return isNegative && !!emptyStage.clusterSelector && !!emptyStage.approval && !candidate.approval;
}

function hasLessProtection(actual: StageSpec | undefined, intended: StageSpec): boolean {
  return (!!intended.approval && !actual?.approval) || (!!intended.soak && !actual?.soak);
}

function listStageNames(stages: (StageSpec | undefined)[]): string {
  return formatList(stages.map((stage) => stage?.name ?? 'rest'));
}

/**
 * Warns of selectors and cluster names in the Rollout, the Product and `windows` that match nothing in `fleet`.
 * A caller with a `callerSelector` is told only of the labels and Windows within it.
 */
export function checkClusterReferences(
  { spec, product }: PlanInput,
  windows: Window[],
  fleet: ClusterInfo[],
  callerSelector?: string,
): Warning[] {
  const labels = fleet.map((member) => member.labels);
  const visibleLabels = labels.filter(parseSelector(callerSelector));
  const visibleWindows = windows.filter(
    ({ spec: { clusterSelector } }) => narrowSelector(clusterSelector, callerSelector) === clusterSelector,
  );
  const checkEntries = (subject: string, entries: { clusterSelector?: string }[] = []): Warning[] =>
    entries.flatMap(({ clusterSelector }) =>
      checkSelectorCoverage(subject, clusterSelector, labels, visibleLabels),
    );
  const unknownNames = (spec.ignoreSkew ?? []).filter(
    (name) => !fleet.some((member) => member.name === name && member.federation !== undefined),
  );
  return [
    ...visibleWindows.flatMap((window) => checkWindowCoverage(window, visibleLabels)),
    ...[spec, ...product.parts].flatMap(({ resolve, accept }) => [
      ...checkEntries('A `resolve` entry', resolve),
      ...checkEntries('An `accept` entry', accept),
    ]),
    ...product.parts.flatMap(({ patches, checks = [] }) => [
      ...checkEntries('A patch', patches),
      ...checks.flatMap((check) => checkEntries(`The check ${check.name}`, [check])),
    ]),
    ...unknownNames.map((name) => ({
      code: 'unknown-cluster',
      message: `ignoreSkew names ${name}, which is not a member of any federation.`,
    })),
  ];
}
