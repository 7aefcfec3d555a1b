import { getClusterLeaseName, type RolloutState } from '#rollouts';
import type { ClusterRolloutState } from '#scheduler';

/**
 * The lease that makes the entry's task run on one worker. Only a hop needs the cluster's: a soak and a replan
 * write nothing, and a rollback must not wait for another product's hop.
 */
export function getTaskLeaseName(
  { storedRollout }: RolloutState,
  { name, task }: ClusterRolloutState,
): string {
  if (task?.kind === 'upgrade') return getClusterLeaseName(name);
  return task?.kind === 'rollback'
    ? `rollback:${storedRollout.product.name}:${name}`
    : `read:${storedRollout.id}:${name}`;
}

/** The other rollout that `holder`, the holder of a lease, names. */
export function findOtherRollout(
  { storedRollout }: RolloutState,
  holder: string | undefined,
): string | undefined {
  return holder && holder !== storedRollout.resource.metadata.name ? holder : undefined;
}
