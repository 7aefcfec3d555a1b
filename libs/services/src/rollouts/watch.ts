import { setTimeout as sleep } from 'node:timers/promises';
import type { RolloutUpdate } from '#model';
import type { RolloutState } from '#rollouts';
import type { Store } from '#store';
import type { VisibilityFilter } from '../auth/visibility-filter.js';

/** Changes within this interval are sent as one update. */
const MIN_UPDATE_INTERVAL_MS = 40;
/** A pending cluster's reason depends on other clusters. Each update recomputes them, up to this count. */
const MAX_RECOMPUTED_CLUSTERS = 200;

interface WatchOptions {
  /** Called for each update, because labels change. */
  loadVisibility(): Promise<VisibilityFilter>;
  stop: AbortSignal;
  after?: WatchCursor;
}

/** The last update that the caller received. `createdAt` distinguishes rollouts that reuse a name. */
export interface WatchCursor {
  revision: number;
  createdAt: number;
}

/** The first update has every cluster that changed since `after`, or all. Returns when the rollout ends. */
export async function* watchRollout(
  store: Store,
  state: RolloutState,
  { loadVisibility, stop, after }: WatchOptions,
): AsyncGenerator<RolloutUpdate> {
  const { cache: replica, storedRollout } = state;
  const sent = new Map<string, string>();
  let lastRevision = -1;
  for await (const _ of store.pubSub.poll(storedRollout.id, stop)) {
    const visibility = await loadVisibility();
    const update = await state.read((scheduler): RolloutUpdate | 'gone' | undefined => {
      if (!scheduler.exists) return 'gone';
      if (replica.revision === lastRevision) return undefined;
      const pending = scheduler.phases.get('Pending');
      const recomputed = pending.size <= MAX_RECOMPUTED_CLUSTERS || !scheduler.live ? pending : [];
      const baseRevision =
        lastRevision < 0 && after?.createdAt === scheduler.header.createdAt ? after.revision : lastRevision;
      // Redis may have lost its latest writes.
      const changed = replica.getFieldsChangedAfter(replica.revision < baseRevision ? -1 : baseRevision);
      const clusters = visibility.filterClusters(scheduler, new Set([...changed, ...recomputed]));
      return {
        revision: replica.revision,
        status: visibility.filterStatus(scheduler, storedRollout),
        clusters,
      };
    });
    if (update === 'gone') return;
    if (!update) continue;
    lastRevision = update.revision;
    const clusters = update.clusters.filter((cluster) => {
      const [before, now] = [sent.get(cluster.name), JSON.stringify(cluster)];
      sent.set(cluster.name, now);
      return before !== now;
    });
    yield { ...update, clusters };
    if (update.status.endedAt) return;
    await sleep(MIN_UPDATE_INTERVAL_MS);
  }
}
