import { getReportedRange } from '#planner';
import type { WorkItem } from '#scheduler';
import { compareVersions, isWildcardPatch } from '#versions';
import { observeCluster } from '../observe/refresh.js';
import { FleetObserver } from '../observe/fleet-observer.js';
import { toConditions } from '../observe/version-rows.js';
import type { TaskContext } from './task-context.js';

/** Updates the stored observation from a healthy work item, without reading the cluster again. */
export async function recordUpgradedVersion(
  taskContext: TaskContext,
  { steps, to }: WorkItem,
  message?: string,
): Promise<void> {
  if (isWildcardPatch(to)) return void (await refreshObservation(taskContext));
  const { workerContext, planInput, entry } = taskContext;
  const { observations } = workerContext.store;
  const product = planInput.product.name;
  const before = (await observations.get(product, [entry.name])).get(entry.name) ?? [];
  const observed = {
    version: to,
    observedAt: new Date().toISOString(),
    conditions: toConditions({ state: 'healthy', message }),
  };
  const rows = before.map((row) =>
    steps.some(({ part }) => part === row.part) ? { ...row, ...observed } : row,
  );
  await observations.put(product, entry.name, rows);
}

/** Observes the cluster after a failure, a rollback or a hop to an unpinned patch. Returns the lowest version. */
export async function refreshObservation({
  workerContext,
  planInput,
  entry,
}: TaskContext): Promise<string | undefined> {
  const observations = await observeCluster(
    await FleetObserver.create(workerContext, planInput.product),
    entry.name,
    0,
  );
  const observation = observations.find(({ member }) => member.name === entry.name);
  if (!observation || observation.unreachable || observation.refusal) return undefined;
  return [...observation.parts.values()]
    .flatMap((part) => getReportedRange(part)?.lowest ?? [])
    .sort(compareVersions)[0];
}
