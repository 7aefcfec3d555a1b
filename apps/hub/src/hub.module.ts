import { Module, type DynamicModule } from '@nestjs/common';
import type { Logger } from 'pino';
import type { Store } from '#store';
import { AuthModule } from './auth.module.js';
import type { AccessSettings } from './auth/settings.js';
import { ChatModule, type ChatStarter } from './chat.module.js';
import { AccessController } from './controllers/access.controller.js';
import { ClusterRequestsController } from './controllers/cluster-requests.controller.js';
import { ChatLinksController } from './controllers/chat-links.controller.js';
import { HealthController } from './controllers/health.controller.js';
import { NotificationsController } from './controllers/notifications.controller.js';
import { OverviewController } from './controllers/overview.controller.js';
import { PlansController } from './controllers/plans.controller.js';
import { ReleasesController } from './controllers/releases.controller.js';
import { resourceControllers } from './controllers/resources.controller.js';
import { RolloutsController } from './controllers/rollouts.controller.js';
import { MaintenanceController } from './controllers/maintenance.controller.js';
import { VersionsController } from './controllers/versions.controller.js';
import { ShutdownSignal } from './http/shutdown-signal.js';
import { NotificationsModule } from './notifications.module.js';
import { StoreModule } from './store.module.js';

export interface HubModuleOptions {
  token: string;
  access: AccessSettings;
  store: Store;
  startChat: ChatStarter;
  log: Logger;
}

@Module({
  controllers: [
    ...resourceControllers,
    ReleasesController,
    VersionsController,
    ClusterRequestsController,
    PlansController,
    RolloutsController,
    AccessController,
    ChatLinksController,
    NotificationsController,
    OverviewController,
    MaintenanceController,
    HealthController,
  ],
  providers: [ShutdownSignal],
})
export class HubModule {
  static forRoot({ token, access, store, startChat, log }: HubModuleOptions): DynamicModule {
    return {
      module: HubModule,
      // Initialized in this order, and shut down in reverse.
      imports: [
        StoreModule.forRoot(store, log),
        AuthModule.forRoot(token, access.issuers),
        ChatModule.forRoot(startChat),
        NotificationsModule,
      ],
    };
  }
}
