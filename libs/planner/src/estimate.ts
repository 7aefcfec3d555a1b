import { parseDuration, type Labels, type Plan, type ResolvedProduct } from '#model';
import type { WindowAdmission, WindowCalendar, WorkItem } from '#scheduler';
import { buildPreviewKey, type ClusterPlan } from './types.js';
import type { StageAssignment } from './stages.js';

/** For the estimate and for Windows, until some hop of the product has been timed. */
const DEFAULT_DURATION_MS = { openshift: parseDuration('90m'), other: parseDuration('1m') };

export interface EstimateInputs {
  now: number;
  calendar: WindowCalendar;
  /** The median duration of equivalent work items, in milliseconds. Undefined if none was timed. */
  getDurationMs(workItem: WorkItem): number | undefined;
}

export function computeMedian(values: number[]): number | undefined {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

function guessDurationMs(product: ResolvedProduct | undefined, { phase }: WorkItem): number {
  if (phase === 'settle') return 0;
  return DEFAULT_DURATION_MS[product?.parts.some(({ openshift }) => openshift) ? 'openshift' : 'other'];
}

/** How much of a window `workItem` needs: its measured duration, or else the plan's estimate. */
function getRequiredMs(
  product: ResolvedProduct | undefined,
  labels: Labels | undefined,
  workItem: WorkItem,
  estimateInputs: EstimateInputs,
): number {
  return (
    estimateInputs.getDurationMs(workItem) ??
    estimateInputs.calendar.capEstimate(labels, estimateInputs.now, guessDurationMs(product, workItem))
  );
}

/** Whether `workItem` may start now on a cluster with `labels`. */
export function admitWorkItem(
  product: ResolvedProduct | undefined,
  labels: Labels | undefined,
  workItem: WorkItem,
  estimateInputs: EstimateInputs,
): WindowAdmission {
  return estimateInputs.calendar.admit(
    labels,
    estimateInputs.now,
    getRequiredMs(product, labels, workItem, estimateInputs),
  );
}

/** Uses the cluster's longest work item, since each must fit in a window. */
export function getClusterAdmission(
  product: ResolvedProduct,
  { member, workItems }: ClusterPlan,
  estimateInputs: EstimateInputs,
  at = estimateInputs.now,
): WindowAdmission {
  const longestMs = Math.max(
    0,
    ...workItems.map((workItem) => getRequiredMs(product, member.labels, workItem, estimateInputs)),
  );
  return estimateInputs.calendar.admit(member.labels, at, longestMs);
}

/** The clusters that cannot start now: those with a known opening, and those under an open-ended freeze. */
export function listDelayedClusters(
  product: ResolvedProduct,
  upgrading: ClusterPlan[],
  estimateInputs: EstimateInputs,
): Pick<Plan, 'openings' | 'frozen'> {
  const openings: Plan['openings'] = [];
  const frozen: Plan['frozen'] = [];
  for (const clusterPlan of upgrading) {
    const admission = getClusterAdmission(product, clusterPlan, estimateInputs);
    if (admission.state !== 'shut') continue;
    const cluster = clusterPlan.member.name;
    if (admission.until) openings.push({ cluster, at: new Date(admission.until).toISOString() });
    else frozen.push({ cluster, reason: admission.reason });
  }
  return { openings, frozen };
}

/** Assumes immediate approvals. Undefined under an open-ended freeze. */
export function estimateEnd(
  product: ResolvedProduct,
  upgrading: ClusterPlan[],
  { stages, stageIndexes }: StageAssignment,
  estimateInputs: EstimateInputs,
): number | undefined {
  let time = estimateInputs.now;
  for (const [index, stage] of stages.entries()) {
    const work = upgrading
      .filter(({ member }) => stageIndexes.get(member.name) === index)
      .map((clusterPlan) => ({
        start: getStartTime(getClusterAdmission(product, clusterPlan, estimateInputs, time), time),
        length: clusterPlan.workItems.reduce(
          (sum, workItem) =>
            sum +
            getBatchCount(clusterPlan, workItem) *
              (estimateInputs.getDurationMs(workItem) ?? guessDurationMs(product, workItem)),
          0,
        ),
      }))
      .sort((a, b) => a.start - b.start);
    if (work.length === 0) continue;

    const slots: number[] = [];
    for (const [at, { start, length }] of work.entries()) {
      const slot = at % stage.concurrency;
      slots[slot] = Math.max(slots[slot] ?? start, start) + length;
    }
    time = slots.reduce((a, b) => Math.max(a, b)) + (stage.soak ? parseDuration(stage.soak) : 0);
    if (time === Infinity) return undefined;
  }
  return upgrading.length > 0 ? time : undefined;
}

/** A work item that runs in batches is timed per batch. */
function getBatchCount({ previews }: ClusterPlan, { steps, to }: WorkItem): number {
  return Math.max(...steps.map(({ part }) => previews?.get(buildPreviewKey(part, to))?.rounds ?? 1));
}

function getStartTime(admission: WindowAdmission, now: number): number {
  if (admission.state === 'open') return now;
  return (admission.state === 'shut' && admission.until) || Infinity;
}
