import pMap from 'p-map';
import { ignoreStatus, type KubeReader } from '#kube';
import type { PartObservation } from '#model';
import {
  findCrashSince,
  getDisplayName,
  getGroupKind,
  hasHealth,
  assessHealth,
  isInventory,
  isWorkload,
  type KubeObject,
  getPodSpec,
  type ObjectTemplate,
  type HealthStatus,
} from '#objects';
import type { HopFailure } from '../types.js';
import { mapConcurrently } from '../collections.js';
import { isApiService, isBuiltIn } from '../kinds.js';
import { fetchLive } from '../read/fetch.js';
import { waitUntilHealthy } from './wait.js';
import {
  ALL_NOT_READY_NODES,
  DaemonSetAssessor,
  describeSkippedNodes,
  needsNodeAssessment,
} from './daemon-sets.js';
import { diagnoseFailure, filterCurrentPods, buildPodQuery } from './diagnostics.js';

/** Scaling and node drains remove pods briefly, so a soak fails only after this long. */
const SOAK_RECOVERY_TIMEOUT_MS = 30_000;

/** The worst health status among `live`. `overrides` replace the objects' own statuses. */
export function aggregateHealth(
  live: KubeObject[],
  overrides?: ReadonlyMap<KubeObject, HealthStatus>,
): PartObservation['health'] {
  const unhealthy = live
    .filter(hasHealth)
    .map((object) => ({ object, ...(overrides?.get(object) ?? assessHealth(object)) }))
    .filter(({ state }) => state !== 'healthy' && state !== 'idle');
  const degraded = unhealthy.find((status) => status.state === 'failed' || status.degraded);
  const worst = degraded ?? unhealthy[0];
  if (!worst) return { state: 'healthy' };
  const others = unhealthy.length > 1 ? ` (and ${unhealthy.length - 1} more)` : '';
  return {
    state: degraded ? 'degraded' : 'progressing',
    message: `${getDisplayName(worst.object)}: ${worst.message}${others}`,
  };
}

/** The health of a part: of its live `workloads`, and of the other objects in `templates` that report one. */
export async function observeHealth(
  reader: KubeReader,
  workloads: KubeObject[],
  templates: ObjectTemplate[],
): Promise<PartObservation['health']> {
  const assessor = new DaemonSetAssessor(reader, ALL_NOT_READY_NODES);
  const overrides = new Map<KubeObject, HealthStatus>();
  const warnings = await mapConcurrently(workloads.filter(needsNodeAssessment), async (daemonSet) => {
    const assessment = await assessor.readAndAssess(daemonSet);
    if (assessment) overrides.set(daemonSet, assessment.status);
    return assessment?.skippedNodes.length ? [describeSkippedNodes(daemonSet, assessment.skippedNodes)] : [];
  });
  // A workload that is down may be the webhook or API server without which the other objects cannot be read.
  const isDown = aggregateHealth(workloads, overrides).state === 'degraded';
  const others = isDown ? [] : await fetchStatusObjects(reader, templates);
  const health = aggregateHealth([...workloads, ...others], overrides);
  const message = warnings.flat().join('; ');
  return health.state === 'healthy' && message ? { ...health, message } : health;
}

/**
 * Returns a part's failure during a soak that began at `sinceMs` (epoch). The objects are as for `observeHealth`. An
 * unhealthy object has `recoveryTimeoutMs` to recover.
 */
export async function probePart(
  reader: KubeReader,
  workloads: KubeObject[],
  templates: ObjectTemplate[],
  sinceMs: number,
  recoveryTimeoutMs?: number,
): Promise<HopFailure | undefined> {
  return (
    (await probeHealth(reader, workloads, sinceMs, recoveryTimeoutMs)) ??
    probeHealth(reader, await fetchStatusObjects(reader, templates), sinceMs, recoveryTimeoutMs)
  );
}

/** Returns a failure if an object in `live` stays unhealthy, or a pod has crashed since `sinceMs` (epoch). */
export async function probeHealth(
  reader: KubeReader,
  live: KubeObject[],
  sinceMs: number,
  recoveryTimeoutMs = SOAK_RECOVERY_TIMEOUT_MS,
): Promise<HopFailure | undefined> {
  const crashes = await pMap(live.filter(isWorkload), (workload) => findCrash(reader, workload, sinceMs), {
    concurrency: 8,
  });
  const crash = crashes.find(Boolean);
  if (crash) return crash;

  const unhealthy = live.filter((object) => aggregateHealth([object]).state !== 'healthy');
  const nodeScope = { sinceMs, isUpgrade: false };
  const outcome = await waitUntilHealthy(reader, unhealthy, { timeout: recoveryTimeoutMs, nodeScope });
  if (outcome.state === 'healthy') return undefined;
  return outcome.state === 'failed'
    ? { reason: outcome.reason, detail: outcome.detail }
    : { reason: outcome.reason };
}

/** APIServices, custom resources and long-running Pods. Jobs and other Pods do not indicate current health. */
async function fetchStatusObjects(reader: KubeReader, templates: ObjectTemplate[]): Promise<KubeObject[]> {
  const isLongRunningPod = (object: KubeObject): boolean =>
    getGroupKind(object) === 'Pod' && (getPodSpec(object)?.restartPolicy ?? 'Always') === 'Always';
  const candidates = templates.filter(
    ({ object }) =>
      isApiService(object) || isLongRunningPod(object) || !(isBuiltIn(object) || isInventory(object)),
  );
  const live = await fetchLive(reader, candidates).catch(ignoreStatus(403));
  return [...(live?.values() ?? [])].filter(hasHealth);
}

async function findCrash(
  reader: KubeReader,
  workload: KubeObject,
  sinceMs: number,
): Promise<HopFailure | undefined> {
  const crashed: KubeObject[] = [];
  for await (const pod of reader.list(buildPodQuery(workload)))
    if (findCrashSince(pod, sinceMs)) crashed.push(pod);
  const [pod] = await filterCurrentPods(reader, workload, crashed, {});
  const podFailure = pod && findCrashSince(pod, sinceMs);
  return (
    podFailure &&
    diagnoseFailure(
      reader,
      workload,
      { state: 'failed', message: 'a pod crashed after it was ready' },
      { podFailure },
    )
  );
}
