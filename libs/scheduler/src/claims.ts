import type { SchedulerState } from './scheduler-state.js';
import { isIdle } from './dispatch.js';
import { isInProgress } from './cluster-state.js';
import { StartConditions } from './start-conditions.js';
import type { ClusterRolloutState } from './types.js';

/** The clusters that no other rollout of the product may write: those in progress, and their federations. */
export function listBusyClusters(scheduler: SchedulerState): string[] {
  if (!scheduler.live || !scheduler.header.rules || isIdle(scheduler, new StartConditions(scheduler)))
    return [];
  const entries = [...scheduler.entries.values()];
  const groups = new Set(entries.filter(isInProgress).map(getGroupName));
  return entries.filter((entry) => groups.has(getGroupName(entry))).map(({ name }) => name);
}

/** The clusters that this rollout may yet write. One that it only found unhealthy is not among them. */
export function listUnfinishedClusters(scheduler: SchedulerState): string[] {
  if (!scheduler.live) return [];
  return [...scheduler.entries.values()]
    .filter((entry) => isUnfinished(entry) && (entry.phase !== 'Unverified' || entry.workItems.length > 0))
    .map(({ name }) => name);
}

/** Skips the remaining work on `names` and their federations. A cluster that is `Upgrading` continues. */
export function releaseClusters(scheduler: SchedulerState, names: Iterable<string>, reason: string): void {
  const groups = new Set(scheduler.getEntries(names).map(getGroupName));
  for (const entry of scheduler.getEntries(scheduler.entries.keys())) {
    if (!isUnfinished(entry) || entry.phase === 'Upgrading' || !groups.has(getGroupName(entry))) continue;
    scheduler.put({ ...entry, phase: 'Skipped', reason, task: undefined, windowBlock: undefined });
  }
}

export function getGroupName({ name, federation }: ClusterRolloutState): string {
  return federation === undefined ? name : `federation/${federation}`;
}

function isUnfinished(entry: ClusterRolloutState): boolean {
  return isInProgress(entry) || entry.phase === 'Deferred' || entry.phase === 'Unverified';
}
