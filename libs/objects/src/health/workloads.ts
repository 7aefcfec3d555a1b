import { type KubeObject, getValueAt } from '../object.js';
import {
  findStatusCondition,
  getCountAt,
  toHealthStatus,
  HEALTHY,
  isGenerationStale,
  type StatusCondition,
  UNOBSERVED,
  type HealthStatus,
} from './status.js';

interface ReplicaCounts {
  desired: number;
  updated: number;
  /** Pods of all revisions. */
  present: number;
  available: number;
  /** Why the controller will replace no more pods. */
  blockedReason?: string;
}

export function assessDeployment(deployment: KubeObject, written?: KubeObject): HealthStatus {
  const health = assessReplicaCounts(deployment, {
    ...getReplicaCounts(deployment),
    available: getCountAt(deployment, 'status', 'availableReplicas'),
    blockedReason: getValueAt(deployment, 'spec', 'paused') ? 'it is paused' : undefined,
  });
  if (health.state !== 'progressing' || health === UNOBSERVED) return health;

  const deadline = findDeadlineCondition(deployment);
  // The controller keeps this condition after a spec change, until the new rollout makes progress.
  const inherited = written && findDeadlineCondition(written)?.lastUpdateTime === deadline?.lastUpdateTime;
  if (deadline && !inherited) {
    return {
      state: 'failed',
      message: `its progress deadline passed (ProgressDeadlineExceeded): ${health.message}`,
    };
  }
  const replicaFailure = findStatusCondition(deployment, 'ReplicaFailure');
  const finished = findStatusCondition(deployment, 'Progressing')?.reason === 'NewReplicaSetAvailable';
  return { ...health, degraded: health.degraded && finished, detail: replicaFailure?.message };
}

export function assessStatefulSet(set: KubeObject): HealthStatus {
  const counts = getReplicaCounts(set);
  // API servers without minReadySeconds support do not report availableReplicas.
  const counter = getCountAt(set, 'spec', 'minReadySeconds') ? 'availableReplicas' : 'readyReplicas';
  const available = getCountAt(set, 'status', counter);
  const partition = getPartition(set);
  const atPartition =
    partition > 0 && counts.updated >= counts.desired - partition && available >= counts.desired;
  const blockedReason =
    getOnDeleteReason(set) ?? (atPartition ? `its update stops at partition ${partition}` : undefined);
  return assessReplicaCounts(set, { ...counts, available, blockedReason });
}

export function assessDaemonSetStatus(set: KubeObject): HealthStatus {
  if (!isObserved(set)) return UNOBSERVED;
  return assessReplicaCounts(set, {
    desired: getCountAt(set, 'status', 'desiredNumberScheduled'),
    updated: getCountAt(set, 'status', 'updatedNumberScheduled'),
    present: getCountAt(set, 'status', 'currentNumberScheduled'),
    available: getCountAt(set, 'status', 'numberAvailable'),
    blockedReason: getOnDeleteReason(set),
  });
}

export function assessJob(job: KubeObject): HealthStatus {
  const findTrueCondition = (type: string): StatusCondition | undefined => {
    const condition = findStatusCondition(job, type);
    return condition?.status === 'True' ? condition : undefined;
  };
  // FailureTarget comes first, while the Job's pods are still being stopped.
  const failure = findTrueCondition('Failed') ?? findTrueCondition('FailureTarget');
  if (failure) return toHealthStatus('failed', failure);
  if (findTrueCondition('Complete')) return HEALTHY;
  if (getValueAt(job, 'spec', 'suspend')) return { state: 'unverified', message: 'it is suspended' };
  return { state: 'progressing', message: 'it has not completed' };
}

export function getPartition(set: KubeObject): number {
  return getCountAt(set, 'spec', 'updateStrategy', 'rollingUpdate', 'partition');
}

export function getOnDeleteReason(set: KubeObject): string | undefined {
  return getValueAt(set, 'spec', 'updateStrategy', 'type') === 'OnDelete'
    ? 'its update strategy is OnDelete'
    : undefined;
}

export function isObserved(workload: KubeObject): boolean {
  return !isGenerationStale(workload, getCountAt(workload, 'status', 'observedGeneration'));
}

function getReplicaCounts(workload: KubeObject): Pick<ReplicaCounts, 'desired' | 'updated' | 'present'> {
  return {
    desired: Number(getValueAt(workload, 'spec', 'replicas') ?? 1),
    updated: getCountAt(workload, 'status', 'updatedReplicas'),
    present: getCountAt(workload, 'status', 'replicas'),
  };
}

function findDeadlineCondition(deployment: KubeObject): StatusCondition | undefined {
  const condition = findStatusCondition(deployment, 'Progressing');
  return condition?.reason === 'ProgressDeadlineExceeded' ? condition : undefined;
}

export function assessReplicaCounts(
  workload: KubeObject,
  { desired, updated, present, available, blockedReason }: ReplicaCounts,
): HealthStatus {
  if (desired === 0 && present === 0) return { state: 'idle', message: 'it wants no pods' };
  if (!isObserved(workload)) return UNOBSERVED;
  const old = present - updated;
  if (
    blockedReason &&
    desired > 0 &&
    (old > 0 || (updated === 0 && getValueAt(workload, 'spec', 'paused')))
  ) {
    return { state: 'unverified', message: `${blockedReason}, so ${updated} of ${desired} pods are updated` };
  }
  if (updated < desired)
    return { state: 'progressing', message: `${updated} of ${desired} pods are updated` };
  if (old > 0) return { state: 'progressing', message: `${old} of ${present} pods are still old` };
  if (available < desired) {
    return { state: 'progressing', message: `${available} of ${desired} pods are available`, degraded: true };
  }
  return HEALTHY;
}
