import type { Plan, PlanStage } from '#model';
import { hasCheckedNoCluster } from '#model/core';
import { listClusters } from './step-groups.js';

/** Formats `count` and `noun` as in `3 hops`. Each front end has its own number format. */
type CountFormatter = (count: number, noun: string) => string;

/** Returns the outcome of `plan` as a lower-case phrase, such as `3 hops on 2 clusters`. */
export function summarizePlan(plan: Plan, formatCount: CountFormatter): string {
  const { phase, steps, deferred } = plan;
  if (phase === 'Refused') return 'refused';
  if (phase === 'Failed') return 'planning failed';
  if (phase === 'Planning') return 'still planning';
  if (hasCheckedNoCluster(plan)) return 'no cluster could be checked';
  if (steps.length === 0) return deferred.length > 0 ? 'nothing to do yet' : 'nothing to do';
  const hops = new Set(steps.map(({ cluster, to }) => `${cluster} ${to}`));
  return `${formatCount(hops.size, 'hop')} on ${formatCount(listClusters(steps).length, 'cluster')}`;
}

/** Returns one phrase for the cluster count, and one for each setting that slows the stage down. */
export function summarizeStage(stage: PlanStage, formatCount: CountFormatter): string[] {
  const { clusters, concurrency, approval, soak } = stage;
  return [
    formatCount(clusters, 'cluster'),
    concurrency < clusters ? `${concurrency} at a time` : [],
    approval ? 'needs approval' : [],
    soak ? `then a soak of ${soak}` : [],
  ].flat();
}

/** Whether `skipBlocked` would leave steps to run. A refusal of cluster `*` blocks the whole plan. */
export function canSkipBlocked({ steps, blocked }: Plan): boolean {
  return steps.length > 0 && blocked.every(({ cluster }) => cluster !== '*');
}
