import { Module, type DynamicModule, type OnApplicationShutdown } from '@nestjs/common';
import type { Logger } from 'pino';
import { isCommandAllowed } from '#runtime';
import { startEngine, type EngineOptions } from '#engine';
import { ReleaseRenderer } from '#releases';
import { ReleaseDownloader } from '#sources';
import type { Store } from '#store';
import { createDrivers, clusterOperations, type DriverRegistry } from './drivers.js';
import { findMissingExecutables } from './required-executables.js';

const DRIVERS = Symbol('drivers');
const ENGINE = Symbol('engine');

@Module({})
export class WorkerModule {
  static forRoot(
    store: Store,
    log: Logger,
    settings: Pick<EngineOptions, 'leaseMs' | 'retention'>,
  ): DynamicModule {
    const downloader = new ReleaseDownloader(store);
    return {
      module: WorkerModule,
      providers: [
        {
          provide: ReleaseRenderer,
          useFactory: () =>
            new ReleaseRenderer(
              (digest) => store.releases.get(digest),
              (source, release) => downloader.ensureDownloaded(source, release),
              store.releases,
            ),
        },
        { provide: DRIVERS, inject: [ReleaseRenderer], useFactory: createDrivers },
        {
          provide: ENGINE,
          inject: [DRIVERS, ReleaseRenderer],
          useFactory(drivers: DriverRegistry, releases: ReleaseRenderer): OnApplicationShutdown {
            const engine = startEngine({
              store,
              drivers,
              tools: clusterOperations,
              releases,
              downloader,
              findMissingExecutables,
              log,
              mayRun: isCommandAllowed,
              ...settings,
            });
            return { onApplicationShutdown: () => engine.stop() };
          },
        },
      ],
    };
  }
}
