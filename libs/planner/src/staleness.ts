import { groupBy, type Plan } from '#model';
import type { ExecutionPlan, ClusterRolloutState, WorkItem } from '#scheduler';
import { annotateWorkItems } from './execution-plan.js';
import type { ClusterPlan } from './types.js';
import type { StageAssignment } from './stages.js';

/** Each part's versions in order, as in `v1.1.3 → v1.2.2`. */
export function formatPath(workItems: WorkItem[]): string {
  const hops = workItems
    .filter(({ phase }) => phase !== 'settle')
    .flatMap(({ steps, to }) => steps.map(({ part, from }) => ({ part, from, to })));
  const paths = groupBy(hops, ({ part }) => part).map((partHops) => {
    const [{ part, from }] = partHops;
    return `${part === 'main' ? '' : `${part} `}${[from ?? 'install', ...partHops.map(({ to }) => to)].join(' → ')}`;
  });
  return paths.join(', ') || 'no hop';
}

export function listFingerprints(workItems: WorkItem[]): string[] {
  return workItems.flatMap(({ to, fingerprints = [] }) => fingerprints.map((hash) => `${to}/${hash}`)).sort();
}

export function createStaleRefusal(cluster: string, cause: string): Plan['blocked'][number] {
  return { cluster, code: 'stale-plan', message: `${cause} Make a new plan, and start that.` };
}

/** Compares a stored plan's `executionPlan` with a new assessment of the clusters that its spec selects. */
export function findStaleClusters(
  { entries, rules }: ExecutionPlan,
  { clusterPlans, staging }: { clusterPlans: ClusterPlan[]; staging: StageAssignment },
): Plan['blocked'] {
  const planned = new Map(
    entries.filter(({ isSkewOnly }) => !isSkewOnly).map((entry) => [entry.name, entry]),
  );
  const selectedNames = new Set(clusterPlans.map(({ member }) => member.name));
  const deselected = [...planned.values()].filter(
    (entry) => !selectedNames.has(entry.name) && hasWork(entry),
  );

  const changed = clusterPlans.flatMap((clusterPlan) => {
    const { name } = clusterPlan.member;
    const entry = planned.get(name);
    if (!entry) {
      const isAffected = clusterPlan.workItems.length > 0 && !clusterPlan.unreachable;
      return isAffected
        ? [createStaleRefusal(name, 'The rollout selects this cluster now, and it is missing from the plan.')]
        : [];
    }
    const plannedStage = rules.stages[entry.stage]?.name;
    const currentStage = staging.stages[staging.stageIndexes.get(name) ?? 0]?.name;
    const cause =
      hasWork(entry) && plannedStage !== currentStage
        ? `The cluster is in the stage ${currentStage} now, and was planned in ${plannedStage}.`
        : describePathChange(entry, clusterPlan);
    return cause ? [createStaleRefusal(name, cause)] : [];
  });
  return [
    ...changed,
    ...deselected.map(({ name }) =>
      createStaleRefusal(name, 'The plan has this cluster, and the rollout no longer selects it.'),
    ),
  ];
}

function hasWork({ phase }: ClusterRolloutState): boolean {
  return phase === 'Pending' || phase === 'Deferred';
}

function describePathChange(entry: ClusterRolloutState, clusterPlan: ClusterPlan): string | undefined {
  // A blocked cluster stays out of the rollout, and an unreachable one is planned when it returns.
  if (entry.phase === 'Blocked' || entry.phase === 'Deferred' || clusterPlan.unreachable) return undefined;
  const workItems = annotateWorkItems(clusterPlan);
  const [plannedPath, currentPath] = [formatPath(entry.workItems), formatPath(workItems)];
  if (plannedPath !== currentPath)
    return `The cluster's path has changed. Planned: ${plannedPath}. Now: ${currentPath}.`;

  // A plan stored by an older release has no fingerprints, and a refused preflight may lack some.
  const isComparable =
    entry.workItems.some(({ fingerprints }) => fingerprints) && clusterPlan.refusals.length === 0;
  const hasChanged = isComparable
    ? listFingerprints(entry.workItems).join() !== listFingerprints(workItems).join()
    : clusterPlan.refusals.some(({ code }) => code === 'conflict');
  return hasChanged ? "The cluster's conflicts or removals have changed since the plan was made." : undefined;
}
