import { Module, type DynamicModule } from '@nestjs/common';
import type { Logger } from 'pino';
import { isCommandAllowed } from '#runtime';
import { readPresets, refreshPresets, ServiceFactory } from '#services';
import { Store } from '#store';

export const LOGGER = Symbol('logger');

/** Provides `Store`, `LOGGER` and `ServiceFactory` to every module. The caller closes `store`. */
@Module({})
export class StoreModule {
  static forRoot(store: Store, log: Logger): DynamicModule {
    const providers = [
      { provide: Store, useValue: store },
      { provide: LOGGER, useValue: log },
      { provide: ServiceFactory, inject: [Store, LOGGER], useFactory: createServiceFactory },
    ];
    return { module: StoreModule, global: true, providers, exports: providers };
  }
}

async function createServiceFactory(store: Store, log: Logger): Promise<ServiceFactory> {
  const presets = await readPresets();
  await refreshPresets(store, presets, (product, err) =>
    log.warn({ err, product }, 'A Product keeps its earlier preset. Apply it again'),
  );
  return new ServiceFactory(store, {
    presets,
    mayRun: isCommandAllowed,
    logEntry: (audit) => log.info({ audit }, 'Audit'),
  });
}
