import { getDisplayName, type DrainSpec, type KubeObject, getRecordsAt } from '#objects';
import { CONTROLLER_LABEL } from './job-spec.js';
import { matchesSelector } from './node.js';
import { isPodFinished } from './state.js';

export const PODS = { apiVersion: 'v1', kind: 'Pod' };
const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';

/** What a drain does with a pod on its node, by the rules of `kubectl drain`. */
export function getDrainAction(
  pod: KubeObject,
  drain: DrainSpec,
  now: number,
): 'stays' | 'goes' | { blocker: string } {
  const { labels = {}, annotations = {}, ownerReferences = [], deletionTimestamp } = pod.metadata;
  const deleteTimeoutMs = (drain.skipWaitForDeleteTimeout ?? 0) * 1000;
  if (CONTROLLER_LABEL in labels || MIRROR_ANNOTATION in annotations) return 'stays';
  if (drain.podSelector && !matchesSelector(drain.podSelector, pod)) return 'stays';
  if (deleteTimeoutMs > 0 && deletionTimestamp && now - Date.parse(deletionTimestamp) > deleteTimeoutMs)
    return 'stays';
  if (isPodFinished(pod)) return 'goes';

  const createBlocker = (cause: string, setting: string): { blocker: string } => ({
    blocker: `${getDisplayName(pod)} ${cause}. Remove it, or set ${setting} in the Plan`,
  });
  const owner = ownerReferences.find(({ controller }) => controller);
  if (owner?.kind === 'DaemonSet')
    return drain.ignoreDaemonSets === false
      ? createBlocker('belongs to a DaemonSet', 'drain.ignoreDaemonSets')
      : 'stays';
  const keepsData = (drain.deleteEmptydirData ?? drain.deleteLocalData) === false;
  if (keepsData && getRecordsAt(pod, 'spec', 'volumes').some(({ emptyDir }) => emptyDir))
    return createBlocker('has data in an emptyDir', 'drain.deleteEmptydirData');
  return owner || drain.force ? 'goes' : createBlocker('has no controller to re-create it', 'drain.force');
}

export function findDrainBlocker(pods: KubeObject[], drain: DrainSpec, now: number): string | undefined {
  return pods.map((pod) => getDrainAction(pod, drain, now)).find((action) => typeof action === 'object')
    ?.blocker;
}

/** False if no pod could block `drain`, so that pods need not be listed. */
export function canDrainBeBlocked(drain: DrainSpec): boolean {
  return (
    !drain.force || [drain.ignoreDaemonSets, drain.deleteEmptydirData, drain.deleteLocalData].includes(false)
  );
}
