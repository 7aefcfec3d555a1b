import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import type { Driver, ClusterOperations } from '#drivers';
import { getPartKind, type PartKind } from '#model';
import type { ReleaseRenderer } from '#releases';
import { RolloutRepository } from '#rollouts';
import { runPeriodically } from '#runtime';
import { ReleaseLister, type ReleaseDownloader } from '#sources';
import type { Job, Store } from '#store';
import { AutoUpgradeController } from './auto-upgrade/controller.js';
import { handleClusterRequest } from './cluster-requests/handler.js';
import { getWorkerStatus } from './cluster-requests/doctor.js';
import { revertOperators } from './cluster-requests/operators.js';
import { ClusterConnectionPool } from './cluster/connection-pool.js';
import { applyRetention } from './retention.js';
import { observeClusters } from './observe/refresh.js';
import { createPlan, startRollout } from './plan/create-plan.js';
import { handleSourceRequest } from './plan/source-refresh.js';
import { Resync } from './resync.js';
import { reconcileCluster } from './reconcile-cluster.js';
import type { WorkerContext } from './worker-context.js';

const RESYNC_INTERVAL_MS = 400;
const REVERT_INTERVAL_MS = 1000;
const AUTO_UPGRADE_INTERVAL_MS = 1000;
const RETENTION_INTERVAL_MS = 300_000;
/** A persistent error, such as a Redis outage, is logged at most once in this interval. */
const ERROR_LOG_INTERVAL_MS = 10_000;

export interface EngineOptions {
  store: Store;
  drivers: Partial<Record<PartKind, Driver>>;
  tools: ClusterOperations;
  releases: ReleaseRenderer;
  downloader: ReleaseDownloader;
  log: Logger;
  findMissingExecutables: WorkerContext['findMissingExecutables'];
  leaseMs?: number;
  /** How long a rollout is kept after its end, in milliseconds. */
  retention: number;
  /** Which kubeconfig credential plugins may run. */
  mayRun?: (command: string) => boolean;
}

export interface Engine {
  /** Stops between two writes and releases its leases, so that another worker can resume immediately. */
  stop(): Promise<void>;
}

export function startEngine(options: EngineOptions): Engine {
  const {
    store,
    drivers,
    tools,
    releases,
    downloader,
    findMissingExecutables,
    log,
    leaseMs,
    retention: retentionMs,
    mayRun,
  } = options;
  const abortController = new AbortController();
  const stopping = abortController.signal;
  setMaxListeners(0, stopping);
  const workerContext: WorkerContext = {
    store,
    rolloutRepository: new RolloutRepository(store),
    connections: new ClusterConnectionPool(store, mayRun),
    releases,
    downloader,
    lister: new ReleaseLister(store, downloader),
    getDriver(part) {
      const driver = drivers[getPartKind(part)];
      if (!driver) throw new Error(`This worker has no ${getPartKind(part)} driver`);
      return driver;
    },
    tools,
    findMissingExecutables,
    log,
    leaseMs,
    stopping,
  };

  let errorLoggedAt = 0;
  const logError = (err: unknown): void => {
    if (stopping.aborted || Date.now() - errorLoggedAt < ERROR_LOG_INTERVAL_MS) return;
    errorLoggedAt = Date.now();
    log.error({ err }, 'Processing was interrupted and will be retried');
  };
  const startLoop = (task: () => Promise<void>, intervalMs: number): Promise<void> =>
    runPeriodically(task, { intervalMs, signal: stopping, onError: logError });

  const stopJobs = store.jobs.consume((job) => handleJob(workerContext, job), logError);
  const resync = new Resync(workerContext);
  const resyncLoop = startLoop(() => resync.run(), RESYNC_INTERVAL_MS);
  // Not awaited at shutdown: a cluster may be unreachable, and a due revert stays due.
  void startLoop(() => revertOperators(workerContext), REVERT_INTERVAL_MS);
  void startLoop(
    () => applyRetention(workerContext, retentionMs),
    Math.min(RETENTION_INTERVAL_MS, retentionMs),
  );
  const stopStatusResponder = store.workerStatus.serve(() => getWorkerStatus(workerContext), logError);
  const autoUpgrades = new AutoUpgradeController(workerContext);
  // Not awaited: an AutoUpgrade that observes a large fleet must not delay the others or a shutdown.
  void startLoop(() => autoUpgrades.reconcileAll(Date.now()), AUTO_UPGRADE_INTERVAL_MS);
  return {
    async stop() {
      abortController.abort();
      stopStatusResponder();
      await Promise.all([downloader.close(), stopJobs(), resyncLoop]);
      workerContext.connections.close();
    },
  };
}

async function handleJob(workerContext: WorkerContext, job: Job): Promise<void> {
  const { releases } = workerContext;
  switch (job.kind) {
    case 'plan':
      return void (await createPlan(workerContext, job.plan));
    case 'start':
      return startRollout(workerContext, job.rollout);
    case 'visit':
    case 'survey':
      return reconcileCluster(workerContext, job.rollout, job.cluster);
    case 'list':
    case 'download':
      return handleSourceRequest(workerContext, job);
    case 'call':
      return handleClusterRequest(workerContext, job);
    case 'observe':
    case 'warm': {
      const product = (await workerContext.store.products.get(job.product))?.resolved;
      if (product)
        await (job.kind === 'warm'
          ? releases.prerender(product)
          : observeClusters(workerContext, product, job.clusters));
    }
  }
}
