import { findStatusCondition, getDisplayName, type KubeObject, getValueAt } from '#objects';
import { formatCondition } from './cluster-version.js';

export const POOL_GROUP = 'machineconfiguration.openshift.io';
export const POOLS = { apiVersion: `${POOL_GROUP}/v1`, kind: 'MachineConfigPool' };

export function isPaused(pool: KubeObject): boolean {
  return getValueAt(pool, 'spec', 'paused') === true;
}

function getStatusNumber(pool: KubeObject, field: string): number {
  return Number(getValueAt(pool, 'status', field) ?? 0);
}

export function getUnavailableNodeCount(pool: KubeObject): number {
  return getStatusNumber(pool, 'unavailableMachineCount');
}

export function describePoolFailure(pool: KubeObject): string | undefined {
  const condition = formatCondition(pool, 'Degraded', 'True');
  return condition && `${getDisplayName(pool)}: ${condition}`;
}

/**
 * Undefined once every node of `pool` has its current configuration, and at most `maxUnavailable` are cordoned or
 * not Ready.
 */
export function describePoolProgress(pool: KubeObject, maxUnavailable = Infinity): string | undefined {
  const nodeCount = getStatusNumber(pool, 'machineCount');
  const updatedCount = getStatusNumber(pool, 'updatedMachineCount');
  const unavailableCount = getUnavailableNodeCount(pool);
  const observedGeneration = Number(getValueAt(pool, 'status', 'observedGeneration') ?? Infinity);
  const desiredConfig = getValueAt(pool, 'spec', 'configuration', 'name');
  const isStale = observedGeneration < (pool.metadata.generation ?? 0);
  // Any unavailable node also makes Updated false, and holds back status.configuration.
  const isConverged =
    unavailableCount > 0
      ? unavailableCount <= maxUnavailable
      : findStatusCondition(pool, 'Updated')?.status !== 'False' &&
        (!desiredConfig || desiredConfig === getValueAt(pool, 'status', 'configuration', 'name'));
  if (!isStale && isConverged && updatedCount >= nodeCount) return undefined;
  const unavailable = unavailableCount > 0 ? `, ${unavailableCount} unavailable` : '';
  return `${getDisplayName(pool)} (${updatedCount} of ${nodeCount} nodes updated${unavailable})`;
}
