import { annotateWorkItems, planClusterGroup } from '#planner';
import type { TaskResult } from '#scheduler';
import { toRolloutError } from '../cluster/classify-error.js';
import { observeCluster } from '../observe/refresh.js';
import { checkClusterPlan, PLAN_STABILITY_TIMEOUT_MS, withRefusalFrom } from '../plan/create-plan.js';
import { FleetObserver } from '../observe/fleet-observer.js';
import { getDuplicateRefusals } from '../plan/duplicate-clusters.js';
import type { TaskContext } from './task-context.js';

/** Plans and checks one cluster again, after it became reachable, was retried or was changed externally. */
export async function replanCluster({ workerContext, planInput, entry }: TaskContext): Promise<TaskResult> {
  const observer = await FleetObserver.create(workerContext, planInput.product);
  const group = await observeCluster(
    observer,
    entry.name,
    planInput.spec.allowUnhealthy ? 0 : PLAN_STABILITY_TIMEOUT_MS,
  );
  const topology = {
    federated: entry.federation !== undefined,
    hasIndependentAgents: entry.hasIndependentAgents ?? false,
  };
  // `from` selects only the initial clusters. One that this rollout has upgraded out of the range continues.
  const spec = entry.hops.length > 0 ? { ...planInput.spec, from: undefined } : planInput.spec;
  const planned = planClusterGroup({ ...planInput, spec }, group, topology).find(
    ({ member }) => member.name === entry.name,
  );
  if (!planned) return { kind: 'skipped', reason: 'It is no longer registered' };
  if (planned.skipped) return { kind: 'skipped', reason: planned.skipped };

  const checked = await checkClusterPlan(workerContext, observer, planInput, planned);
  if (checked.unreachable) return { kind: 'unreachable', reason: checked.unreachable };
  const clusterPlan = withRefusalFrom(
    getDuplicateRefusals(await workerContext.store.clusters.getIdentities(), observer.clusters),
    checked,
  );
  const { refusals, partVersions, unverified } = clusterPlan;
  if (refusals[0]) return toRolloutError({ kind: 'refused', refusal: refusals[0] });
  return { kind: 'routed', partVersions, workItems: annotateWorkItems(clusterPlan), unverified };
}
