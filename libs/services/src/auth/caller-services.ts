import type { AuditEntry, AutoUpgrade, AutoUpgradeView, Cluster, ClusterView, Page } from '#model';
import type { Product, ProductSpec, Window, WindowView } from '#model';
import type { RolloutRepository } from '#rollouts';
import type { Store } from '#store';
import { BackupService } from '../backups.js';
import { ClusterRequestService } from '../cluster-requests.js';
import { ChatLinkService } from '../chat-links.js';
import { WebhookEndpointService } from '../webhook-endpoints.js';
import { createAutoUpgradeHandler } from '../resource-kinds/auto-upgrade.js';
import { createClusterHandler } from '../resource-kinds/cluster.js';
import { createProductHandler } from '../resource-kinds/product.js';
import { createWindowHandler } from '../resource-kinds/window.js';
import { OverviewService } from '../overview/overview.js';
import { ReleaseService } from '../releases.js';
import { ResourceService } from '../resources.js';
import { RolloutService } from '../rollouts/index.js';
import { VersionService } from '../versions.js';
import type { AuditService, AuditQuery } from './audit.js';
import type { Authorizer } from './authorizer.js';
import {
  createAutoUpgradePolicy,
  createClusterPolicy,
  createProductPolicy,
  createWindowPolicy,
} from './policies.js';
import { TokenService } from './tokens.js';

/** Shared by all callers of a hub. */
export interface ServiceDependencies {
  store: Store;
  rolloutRepository: RolloutRepository;
  audit: AuditService;
  presets: ReadonlyMap<string, ProductSpec>;
  /** Whether a kubeconfig may name this credential plugin. */
  mayRun: (command: string) => boolean;
}

/** Every operation, bound to one caller. Only workers connect to clusters and render releases. */
export class CallerServices {
  readonly clusters: ResourceService<Cluster, ClusterView>;
  readonly products: ResourceService<Product, Product>;
  readonly windows: ResourceService<Window, WindowView>;
  readonly autoUpgrades: ResourceService<AutoUpgrade, AutoUpgradeView>;
  readonly releases: ReleaseService;
  readonly versions: VersionService;
  readonly rollouts: RolloutService;
  readonly tokens: TokenService;
  readonly chatLinks: ChatLinkService;
  readonly endpoints: WebhookEndpointService;
  readonly overview: OverviewService;
  readonly clusterRequests: ClusterRequestService;
  readonly backups: BackupService;

  constructor(
    private readonly dependencies: ServiceDependencies,
    readonly authorizer: Authorizer,
  ) {
    const { store, rolloutRepository, presets, mayRun } = dependencies;
    this.clusters = new ResourceService(
      store,
      authorizer,
      createClusterHandler(rolloutRepository, mayRun),
      createClusterPolicy(authorizer),
    );
    this.products = new ResourceService(
      store,
      authorizer,
      createProductHandler(rolloutRepository, presets),
      createProductPolicy(authorizer),
    );
    this.windows = new ResourceService(
      store,
      authorizer,
      createWindowHandler(store),
      createWindowPolicy(store, authorizer),
    );
    this.autoUpgrades = new ResourceService(
      store,
      authorizer,
      createAutoUpgradeHandler(store),
      createAutoUpgradePolicy(store, authorizer),
    );
    this.releases = new ReleaseService(store, authorizer);
    this.versions = new VersionService(store, authorizer);
    this.rollouts = new RolloutService(rolloutRepository, authorizer);
    this.tokens = new TokenService(store, authorizer);
    this.chatLinks = new ChatLinkService(store, authorizer);
    this.endpoints = new WebhookEndpointService(store, authorizer);
    this.clusterRequests = new ClusterRequestService(store, authorizer, presets);
    this.backups = new BackupService(rolloutRepository, authorizer, presets);
    this.overview = new OverviewService(store, authorizer, rolloutRepository);
  }

  /** Newest first. */
  async audit(query: AuditQuery): Promise<Page<AuditEntry>> {
    await this.authorizer.requirePermission('administer', { action: 'audit.list' });
    return this.dependencies.audit.list(query);
  }
}
