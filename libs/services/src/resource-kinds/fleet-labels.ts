import { parseSelector, type Caller, type Labels } from '#model';
import type { Store } from '#store';

/** The labels of each cluster that `caller` may see, and how many clusters the hub has in all. */
export async function getFleetLabels(
  store: Store,
  caller: Caller,
): Promise<{ labels: Labels[]; clusterCount: number }> {
  const { values } = await store.clusters.getAll();
  const labels = [...values.values()].map(({ metadata }) => metadata.labels ?? {});
  return { labels: labels.filter(parseSelector(caller.selector)), clusterCount: values.size };
}
