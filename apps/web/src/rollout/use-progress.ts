import { useEffect, useState, useSyncExternalStore } from 'react';
import type { ClusterStatus, RolloutStatus } from '#model';
import { useSession } from '../session/session.js';

/** Updates within this interval are batched into one render. */
const RENDER_THROTTLE_MS = 200;

interface Progress {
  status?: RolloutStatus;
  clusters: ClusterStatus[];
  /** Set if the data may be stale. */
  error?: Error;
}

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener('visibilitychange', listener);
  return () => document.removeEventListener('visibilitychange', listener);
}

/**
 * Watches a rollout until it ends, and reconnects when `reconnectKey` changes. A hidden tab closes its
 * stream, because a browser opens only six connections per host.
 */
export function useProgress(name: string, reconnectKey: unknown): Progress {
  const { hub } = useSession();
  const [progress, setProgress] = useState<Progress>({ clusters: [] });
  const hidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);

  useEffect(() => {
    if (hidden) return undefined;
    const controller = new AbortController();
    const clusters = new Map<string, ClusterStatus>();
    let status: RolloutStatus | undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const flushUpdates = (): void => {
      timer = undefined;
      setProgress({ status, clusters: [...clusters.values()] });
    };
    const onDisconnect = (error: Error): void => {
      if (controller.signal.aborted) return;
      clearTimeout(timer);
      timer = undefined;
      setProgress((previous) => ({ ...previous, error }));
    };
    const watchUpdates = async (): Promise<void> => {
      for await (const update of hub.watchRollout(name, { signal: controller.signal, onDisconnect })) {
        for (const cluster of update.clusters) clusters.set(cluster.name, cluster);
        timer ??= setTimeout(flushUpdates, status ? RENDER_THROTTLE_MS : 0);
        ({ status } = update);
        if (status.endedAt) return;
      }
    };
    watchUpdates().catch(onDisconnect);
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [hub, name, reconnectKey, hidden]);
  return progress;
}
