import { findStatusCondition, type KubeObject, getRecordsAt } from '#objects';
import { CONFIG_GROUP, formatCondition } from './cluster-version.js';

export const OPERATORS = { apiVersion: `${CONFIG_GROUP}/v1`, kind: 'ClusterOperator' };

/** The version changes only after all of the operator's operands have rolled out. */
export function getOperatorVersion(operator: KubeObject): string | undefined {
  const versions = getRecordsAt(operator, 'status', 'versions');
  return versions.find(({ name }) => name === 'operator')?.version as string | undefined;
}

/** An unmanaged operator's conditions are Unknown, with the reason `Unmanaged`. */
export function isUnmanaged(operator: KubeObject): boolean {
  return findStatusCondition(operator, 'Available')?.reason === 'Unmanaged';
}

/** Undefined if Available is True and Degraded is False, which is the version operator's criterion. */
export function describeOperatorFailure(operator: KubeObject): string | undefined {
  for (const [type, healthyStatus] of Object.entries({ Available: 'True', Degraded: 'False' })) {
    const status = findStatusCondition(operator, type)?.status;
    if (status === healthyStatus) continue;
    const message = (status && formatCondition(operator, type, status)) ?? `it reports no ${type} condition`;
    return `ClusterOperator/${operator.metadata.name}: ${message}`;
  }
  return undefined;
}
