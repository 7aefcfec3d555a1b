import type { OnApplicationShutdown, OnModuleInit, Provider } from '@nestjs/common';
import type { Logger } from 'pino';
import type { NotifierDependencies } from '#notifications';
import { ServiceFactory } from '#services';
import { Store } from '#store';
import { LOGGER } from './store.module.js';

interface Stoppable {
  stop(): Promise<void>;
}

/** Starts in `onModuleInit`, not in its factory: Nest runs no shutdown hook if another factory fails. */
export class BackgroundComponent<Instance extends Stoppable> implements OnModuleInit, OnApplicationShutdown {
  instance?: Instance;

  constructor(
    private readonly start: () => Promise<Instance | undefined>,
    private readonly log: Logger,
  ) {}

  async onModuleInit(): Promise<void> {
    this.instance = await this.start();
  }

  /** Runs after the HTTP server has closed. */
  onApplicationShutdown(): Promise<void> {
    return stopAndLogError(async () => this.instance?.stop(), this.log);
  }
}

export function provideBackgroundComponent(
  token: symbol,
  start: (dependencies: NotifierDependencies) => Promise<Stoppable | undefined>,
): Provider {
  return {
    provide: token,
    inject: [Store, ServiceFactory, LOGGER],
    useFactory: (store: Store, services: ServiceFactory, log: Logger) =>
      new BackgroundComponent(() => start({ store, services, log }), log),
  };
}

export function stopAndLogError(stop: () => Promise<void>, log: Logger): Promise<void> {
  return stop().catch((error: unknown) => log.error({ err: error }, 'A hub component did not stop cleanly'));
}
