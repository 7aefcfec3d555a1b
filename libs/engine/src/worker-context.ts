import type { Logger } from 'pino';
import type { Driver, ClusterOperations } from '#drivers';
import type { Part, ExecutableName } from '#model';
import type { ReleaseRenderer } from '#releases';
import type { RolloutRepository } from '#rollouts';
import type { ReleaseDownloader, ReleaseLister } from '#sources';
import type { Store } from '#store';
import type { ClusterConnectionPool } from './cluster/connection-pool.js';

/** What all of one worker's jobs share. */
export interface WorkerContext {
  store: Store;
  rolloutRepository: RolloutRepository;
  connections: ClusterConnectionPool;
  releases: ReleaseRenderer;
  downloader: ReleaseDownloader;
  lister: ReleaseLister;
  getDriver(part: Part): Driver;
  tools: ClusterOperations;
  findMissingExecutables(): Promise<ExecutableName[]>;
  log: Logger;
  leaseMs?: number;
  /** Aborts when the worker is stopping. */
  stopping: AbortSignal;
}
