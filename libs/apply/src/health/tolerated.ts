import type { KubeReader } from '#kube';
import { hasHealth, assessHealth, isCrd, isWorkload, getObjectKey, type KubeObject } from '#objects';
import { mapConcurrently } from '../collections.js';
import { isJob } from '../kinds.js';
import { ALL_NOT_READY_NODES, DaemonSetAssessor, needsNodeAssessment } from './daemon-sets.js';

function isUnhealthy(object: KubeObject): boolean {
  if (isCrd(object) || !hasHealth(object)) return false;
  const { state } = assessHealth(object);
  // A Job that is still running is not unhealthy.
  return isJob(object) ? state === 'failed' : state !== 'healthy' && state !== 'idle';
}

/**
 * The objects of `before` that do not block a hop's stages. Workloads always do, since the hop may be their fix.
 * A Job that failed earlier is listed by UID, so that a new Job of the same name is still awaited.
 */
export function getToleratedInHop(before: KubeObject[]): string[] {
  return before.filter(isUnhealthy).flatMap((object) => {
    if (isJob(object)) return object.metadata.uid ?? [];
    return isWorkload(object) ? [] : getObjectKey(object);
  });
}

/**
 * The keys of the objects in `before` that a rollback cannot be expected to make healthy.
 * `healthyDaemonSetKeys` is the result of `findDaemonSetsHealthyOnReadyNodes`.
 */
export function getToleratedInRollback(
  before: KubeObject[],
  healthyDaemonSetKeys?: ReadonlySet<string>,
): string[] {
  return before
    .filter(isUnhealthy)
    .map(getObjectKey)
    .filter((key) => !healthyDaemonSetKeys?.has(key));
}

/**
 * The keys of the DaemonSets in `live` whose status is unhealthy only because of nodes that are not Ready.
 * Sends no request unless a DaemonSet's status is unhealthy.
 */
export async function findDaemonSetsHealthyOnReadyNodes(
  reader: KubeReader,
  live: KubeObject[],
): Promise<Set<string>> {
  const assessor = new DaemonSetAssessor(reader, ALL_NOT_READY_NODES);
  const keys = await mapConcurrently(
    live.filter(needsNodeAssessment).filter(isUnhealthy),
    async (daemonSet) => {
      const assessment = await assessor.readAndAssess(daemonSet);
      return assessment?.status.state === 'healthy' ? [getObjectKey(daemonSet)] : [];
    },
  );
  return new Set(keys.flat());
}
