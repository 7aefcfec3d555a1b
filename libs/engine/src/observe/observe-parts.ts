import { setTimeout as sleep } from 'node:timers/promises';
import { RefusalError, type Part, type ResolvedProduct } from '#model';
import { getUnhealthyReason, type ObservedPart } from '#planner';
import type { StateConfigMap } from '../cluster/state-config-map.js';
import { createDriverContext, type ClusterConnection } from '../cluster/connection-pool.js';
import type { WorkerContext } from '../worker-context.js';

const POLL_INTERVAL_MS = 500;

/** Refuses a cluster whose kube-system UID has changed. Also serves as the connectivity check. */
export async function verifyClusterIdentity(
  { store }: WorkerContext,
  { view, connection }: ClusterConnection,
): Promise<void> {
  const { name } = view.metadata;
  const identity = await connection.reader.getClusterUid();
  if ((await store.clusters.pinIdentity(name, identity)) === identity) return;
  throw new RefusalError({
    code: 'wrong-cluster',
    message:
      'The kubeconfig now points to another cluster: the UID of kube-system differs. Correct the kubeconfig or, if the cluster was rebuilt, delete the Cluster and add it again.',
  });
}

export interface ObserveOptions {
  product: ResolvedProduct;
  parts: Part[];
  record?: StateConfigMap;
  /** By part name, the version that is most likely installed. */
  hints?: ReadonlyMap<string, string | null | undefined>;
}

export async function observeParts(
  workerContext: WorkerContext,
  connected: ClusterConnection,
  options: ObserveOptions,
): Promise<Map<string, ObservedPart>> {
  const { product, parts, record, hints } = options;
  const observing = parts.map((part) =>
    workerContext
      .getDriver(part)
      .observe(createDriverContext(connected, product, part), hints?.get(part.name) ?? undefined),
  );
  const [observations] = await Promise.all([Promise.all(observing), record?.load()]);
  const observed = new Map<string, ObservedPart>();
  for (const [index, observation] of observations.entries()) {
    const name = parts[index]?.name ?? '';
    observed.set(name, { ...observation, record: await record?.getPartState(name) });
  }
  return observed;
}

/**
 * Polls `observe` until no part is `progressing` or `timeoutMs` elapses, so that a scale-up is not reported as
 * unhealthy.
 */
export async function waitUntilStable(
  observe: () => Promise<Map<string, ObservedPart>>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Map<string, ObservedPart>> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const observed = await observe();
    const isProgressing = [...observed.values()].some(
      (part) => part.health.state === 'progressing' && getUnhealthyReason(part),
    );
    if (!isProgressing || Date.now() >= deadline) return observed;
    await sleep(POLL_INTERVAL_MS, undefined, { signal });
  }
}
