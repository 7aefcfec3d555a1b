import type { WorkItem } from '#scheduler';
import { admitWorkItem, computeMedian, type EstimateInputs } from '#planner';
import { createCalendar, getWorkKey, type WindowDecision } from '#scheduler';
import type { Store } from '#store';

/** Changes whenever a `WindowAdmission` might. */
export async function getCalendarRevision(store: Store): Promise<string> {
  return (
    await Promise.all([
      store.windows.revision(),
      store.clusters.revision(),
      store.redisHealth.getCapacityError(),
    ])
  ).join('/');
}

export async function loadEstimateInputs(
  store: Store,
  product: string,
  workItems: WorkItem[],
): Promise<EstimateInputs> {
  const workKeys = [...new Set(workItems.map(getWorkKey))];
  const [windows, ...durations] = await Promise.all([
    store.windows.getAll(),
    ...workKeys.map((workKey) => store.hops.getDurations(product, workKey)),
  ]);
  const medians = new Map(workKeys.map((workKey, index) => [workKey, computeMedian(durations[index] ?? [])]));
  const calendar = createCalendar([...windows.values.values()]);
  return { now: Date.now(), calendar, getDurationMs: (workItem) => medians.get(getWorkKey(workItem)) };
}

/** Whether the Windows and the store's free capacity allow `workItem` to start now. */
export async function getWindowDecision(
  store: Store,
  product: string,
  cluster: string,
  workItem: WorkItem,
): Promise<WindowDecision> {
  // The revision is read first, so that a later change is always detected.
  const [calendar, capacityError, view, estimateInputs] = await Promise.all([
    getCalendarRevision(store),
    store.redisHealth.getCapacityError(),
    store.clusters.get(cluster),
    loadEstimateInputs(store, product, [workItem]),
  ]);
  if (capacityError) return { calendar, admission: { state: 'shut', reason: capacityError } };
  // The Product only determines the estimate for a work item that was never timed.
  const stored =
    estimateInputs.getDurationMs(workItem) === undefined ? await store.products.get(product) : undefined;
  return {
    calendar,
    admission: admitWorkItem(stored?.resolved, view?.metadata.labels, workItem, estimateInputs),
  };
}
