import type { Warning } from '#model';
import { getDisplayName, getGroupKind, isWorkload, getObjectKey, type KubeObject } from '#objects';
import type { ObjectMap } from '../collections.js';
import { getTargetKeys } from '../read/state.js';
import type { PrepareContext } from './context.js';
import { createWorkloadSelector } from './references.js';

/** Warns of autoscalers and disruption budgets that are left with no workload. `after` excludes `removals`. */
export function findDanglingReferences(
  { state, hop, renames }: PrepareContext,
  removals: KubeObject[],
  after: ObjectMap,
): Warning[] {
  const removed = removals.filter(isWorkload);
  if (removed.length === 0) return [];
  const [selectRemoved, selectRemaining] = [
    createWorkloadSelector(removed),
    createWorkloadSelector(after.values()),
  ];
  const findTargets = (object: KubeObject): KubeObject[] => {
    if (getGroupKind(object) === 'PodDisruptionBudget.policy')
      return selectRemaining(object).length === 0 ? selectRemoved(object) : [];
    const targetField = object.kind === 'VerticalPodAutoscaler' ? 'targetRef' : 'scaleTargetRef';
    return removed.filter((workload) => getTargetKeys(object, targetField).includes(getObjectKey(workload)));
  };
  return [...state.workloadPolicies, ...after.values()].flatMap((object) =>
    findTargets(object).map((workload) => {
      const [successorKey = ''] =
        [...renames].find(([, { from }]) => getObjectKey(from) === getObjectKey(workload)) ?? [];
      const successor = after.get(successorKey);
      const remedy = successor ? `Point it at ${getDisplayName(successor)}` : 'Delete it';
      return {
        code: 'dangling-reference',
        message: `${getDisplayName(object)} applies to ${getDisplayName(workload)}, which ${hop.to} removes. ${remedy} after the upgrade.`,
      };
    }),
  );
}
