import type { ResolvedProduct } from '#model';
import { isVersionless, toClusterInfo, groupClusters, type ClusterObservation } from '#planner';
import { loadListedProduct } from '../plan/source-refresh.js';
import { FleetObserver } from './fleet-observer.js';
import type { WorkerContext } from '../worker-context.js';

/** Observes `clusters` and their federations, since a part may derive its version from another cluster's. */
export async function observeClusters(
  workerContext: WorkerContext,
  product: ResolvedProduct,
  clusters: string[],
): Promise<void> {
  const observer = await FleetObserver.create(workerContext, await loadListedProduct(workerContext, product));
  const selected = new Set(clusters);
  const groups = groupClusters(observer.fleet, ({ name }) => selected.has(name));
  await Promise.all(groups.map((members) => observer.observeGroup(members, 0)));
}

/** Observes `cluster`, and its federation only if a part is versionless. Empty if it is not registered. */
export async function observeCluster(
  observer: FleetObserver,
  cluster: string,
  timeoutMs: number,
): Promise<ClusterObservation[]> {
  const view = observer.clusters.get(cluster);
  if (!view) return [];
  const observations = await observer.observeGroup([toClusterInfo(view)], timeoutMs);
  const hasVersionlessPart = observations.some(({ parts }) => [...parts.values()].some(isVersionless));
  if (!hasVersionlessPart || view.spec.federation === undefined) return observations;
  return observer.observeGroup(groupClusters(observer.fleet, ({ name }) => name === cluster).flat(), 0);
}
