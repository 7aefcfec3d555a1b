import { getGroupKind, isRecord, type KubeObject, getRecordsAt, getValueAt } from '../object.js';
import { findStatusCondition } from './status.js';
import { isObserved, getOnDeleteReason, getPartition } from './workloads.js';

export interface PodFailure {
  pod: KubeObject;
  /** Such as CrashLoopBackOff or Unschedulable. */
  reason: string;
  detail?: string;
  container?: string;
  restarts: number;
  /** Whether the failure is in the log of the container's previous run. */
  previous: boolean;
}

interface Termination {
  exitCode?: number;
  reason?: string;
  message?: string;
  finishedAt?: string;
}

interface ContainerStatus {
  name: string;
  ready?: boolean;
  restartCount?: number;
  state?: { waiting?: { reason?: string; message?: string }; terminated?: Termination };
  lastState?: { terminated?: Termination };
}

const STARTING_REASONS = new Set(['ContainerCreating', 'PodInitializing']);
const IMAGE_PULL_REASONS = new Set(['ImagePullBackOff', 'InvalidImageName', 'ErrImageNeverPull']);
const REVISION = 'deployment.kubernetes.io/revision';

export function isImagePullFailure({ reason }: PodFailure): boolean {
  return IMAGE_PULL_REASONS.has(reason);
}

export function isCrashLooping({ reason }: PodFailure): boolean {
  return reason === 'CrashLoopBackOff';
}

/** The most specific reason why `pod` is neither Ready nor Succeeded. */
export function findPodFailure(pod: KubeObject): PodFailure | undefined {
  if (isReady(pod) || getValueAt(pod, 'status', 'phase') === 'Succeeded') return undefined;
  const containers = getContainerStatuses(pod);
  const failures = containers.flatMap((status) => {
    const { waiting, terminated } = status.state ?? {};
    const last = status.lastState?.terminated;
    if (terminated?.exitCode) return [toTerminationFailure(pod, status, terminated)];
    if (!waiting?.reason || STARTING_REASONS.has(waiting.reason)) return [];
    const detail = [waiting.message, last && `Its last run ended with ${formatTermination(last)}.`]
      .filter(Boolean)
      .join('\n');
    return [{ ...getContainerFields(pod, status), reason: waiting.reason, detail, previous: Boolean(last) }];
  });
  const worst =
    failures.find((failure) => isImagePullFailure(failure) || isCrashLooping(failure)) ?? failures[0];
  if (worst) return worst;

  const defaults = { pod, restarts: 0, previous: false };
  const scheduled = findStatusCondition(pod, 'PodScheduled');
  if (scheduled?.status === 'False') {
    return { ...defaults, reason: scheduled.reason ?? 'Unschedulable', detail: scheduled.message };
  }
  const unready = containers.find(({ ready }) => !ready);
  const { reason, message } = (pod.status ?? {}) as { reason?: string; message?: string };
  return {
    ...defaults,
    reason: reason ?? unready?.state?.waiting?.reason ?? 'NotReady',
    detail: message,
    container: unready?.name,
  };
}

/** Finds a container that crashed or was restarted at or after `sinceMs` (epoch). */
export function findCrashSince(pod: KubeObject, sinceMs: number): PodFailure | undefined {
  // Kubelet timestamps have a resolution of one second.
  const fromMs = Math.floor(sinceMs / 1000) * 1000;
  for (const status of getContainerStatuses(pod)) {
    const current = status.state?.terminated;
    const end = current?.exitCode ? current : status.lastState?.terminated;
    if (end && Date.parse(end.finishedAt ?? '') >= fromMs)
      return { ...toTerminationFailure(pod, status, end), previous: end !== current };
  }
  return undefined;
}

/** The workload's selector, formatted as a `labelSelector` query parameter. */
export function getPodSelector(workload: KubeObject): string {
  const labels = getValueAt(workload, 'spec', 'selector', 'matchLabels');
  const expressions = getRecordsAt(workload, 'spec', 'selector', 'matchExpressions').map(
    ({ key, operator, values }) => {
      if (operator === 'Exists') return `${key}`;
      if (operator === 'DoesNotExist') return `!${key}`;
      return `${key} ${String(operator).toLowerCase()} (${values})`;
    },
  );
  const equalities = Object.entries(isRecord(labels) ? labels : {}).map(([key, value]) => `${key}=${value}`);
  return [...equalities, ...expressions].join(',');
}

/** The `pods` that run the workload's current template. Only a Deployment needs `replicaSets`. */
export function selectCurrentPods(
  workload: KubeObject,
  pods: KubeObject[],
  replicaSets: KubeObject[],
): KubeObject[] {
  const selectOwnedPods = (owner?: KubeObject, label?: string, value?: unknown): KubeObject[] =>
    pods.filter(
      (pod) =>
        owner &&
        isOwnedBy(pod, owner) &&
        !pod.metadata.deletionTimestamp &&
        (!label || pod.metadata.labels?.[label] === value),
    );
  const kind = getGroupKind(workload);
  if (kind === 'Job.batch') return selectOwnedPods(workload);
  if (!isObserved(workload)) return [];
  const { annotations } = workload.metadata;
  if (kind === 'StatefulSet.apps') {
    return selectOwnedPods(
      workload,
      'controller-revision-hash',
      getValueAt(workload, 'status', 'updateRevision'),
    );
  }
  if (kind === 'DaemonSet.apps') {
    return selectOwnedPods(
      workload,
      'pod-template-generation',
      annotations?.['deprecated.daemonset.template.generation'],
    );
  }
  return selectOwnedPods(
    replicaSets.find(
      (set) => isOwnedBy(set, workload) && set.metadata.annotations?.[REVISION] === annotations?.[REVISION],
    ),
  );
}

/**
 * A StatefulSet waits for a pod to be Ready before replacing it, even if the pod's template has been rolled back.
 * Returns the pods on which it would wait indefinitely.
 */
export function findStuckPods(set: KubeObject, pods: KubeObject[]): KubeObject[] {
  if (getGroupKind(set) !== 'StatefulSet.apps' || !isObserved(set) || getOnDeleteReason(set)) return [];
  const firstUpdated = getPartition(set) + Number(getValueAt(set, 'spec', 'ordinals', 'start') ?? 0);
  return pods.filter((pod) => {
    const revision = pod.metadata.labels?.['controller-revision-hash'];
    const failure = findPodFailure(pod);
    if (!failure || !isOwnedBy(pod, set) || pod.metadata.deletionTimestamp) return false;
    if (revision === getValueAt(set, 'status', 'updateRevision')) return false;
    if (Number(/\d+$/.exec(pod.metadata.name)) < firstUpdated) return false;
    // A pod of `currentRevision` may only be restarting.
    return (
      revision !== getValueAt(set, 'status', 'currentRevision') ||
      isImagePullFailure(failure) ||
      isCrashLooping(failure)
    );
  });
}

export function isOwnedBy(object: KubeObject, owner: KubeObject): boolean {
  return object.metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}

function isReady(pod: KubeObject): boolean {
  return findStatusCondition(pod, 'Ready')?.status === 'True';
}

function getContainerStatuses(pod: KubeObject): ContainerStatus[] {
  return ['initContainerStatuses', 'containerStatuses'].flatMap(
    (field) => getRecordsAt(pod, 'status', field) as unknown as ContainerStatus[],
  );
}

function getContainerFields(
  pod: KubeObject,
  status: ContainerStatus,
): Pick<PodFailure, 'pod' | 'container' | 'restarts'> {
  return { pod, container: status.name, restarts: status.restartCount ?? 0 };
}

function toTerminationFailure(pod: KubeObject, status: ContainerStatus, end: Termination): PodFailure {
  return {
    ...getContainerFields(pod, status),
    reason: formatTermination(end),
    detail: end.message,
    previous: false,
  };
}

function formatTermination({ reason = 'Error', exitCode }: Termination): string {
  return `${reason}, exit code ${exitCode}`;
}
