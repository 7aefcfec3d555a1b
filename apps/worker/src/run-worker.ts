import { NestFactory } from '@nestjs/core';
import type { Logger } from 'pino';
import { createLogger, watchLogLevel, readEncryptionKey, readLeaseTtlMs, readRetentionMs } from '#runtime';
import { Store } from '#store';
import { serveProbes } from './probes.js';

export interface WorkerOptions {
  redis: string;
  /** The directory that contains the file `key`. Unused if FLEETSTEP_KEY is set. */
  data: string;
  /** The address for health probes. Without `port`, the worker does not listen. */
  host?: string;
  port?: number;
  log?: Logger;
}

export interface RunningWorker {
  /** Interrupts running hops so that another worker can resume them immediately. */
  stop(): Promise<void>;
}

export async function runWorker(options: WorkerOptions): Promise<RunningWorker> {
  const { redis, data, host = '127.0.0.1', port, log = createLogger() } = options;
  const store = await Store.open({ url: redis, key: await readEncryptionKey(data) });
  let stopProbes: (() => void) | undefined;
  try {
    if (port !== undefined) stopProbes = await serveProbes(store, host, port);
    const worker = await startWorker(store, log);
    const stopWatchingLogLevel = watchLogLevel(store.logLevel, log);
    return {
      stop() {
        stopWatchingLogLevel();
        stopProbes?.();
        return worker.stop().finally(() => store.close());
      },
    };
  } catch (error) {
    stopProbes?.();
    await store.close();
    throw error;
  }
}

/** The caller closes `store`. */
export async function startWorker(store: Store, log: Logger): Promise<RunningWorker> {
  const settings = { leaseMs: readLeaseTtlMs(), retention: readRetentionMs() };
  // Imported lazily, so that a hub without a worker loads no code that can reach a cluster.
  const { WorkerModule } = await import('./worker.module.js');
  const context = await NestFactory.createApplicationContext(WorkerModule.forRoot(store, log, settings), {
    logger: false,
    abortOnError: false,
  });
  return { stop: () => context.close() };
}
