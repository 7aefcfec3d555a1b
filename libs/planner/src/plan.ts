import { parseSelector, type ObjectDiff, type Plan, type PlanStep, type Refusal, type Warning } from '#model';
import type { ExecutionPlan, WorkItem } from '#scheduler';
import { buildExecutionPlan, annotateWorkItems } from './execution-plan.js';
import { computeDigest } from './digest.js';
import { buildPreviewKey, type ClusterPlan, type PlanInput } from './types.js';
import { refuseFixedSkew } from './skew-validation.js';
import { checkEmptyStages } from './selectors.js';
import { formatPath, listFingerprints } from './staleness.js';
import { assignStages, type StageAssignment } from './stages.js';
import { getClusterAdmission, estimateEnd, listDelayedClusters, type EstimateInputs } from './estimate.js';

export type PlanBody = Omit<Plan, 'id'>;

export interface PlanResult {
  view: PlanBody;
  /** Absent where the plan is refused. */
  executionPlan?: ExecutionPlan;
  /** The selected clusters as they were assessed, also where the plan is refused. */
  assessment?: { clusterPlans: ClusterPlan[]; staging: StageAssignment };
}

export function createEmptyPlan(product: string, phase: Plan['phase']): PlanBody {
  const lists = { stages: [], steps: [], blocked: [], deferred: [], skipped: [], upToDate: [], openings: [] };
  return { phase, product, digest: '', ...lists, accepted: [], warnings: [] };
}

/** `inputGroups` contains every cluster group that the rollout affects, including its unselected members. */
export function assemblePlan(
  planInput: PlanInput,
  inputGroups: ClusterPlan[][],
  estimateInputs: EstimateInputs,
): PlanResult {
  const { spec, product, target } = planInput;
  const matchesSelector = parseSelector(spec.clusterSelector);
  const selected = new Set(
    inputGroups.flat().flatMap(({ member }) => (matchesSelector(member.labels) ? [member.name] : [])),
  );
  const groups = inputGroups.map((group) => {
    const timed = group.map((clusterPlan) => refuseNoWindow(planInput, clusterPlan, estimateInputs));
    return refuseFixedSkew(spec, timed, selected);
  });

  const clusterPlans = groups.flat().filter(({ member }) => selected.has(member.name));
  const skipped = new Set(
    clusterPlans.flatMap((clusterPlan) => (clusterPlan.skipped ? [clusterPlan.member] : [])),
  );
  const members = clusterPlans.map(({ member }) => member);
  const staging = assignStages(spec, members, (member) => !skipped.has(member));
  const usable = clusterPlans.filter(
    (clusterPlan) => !clusterPlan.skipped && clusterPlan.refusals.length === 0,
  );
  const reachable = usable.filter(({ unreachable }) => !unreachable);
  const upgrading = reachable.filter(({ workItems }) => workItems.length > 0);

  const emptyStages = checkEmptyStages(spec, clusterPlans);
  const blocked = [
    ...withCluster('*', emptyStages.refusals),
    ...clusterPlans.flatMap(({ member, refusals }) => withCluster(member.name, refusals)),
  ];
  if (skipped.size === clusterPlans.length)
    blocked.push({ cluster: '*', ...createNotInstalledRefusal(planInput, clusterPlans) });
  // `skipBlocked` excludes clusters, and an empty stage's refusal belongs to no cluster.
  const refused =
    usable.length === 0 || emptyStages.refusals.length > 0 || (blocked.length > 0 && !spec.skipBlocked);
  const end = refused ? undefined : estimateEnd(product, upgrading, staging, estimateInputs);

  const view: PlanBody = {
    phase: refused ? 'Refused' : 'Ready',
    product: product.name,
    target,
    digest: computeDigest({
      product,
      target,
      spec,
      stages: [...staging.stageIndexes].sort(([a], [b]) => (a < b ? -1 : 1)),
      paths: Object.fromEntries(
        usable.map((clusterPlan) => [clusterPlan.member.name, serializePath(annotateWorkItems(clusterPlan))]),
      ),
    }),
    stages: staging.stages.filter(({ clusters }) => clusters > 0),
    ...buildSteps(clusterPlans, staging, refused),
    blocked,
    accepted: clusterPlans.flatMap(({ member, accepted = [] }) => withCluster(member.name, accepted)),
    warnings: [
      ...withCluster('*', emptyStages.warnings),
      ...clusterPlans.flatMap((clusterPlan) =>
        withCluster(clusterPlan.member.name, listWarnings(clusterPlan)),
      ),
    ],
    deferred: usable.flatMap(({ member, unreachable: reason }) =>
      reason ? [{ cluster: member.name, reason }] : [],
    ),
    skipped: clusterPlans.flatMap(({ member, skipped: reason }) =>
      reason ? [{ cluster: member.name, reason }] : [],
    ),
    upToDate: reachable.flatMap(({ member, workItems, unverified }) =>
      workItems.length > 0 || unverified ? [] : [{ cluster: member.name, version: target }],
    ),
    ...listDelayedClusters(product, upgrading, estimateInputs),
    estimatedEnd: end === undefined ? undefined : new Date(end).toISOString(),
  };
  const executionPlan = refused ? undefined : buildExecutionPlan(spec, groups, staging);
  return { view, executionPlan, assessment: { clusterPlans, staging } };
}

function refuseNoWindow(
  { product }: PlanInput,
  clusterPlan: ClusterPlan,
  estimateInputs: EstimateInputs,
): ClusterPlan {
  if (clusterPlan.workItems.length + clusterPlan.refusals.length === 0 || clusterPlan.unreachable)
    return clusterPlan;
  const admission = getClusterAdmission(product, clusterPlan, estimateInputs);
  if (admission.state !== 'never') return clusterPlan;
  return {
    ...clusterPlan,
    refusals: [...clusterPlan.refusals, { code: 'no-window', message: admission.reason }],
  };
}

/** Adds the cluster's name to each item, and drops those that repeat a message. */
export function withCluster<Item extends Warning>(
  cluster: string,
  items: Item[],
): (Item & { cluster: string })[] {
  return [...new Map(items.map((item) => [item.message, { cluster, ...item }])).values()];
}

export function createSourceWarning(message: string): Plan['warnings'][number] {
  return { cluster: '*', code: 'source-unavailable', message };
}

function listWarnings({ warnings = [], unverified }: ClusterPlan): Warning[] {
  return unverified ? [...warnings, { code: 'unhealthy', message: unverified }] : warnings;
}

function serializePath(workItems: WorkItem[]): string {
  return `${formatPath(workItems)} ${listFingerprints(workItems).join()}`;
}

function createNotInstalledRefusal({ spec, product }: PlanInput, clusterPlans: ClusterPlan[]): Refusal {
  const code = 'not-installed';
  if (clusterPlans.length > 0 && spec.from) {
    const message = `No selected cluster is managed and runs ${product.name} "${spec.from}". "fleetstep versions ${product.name}" shows what they run.`;
    return { code, message };
  }
  if (clusterPlans.length > 0) {
    const message = `No selected cluster is managed and runs ${product.name}. Check the Product's namespace and the clusters' roles, or pass --install to install it.`;
    return { code, message };
  }
  const message = spec.clusterSelector
    ? `No cluster matches "${spec.clusterSelector}". "fleetstep get clusters" shows their labels.`
    : 'No cluster is registered. Add one with "fleetstep cluster add".';
  return { code, message };
}

function hasDiffs({ previews }: ClusterPlan): boolean {
  return [...(previews?.values() ?? [])].some(({ diff }) => diff);
}

/** Sorted by release, then by part. A refused plan also contains blocked clusters' diffs, which show their conflicts. */
function buildSteps(
  clusterPlans: ClusterPlan[],
  { stages, stageIndexes }: StageAssignment,
  refused: boolean,
): Pick<Plan, 'steps' | 'diffs'> {
  const diffs: Record<string, ObjectDiff[]> = {};
  const ordered = clusterPlans
    .filter(
      (clusterPlan) =>
        !clusterPlan.unreachable && (clusterPlan.refusals.length === 0 || (refused && hasDiffs(clusterPlan))),
    )
    .flatMap((clusterPlan) =>
      clusterPlan.workItems
        .filter(({ phase }) => phase !== 'settle')
        .map((workItem) => ({ clusterPlan, workItem })),
    )
    .sort((a, b) => a.workItem.order - b.workItem.order);

  const steps = ordered.flatMap(({ clusterPlan: { member, previews }, workItem: { steps: partSteps, to } }) =>
    partSteps.map(({ part, from }): PlanStep => {
      const {
        irreversible,
        notes = [],
        removals = [],
        diff,
      } = previews?.get(buildPreviewKey(part, to)) ?? {};
      const key = diff && computeDigest(diff).slice(0, 16);
      if (key && diff) diffs[key] = diff;
      const stage = stages[stageIndexes.get(member.name) ?? 0]?.name ?? '';
      return {
        cluster: member.name,
        part,
        from,
        to,
        stage,
        irreversible,
        notes: notes.length > 0 ? notes : undefined,
        removals: removals.length > 0 ? removals : undefined,
        diff: key,
      };
    }),
  );
  return { steps, diffs: Object.keys(diffs).length > 0 ? diffs : undefined };
}
