import type { Logger } from 'pino';
import { formatTargetName, UserError, type ClusterStatus, type RolloutStatus } from '#model';
import { runPeriodically } from '#runtime';
import type { ServiceFactory, CallerServices } from '#services';
import { toOutageError, type Store } from '#store';
import { redactLiveValues } from './redact.js';
import { MAX_REPORTED_CLUSTERS } from './rollout-events.js';

const POLL_INTERVAL_MS = 1000;
const RETRY_DELAY_MS = 5000;

export interface NotifierDependencies {
  store: Store;
  services: ServiceFactory;
  log: Logger;
}

/** A rollout's current state, with live values redacted. */
export interface RolloutSnapshot {
  name: string;
  product: string;
  /** The target version, or the requested target until it is resolved. */
  target: string;
  status: RolloutStatus;
  /** Some of the clusters that failed, were rolled back or are blocked. */
  failedClusters: ClusterStatus[];
}

interface RolloutWatcher {
  /** Watchers with the same name share a lease and a cursor across all hubs. */
  name: string;
  /** Called on every poll. Changes are skipped while it returns false. */
  isEnabled?(): Promise<boolean>;
  /** `snapshot` is undefined if the rollout was deleted. The call is retried after an `unavailable` error. */
  onChange(id: string, snapshot: RolloutSnapshot | undefined, signal: AbortSignal): Promise<void>;
}

/**
 * Notifies `watcher` of each changed rollout, oldest change first. Changes are coalesced, so the work does not
 * grow with a rollout's update rate. Returns a function that stops watching.
 */
export function watchRollouts(hub: NotifierDependencies, watcher: RolloutWatcher): () => Promise<void> {
  const stop = new AbortController();
  const running = runPeriodically(() => processChanges(hub, watcher, stop.signal), {
    intervalMs: POLL_INTERVAL_MS,
    retryDelayMs: RETRY_DELAY_MS,
    signal: stop.signal,
    onError: (err) =>
      hub.log.warn({ err, follower: watcher.name }, 'Failed to process rollout changes; retrying in 5s'),
  });
  return () => {
    stop.abort();
    return running;
  };
}

async function processChanges(
  { store, services, log }: NotifierDependencies,
  watcher: RolloutWatcher,
  stop: AbortSignal,
): Promise<void> {
  const cursors = store.records.watchCursors;
  const listChanges = async (): Promise<{ id: string; sequence: number }[]> =>
    store.versionedHashes.listChangedAfter((await cursors.get(watcher.name)) ?? 0);
  if ((await listChanges()).length === 0) return void (await watcher.isEnabled?.());
  const lease = await store.leases.acquire(`follower/${watcher.name}`);
  if (!lease) return;
  try {
    const changed = await listChanges();
    if ((await watcher.isEnabled?.()) === false) {
      const lastChange = changed.at(-1);
      if (lastChange) await cursors.put(watcher.name, lastChange.sequence);
      return;
    }
    const signal = AbortSignal.any([lease.signal, stop]);
    const session = services.forCaller({ name: watcher.name, role: 'viewer', via: 'token' });
    const names = new Map([...(await store.rolloutIds.getAll()).values].map(([name, id]) => [id, name]));
    for (const { id, sequence } of changed) {
      try {
        const name = names.get(id);
        const snapshot = name === undefined ? undefined : await loadSnapshot(session, name);
        // Another rollout may have been created under the same name in the meantime.
        const isSame = snapshot && (await store.rolloutIds.get(snapshot.name)) === id;
        lease.guard();
        stop.throwIfAborted();
        await watcher.onChange(id, isSame ? snapshot : undefined, signal);
      } catch (error) {
        if (signal.aborted || toOutageError(error) || isUserErrorOfKind(error, 'unavailable')) throw error;
        log.warn(
          { err: error, follower: watcher.name, rollout: names.get(id) },
          'Failed to process a rollout change; skipping it',
        );
      }
      await cursors.put(watcher.name, sequence);
    }
  } finally {
    await lease.release();
  }
}

async function loadSnapshot(
  { rollouts }: CallerServices,
  name: string,
): Promise<RolloutSnapshot | undefined> {
  try {
    const { spec, status } = await rollouts.get(name);
    const phases = (['Failed', 'RolledBack', 'Blocked'] as const).filter((phase) => status.counts[phase] > 0);
    const pages = await Promise.all(
      phases.map((phase) => rollouts.listClusters(name, { limit: MAX_REPORTED_CLUSTERS, phase })),
    );
    const failedClusters = pages.flatMap(({ items }) => items);
    return redactLiveValues({
      name,
      product: spec.product,
      target: formatTargetName(spec.to, status.target),
      status,
      failedClusters,
    });
  } catch (error) {
    if (isUserErrorOfKind(error, 'not-found')) return undefined;
    throw error;
  }
}

function isUserErrorOfKind(error: unknown, kind: UserError['kind']): boolean {
  return error instanceof UserError && error.kind === kind;
}
