import { parseDuration, parseSelector, type PlanStage, type RolloutSpec } from '#model';
import type { StageSettings } from '#scheduler';
import type { ClusterInfo } from './types.js';

const DEFAULT_CONCURRENCY = 10;

export interface StageAssignment {
  stages: PlanStage[];
  /** Cluster to the index of its stage. */
  stageIndexes: ReadonlyMap<string, number>;
}

/**
 * Concurrency percentages and approvals count only members for which `runsProduct` is true. Omits stages with no
 * members.
 */
export function assignStages(
  spec: RolloutSpec,
  members: ClusterInfo[],
  runsProduct: (member: ClusterInfo) => boolean,
): StageAssignment {
  const named = spec.stages ?? [];
  let restName = named.length > 0 ? 'rest' : 'all';
  while (named.some(({ name }) => name === restName)) restName = `${restName}-of-fleet`;

  const all = [...named, { name: restName }].map((stage: (typeof named)[number]) => ({
    ...stage,
    selects: parseSelector(stage.clusterSelector),
    members: [] as ClusterInfo[],
  }));
  for (const member of members)
    all.find(({ selects: matchesSelector }) => matchesSelector(member.labels))?.members.push(member);

  const used = all.filter((stage) => stage.members.length > 0);
  const stages = used.map(({ name, soak, approval = false, concurrency = spec.concurrency, ...stage }) => {
    const running = stage.members.filter(runsProduct);
    return {
      name,
      clusters: running.length,
      concurrency: resolveConcurrency(concurrency ?? DEFAULT_CONCURRENCY, running.length),
      soak,
      approval: approval || running.some(({ requireApproval }) => requireApproval),
    };
  });
  const indexes = used.flatMap((stage, index) => stage.members.map(({ name }) => [name, index] as const));
  return { stages, stageIndexes: new Map(indexes) };
}

export function toStageSettings({ name, concurrency, soak, approval }: PlanStage): StageSettings {
  return { name, concurrency, approval, soak: soak ? parseDuration(soak) : 0 };
}

function resolveConcurrency(concurrency: number | string, clusters: number): number {
  if (typeof concurrency === 'number') return concurrency;
  return Math.max(1, Math.floor((clusters * Number.parseInt(concurrency)) / 100));
}
