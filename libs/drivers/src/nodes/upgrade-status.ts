import {
  findStatusCondition,
  type KubeObject,
  isImagePullFailure,
  getRecordsAt,
  findPodFailure,
  getValueAt,
} from '#objects';
import { isKubeletOlder } from './batches.js';
import { getBootId, isReady, getKubeletVersion, runsVersion } from './node.js';

/** An exit code of at least this value means that a signal or a machine shutdown terminated the container. */
const MIN_SIGNAL_EXIT_CODE = 128;

export interface NodeSnapshot {
  node: KubeObject;
  job?: KubeObject;
  pods: KubeObject[];
}

export type NodeUpgradeStatus =
  | { state: 'arrived' }
  /** `reason` is reported if the state persists. `doubtful`: failed, unless the node is about to restart. */
  | { state: 'waiting' | 'doubtful' | 'failed'; reason: string }
  /** The node is upgraded, and the Job is still running. */
  | { state: 'lingering'; reason: string };

export function getJobOutcome(job: KubeObject): 'Complete' | 'Failed' | undefined {
  return (['Complete', 'Failed'] as const).find((type) => findStatusCondition(job, type)?.status === 'True');
}

export function hasImagePullFailure(pods: KubeObject[]): boolean {
  return pods.map(findPodFailure).some((failure) => failure && isImagePullFailure(failure));
}

/** False for a finished Job, whose pods may have been deleted. */
export function hasNotStarted({ job, pods }: NodeSnapshot): boolean {
  const isPending = (pod: KubeObject): boolean => getValueAt(pod, 'status', 'phase') === 'Pending';
  return !!job && !getJobOutcome(job) && !getValueAt(job, 'status', 'failed') && pods.every(isPending);
}

/**
 * The Node's status is authoritative, since an upgrade may terminate its own pod. The kubelet must report
 * `expected.version`; if that is undefined, a successful Job or a reboot counts as the upgrade.
 */
export function getUpgradeStatus(
  { node, job, pods }: NodeSnapshot,
  expected: { version?: string; bootId?: string },
): NodeUpgradeStatus {
  const outcome = job && getJobOutcome(job);
  const rebooted = !!expected.bootId && getBootId(node) !== expected.bootId;
  const hasFailedContainer = pods.some(exitedWithError);
  const running = !!job && !outcome;
  const changed = expected.version
    ? !isKubeletOlder(node, expected.version)
    : outcome === 'Complete' || (rebooted && !running && !hasFailedContainer);

  // For example, the Plan's image has a fixed tag. The remaining nodes must not be upgraded.
  if (changed && expected.version && !runsVersion(node, expected.version))
    return { state: 'failed', reason: `the node runs ${getKubeletVersion(node)}, not ${expected.version}` };
  if (changed && !isReady(node)) return { state: 'waiting', reason: 'the node is not Ready' };
  if (changed)
    return running && !rebooted ? { state: 'lingering', reason: 'its Job runs' } : { state: 'arrived' };
  if (running) {
    return hasImagePullFailure(pods)
      ? { state: 'failed', reason: 'its image cannot be pulled' }
      : { state: 'waiting', reason: 'its Job has not finished' };
  }
  const unchangedReason = expected.version
    ? `the node still runs ${getKubeletVersion(node)}`
    : 'the node has not restarted';
  if (outcome === 'Complete')
    return { state: 'waiting', reason: `its Job succeeded, but ${unchangedReason}` };
  if (!job) return { state: 'waiting', reason: `its Job was deleted, and ${unchangedReason}` };
  const cause = findStatusCondition(job, 'Failed')?.reason;
  if (cause === 'DeadlineExceeded' && isReady(node))
    return { state: 'doubtful', reason: 'its Job ran past jobActiveDeadlineSecs' };
  if (hasFailedContainer) return { state: isReady(node) ? 'doubtful' : 'waiting', reason: 'its Job failed' };
  return {
    state: 'waiting',
    reason: `its Job was interrupted, and ${isReady(node) ? unchangedReason : 'the node is not Ready'}`,
  };
}

function exitedWithError(pod: KubeObject): boolean {
  const statuses = ['initContainerStatuses', 'containerStatuses'].flatMap((key) =>
    getRecordsAt(pod, 'status', key),
  );
  return statuses.some((status) => {
    const code = Number(getValueAt(status, 'state', 'terminated', 'exitCode'));
    const reason = getValueAt(status, 'state', 'terminated', 'reason');
    return code > 0 && (code < MIN_SIGNAL_EXIT_CODE || reason === 'OOMKilled' || reason === 'StartError');
  });
}
