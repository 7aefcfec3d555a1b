import type {
  ClusterResult,
  DiagnosticResult,
  DiscoveredInstallation,
  OperatorChange,
  OperatorView,
  ApplyResult,
  ApprovalRequest,
  AuditEntry,
  AutoUpgradeView,
  CalendarEntry,
  ChatLink,
  ChatLinkRequest,
  ChatService,
  ClusterStatus,
  ClusterView,
  WebhookEndpointRequest,
  WebhookEndpointView,
  FleetRow,
  Identity,
  LogLevel,
  LogLevelRequest,
  Metadata,
  CreatedWebhookEndpoint,
  CreatedToken,
  Page,
  Plan,
  PlanRequest,
  Product,
  ReleaseContent,
  ReleaseList,
  RestoreResult,
  Rollout,
  RolloutAction,
  RolloutUpdate,
  RolloutView,
  TokenRequest,
  TokenView,
  VersionView,
  WindowView,
} from '#model';
import { BACKUP_MEDIA_TYPE, UserError } from '#model/core';
import { isTransientError } from './errors.js';
import { streamEvents } from './event-stream.js';
import { sendHubRequest, readJson, type HubRequestOptions, type ClientOptions } from './http.js';
import { waitWithBackoff, type RetryOptions } from './retry.js';

export interface ResourceViewMap {
  Cluster: ClusterView;
  Product: Product;
  Window: WindowView;
  AutoUpgrade: AutoUpgradeView;
  Rollout: RolloutView;
}
export type ResourceKind = keyof ResourceViewMap;

const COLLECTIONS: Record<ResourceKind, string> = {
  Cluster: '/clusters',
  Product: '/products',
  Window: '/windows',
  AutoUpgrade: '/auto-upgrades',
  Rollout: '/rollouts',
};

export const RESOURCE_KINDS = Object.keys(COLLECTIONS) as ResourceKind[];

interface WritableResource {
  kind: Exclude<ResourceKind, 'Rollout'>;
  metadata: Metadata;
}

type AuditFilter = Partial<Record<'who' | 'action' | 'target' | 'outcome' | 'since', string>>;

/** Below the idle timeout of most proxies, which is 30 or 60 s. */
const PLAN_WAIT_SECONDS = 25;

export class HubClient {
  constructor(private readonly connection: ClientOptions) {}

  list<K extends ResourceKind>(kind: K, labelSelector?: string): Promise<ResourceViewMap[K][]> {
    return this.fetchAllPages(COLLECTIONS[kind], { labelSelector });
  }

  get<K extends ResourceKind>(kind: K, name: string): Promise<ResourceViewMap[K]> {
    return this.requestJson('GET', getResourcePath(kind, name));
  }

  /** Creates or replaces. */
  put(
    resource: WritableResource,
    options: { dryRun?: true; skipSelectorCheck?: true } = {},
  ): Promise<ApplyResult> {
    return this.requestJson('PUT', getResourcePath(resource.kind, resource.metadata.name), {
      query: options,
      body: resource,
    });
  }

  /** Fails if a different resource has the same name. */
  create(resource: WritableResource): Promise<ApplyResult> {
    return this.requestJson('POST', COLLECTIONS[resource.kind], { body: resource });
  }

  delete(kind: ResourceKind, name: string, query: { force?: true } = {}): Promise<void> {
    return this.requestJson('DELETE', getResourcePath(kind, name), { query });
  }

  async findMissingReleases(digests: string[]): Promise<string[]> {
    return (await this.requestJson<{ missing: string[] }>('POST', '/releases/missing', { body: { digests } }))
      .missing;
  }

  uploadRelease(digest: string, bundle: Uint8Array): Promise<void> {
    return this.requestJson('PUT', `/releases/${encodePathSegment(digest)}`, { body: bundle });
  }

  listReleases(product: string): Promise<ReleaseList> {
    return this.requestJson('GET', `${getResourcePath('Product', product)}/releases`);
  }

  getReleaseContent(product: string, version: string): Promise<ReleaseContent> {
    return this.requestJson(
      'GET',
      `${getResourcePath('Product', product)}/releases/${encodePathSegment(version)}`,
    );
  }

  listVersions(query: { product?: string; labelSelector?: string; refresh?: true }): Promise<VersionView[]> {
    return this.fetchAllPages('/versions', query);
  }

  discoverInstallations(query: {
    labelSelector?: string;
    offline?: true;
  }): Promise<ClusterResult<DiscoveredInstallation>[]> {
    return this.fetchAllPages('/discovery', query);
  }

  listOperators(query: { name?: string; labelSelector?: string }): Promise<ClusterResult<OperatorView>[]> {
    return this.fetchAllPages('/operators', query);
  }

  setOperator(
    name: string,
    change: OperatorChange,
    selection: { labelSelector?: string; all?: true },
  ): Promise<ClusterResult<OperatorView>[]> {
    return this.fetchAllPages(`/operators/${encodePathSegment(name)}`, selection, change);
  }

  /** Resolves when the plan leaves the phase `Planning`, whatever the result. */
  async createPlan(request: PlanRequest, { signal, onDisconnect }: RetryOptions = {}): Promise<Plan> {
    const requestOptions = { query: { wait: PLAN_WAIT_SECONDS }, signal };
    let plan = await this.requestJson<Plan>('POST', '/plans', { ...requestOptions, body: request });
    for (let failureCount = 0; plan.phase === 'Planning';) {
      try {
        plan = await this.requestJson<Plan>('GET', `/plans/${encodePathSegment(plan.id)}`, requestOptions);
        failureCount = 0;
      } catch (error) {
        if (!isTransientError(error)) throw error;
        if (failureCount === 0) onDisconnect?.(error);
        await waitWithBackoff(failureCount++, signal);
      }
    }
    return plan;
  }

  /** `plan` is the ID of the only plan that may run. Starting the same Rollout again is a no-op. */
  async startRollout(rollout: Rollout, plan?: string): Promise<ApplyResult & { rollout: RolloutView }> {
    const response = await sendHubRequest(this.connection, 'POST', COLLECTIONS.Rollout, {
      query: { plan },
      body: rollout,
    });
    const result = response.header('fleetstep-result') === 'unchanged' ? 'unchanged' : 'created';
    return { result, rollout: await readJson(response) };
  }

  listRolloutClusters(name: string): Promise<ClusterStatus[]> {
    return this.fetchAllPages(`${getResourcePath('Rollout', name)}/clusters`);
  }

  /** The first update contains every cluster. The stream is infinite: the caller must stop iterating. */
  watchRollout(name: string, retryOptions: RetryOptions = {}): AsyncGenerator<RolloutUpdate, never> {
    return streamEvents(this.connection, `${getResourcePath('Rollout', name)}/events`, retryOptions);
  }

  controlRollout(name: string, action: RolloutAction): Promise<RolloutView> {
    return this.requestJson('POST', `${getResourcePath('Rollout', name)}/${action}`);
  }

  approveRollout(name: string, request: ApprovalRequest): Promise<RolloutView> {
    return this.requestJson('POST', `${getResourcePath('Rollout', name)}/approve`, { body: request });
  }

  getPlan(id: string): Promise<Plan> {
    return this.requestJson('GET', `/plans/${encodePathSegment(id)}`);
  }

  getFleet(): Promise<FleetRow[]> {
    return this.fetchAllPages('/fleet', { limit: 2000 });
  }

  getCalendar(from: Date, days: number): Promise<CalendarEntry[]> {
    return this.fetchAllPages('/calendar', { from: from.toISOString(), days });
  }

  diagnoseHub(): Promise<DiagnosticResult[]> {
    return this.fetchAllPages('/doctor');
  }

  diagnoseClusters(labelSelector?: string): Promise<ClusterResult<DiagnosticResult>[]> {
    return this.fetchAllPages('/doctor/clusters', { labelSelector });
  }

  /** Iterating over the result throws if the download is truncated. */
  async downloadBackup(): Promise<AsyncIterable<string>> {
    return (await sendHubRequest(this.connection, 'GET', '/backup', { accept: BACKUP_MEDIA_TYPE })).text;
  }

  restoreBackup(file: () => AsyncIterable<Uint8Array>, query: { replace?: true }): Promise<RestoreResult> {
    return this.requestJson('PUT', '/backup', { query, upload: { type: BACKUP_MEDIA_TYPE, open: file } });
  }

  getLogLevel(): Promise<LogLevel> {
    return this.requestJson('GET', '/log-level');
  }

  setLogLevel(request: LogLevelRequest): Promise<LogLevel> {
    return this.requestJson('PUT', '/log-level', { body: request });
  }

  getIdentity(): Promise<Identity> {
    return this.requestJson('GET', '/whoami');
  }

  listTokens(): Promise<TokenView[]> {
    return this.fetchAllPages('/tokens');
  }

  createToken(request: TokenRequest): Promise<CreatedToken> {
    return this.requestJson('POST', '/tokens', { body: request });
  }

  enableToken(name: string): Promise<ApplyResult> {
    return this.requestJson('POST', `/tokens/${encodePathSegment(name)}/enable`);
  }

  revokeToken(name: string): Promise<void> {
    return this.requestJson('DELETE', `/tokens/${encodePathSegment(name)}`);
  }

  /** Returns one page, newest first. With a filter, a short or empty page may not be the last. */
  listAuditEntries(
    query: AuditFilter & { limit?: number; continue?: string } = {},
  ): Promise<Page<AuditEntry>> {
    return this.requestJson('GET', '/audit', { query });
  }

  listChatLinks(): Promise<ChatLink[]> {
    return this.fetchAllPages('/chat-links');
  }

  linkChat(request: ChatLinkRequest): Promise<ApplyResult> {
    return this.requestJson('POST', '/chat-links', { body: request });
  }

  enableChatLink(service: ChatService, id: string): Promise<ApplyResult> {
    return this.requestJson('POST', `/chat-links/${service}/${encodePathSegment(id)}/enable`);
  }

  unlinkChat(service: ChatService, id: string): Promise<void> {
    return this.requestJson('DELETE', `/chat-links/${service}/${encodePathSegment(id)}`);
  }

  listEndpoints(): Promise<WebhookEndpointView[]> {
    return this.fetchAllPages('/notifications');
  }

  addEndpoint(request: WebhookEndpointRequest): Promise<CreatedWebhookEndpoint> {
    return this.requestJson('POST', '/notifications', { body: request });
  }

  testEndpoint(name: string): Promise<void> {
    return this.requestJson('POST', `/notifications/${encodePathSegment(name)}/test`);
  }

  removeEndpoint(name: string): Promise<void> {
    return this.requestJson('DELETE', `/notifications/${encodePathSegment(name)}`);
  }

  private async requestJson<Result>(
    method: string,
    path: string,
    requestOptions: HubRequestOptions = {},
  ): Promise<Result> {
    return readJson(await sendHubRequest(this.connection, method, path, requestOptions));
  }

  private async fetchAllPages<Item>(
    path: string,
    query: HubRequestOptions['query'] = {},
    body?: object,
  ): Promise<Item[]> {
    const items: Item[] = [];
    let next: string | undefined;
    do {
      const page: Page<Item> = await this.requestJson(body ? 'POST' : 'GET', path, {
        query: { ...query, continue: next },
        body,
      });
      for (const item of page.items) items.push(item);
      next = page.continue;
    } while (next);
    return items;
  }
}

function getResourcePath(kind: ResourceKind, name: string): string {
  return `${COLLECTIONS[kind]}/${encodePathSegment(name)}`;
}

function encodePathSegment(name: string): string {
  // URL parsers resolve these as relative path segments, however they are encoded.
  if (['', '.', '..'].includes(name))
    throw new UserError('invalid', `"${name}" is not a name. Specify a resource name.`);
  return encodeURIComponent(name);
}
