import type { KubeReader } from '#kube';
import { formatList, RefusalError } from '#model';
import type { KubeObject } from '#objects';
import { isVersion, getMinor } from '#versions';
import type { HopFailure, PartObservation, DriverContext } from '../driver.js';
import {
  CLUSTER_VERSION,
  describeDeviation,
  getUpdateRisks,
  getInstalledVersion,
  formatCondition,
  getPendingVersion,
  findUpdate,
} from './cluster-version.js';
import { isUnmanaged, OPERATORS, describeOperatorFailure } from './operators.js';
import { describePoolFailure, describePoolProgress, isPaused, POOLS } from './pools.js';

export interface ClusterVersionSnapshot {
  clusterVersion: KubeObject;
  operators: KubeObject[];
  pools: KubeObject[];
}

/** Undefined on a cluster that is not OpenShift. */
async function readSnapshot(reader: KubeReader): Promise<ClusterVersionSnapshot | undefined> {
  const [clusterVersion, operators, pools] = await Promise.all([
    reader.get(CLUSTER_VERSION),
    reader.listAll(OPERATORS),
    reader.listAll(POOLS),
  ]);
  return clusterVersion && { clusterVersion, operators, pools };
}

export async function requireSnapshot(reader: KubeReader): Promise<ClusterVersionSnapshot> {
  return (await readSnapshot(reader)) ?? throwNotInstalled();
}

export async function requireClusterVersion(reader: KubeReader, signal: AbortSignal): Promise<KubeObject> {
  return (await reader.get(CLUSTER_VERSION, { signal })) ?? throwNotInstalled();
}

function throwNotInstalled(): never {
  const message =
    'The cluster has no ClusterVersion, and OpenShift cannot be installed on it. Exclude it with a selector.';
  throw new RefusalError({ code: 'not-installed', message });
}

export async function observeOpenShift({ reader, part }: DriverContext): Promise<PartObservation> {
  const live = await readSnapshot(reader);
  if (!live) return { installed: false, versions: [], health: { state: 'healthy' } };
  const { clusterVersion } = live;
  const version = getInstalledVersion(clusterVersion) ?? '';
  const health = assessCluster(live);
  if (!isVersion(version))
    return { installed: true, versions: [], unreadable: 'Its history names no version', health };
  const newest =
    formatCondition(clusterVersion, 'RetrievedUpdates', 'True') !== undefined &&
    !findUpdate(clusterVersion, `${getMinor(version)}.z`, part.openshift?.acceptRisks ?? []);
  return {
    installed: true,
    versions: [version],
    newest,
    updateRisks: getUpdateRisks(clusterVersion),
    health,
  };
}

export async function probeOpenShift(
  { reader }: DriverContext,
  version: string,
): Promise<HopFailure | undefined> {
  const live = await requireSnapshot(reader);
  const reason = describeDeviation(live.clusterVersion, version) ?? getUnhealthyReason(live);
  return reason ? { reason } : undefined;
}

function assessCluster(live: ClusterVersionSnapshot): PartObservation['health'] {
  const [unhealthyReason, pending] = [getUnhealthyReason(live), getPendingVersion(live.clusterVersion)];
  if (unhealthyReason) return { state: 'degraded', message: unhealthyReason };
  if (pending) return { state: 'progressing', message: `It is updating to ${pending}` };
  const updating = live.pools.flatMap((pool) => (isPaused(pool) ? [] : (describePoolProgress(pool) ?? [])));
  return updating.length > 0
    ? { state: 'progressing', message: `It is updating ${formatList(updating)}` }
    : { state: 'healthy' };
}

/** An Unmanaged operator does not count as unhealthy: it has a separate refusal. */
function getUnhealthyReason({
  clusterVersion,
  operators,
  pools,
}: ClusterVersionSnapshot): string | undefined {
  const failures = [
    ...operators.flatMap((operator) =>
      isUnmanaged(operator) ? [] : (describeOperatorFailure(operator) ?? []),
    ),
    ...pools.flatMap((pool) => (isPaused(pool) ? [] : (describePoolFailure(pool) ?? []))),
  ];
  return failures.length > 0 ? formatList(failures) : formatCondition(clusterVersion, 'Failing', 'True');
}
