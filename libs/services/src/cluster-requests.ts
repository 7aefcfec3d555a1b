import { API_VERSION, formatList, resolveProduct, UserError } from '#model';
import type {
  ClusterResult,
  DiagnosticResult,
  DiscoveredInstallation,
  OperatorChange,
  OperatorView,
  Page,
  ProductSpec,
} from '#model';
import type { ClusterRequest, Store } from '#store';
import type { Authorizer } from './auth/authorizer.js';
import { selectPage, type ListOptions } from './pagination.js';

/** The clusters per job, low enough that a page of unreachable clusters completes before the timeout. */
const MAX_CLUSTERS_PER_JOB = 100;
const RESPONSE_TIMEOUT_MS = 55_000;
/** A job that started later than this could still be writing after the request has timed out. */
const JOB_START_TIMEOUT_MS = 15_000;
const AUDITED_NAME_COUNT = 10;

/** Reads and changes that workers perform on clusters immediately. Results are paged by cluster. */
export class ClusterRequestService {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
    private readonly presets: ReadonlyMap<string, ProductSpec>,
  ) {}

  async discover({
    offline = false,
    ...options
  }: ListOptions & { offline?: boolean }): Promise<Page<ClusterResult<DiscoveredInstallation>>> {
    await this.authorizer.requirePermission('plan', { action: 'cluster.discover' });
    const presets = [...this.presets.keys()].map((name) =>
      resolveProduct(
        { apiVersion: API_VERSION, kind: 'Product', metadata: { name }, spec: { preset: name } },
        this.presets,
      ),
    );
    return this.sendRequest({ what: 'discover', presets, offline }, options);
  }

  async diagnose(options: ListOptions): Promise<Page<ClusterResult<DiagnosticResult>>> {
    await this.authorizer.requirePermission('plan', { action: 'cluster.diagnose' });
    return this.sendRequest({ what: 'doctor' }, options);
  }

  listOperators({
    name,
    ...options
  }: ListOptions & { name?: string }): Promise<Page<ClusterResult<OperatorView>>> {
    return this.sendRequest({ what: 'operators', name }, options);
  }

  async setOperator(
    name: string,
    change: OperatorChange,
    { all = false, ...options }: ListOptions & { all?: boolean },
  ): Promise<Page<ClusterResult<OperatorView>>> {
    const { authorizer } = this;
    const settings = Object.entries(change).map((entry) => entry.join(' '));
    const auditAction = { action: 'operator.set', target: name };
    await authorizer.requirePermission('steer', auditAction);
    if (all === Boolean(options.labelSelector?.trim())) {
      throw new UserError(
        'invalid',
        'Select the clusters with either -l SELECTOR or --all (in the API: labelSelector or all=true).',
      );
    }
    const recordAudit = (clusters: string): Promise<void> =>
      authorizer.recordChange({ ...auditAction, detail: `${settings.join(', ')} on ${clusters}` });
    const page = await this.sendRequest<OperatorView>(
      { what: 'set-operator', name, change, isAdmin: authorizer.caller.role === 'admin' },
      options,
      // A worker may have written some clusters and then died.
      (clusters) =>
        recordAudit(`${formatList(clusters, AUDITED_NAME_COUNT)}, unconfirmed: no worker answered`),
    );
    const changedClusters = page.items.filter(({ changed }) => changed).map(({ cluster }) => cluster);
    if (changedClusters.length > 0) await recordAudit(formatList(changedClusters, AUDITED_NAME_COUNT));
    return page;
  }

  private async sendRequest<Item>(
    request: ClusterRequest,
    options: ListOptions,
    onTimeout?: (clusters: string[]) => Promise<void>,
  ): Promise<Page<ClusterResult<Item>>> {
    const { store, authorizer } = this;
    const page = await selectPage((limit, after) => store.clusters.getPage(limit, after), {
      ...options,
      limit: Math.min(options.limit, MAX_CLUSTERS_PER_JOB),
      labelSelector: authorizer.narrowSelector(options.labelSelector),
    });
    const clusters = page.items.map(({ metadata }) => metadata.name);
    if (clusters.length === 0) return { items: [] };
    const expiresAt = Date.now() + JOB_START_TIMEOUT_MS;
    const items = await store.jobs.sendRequest<ClusterResult<Item>[]>(
      (requestId) => ({ kind: 'call', call: request, clusters, until: expiresAt, reply: requestId }),
      RESPONSE_TIMEOUT_MS,
    );
    if (items) return { ...page, items };
    await onTimeout?.(clusters);
    throw new UserError('unavailable', 'No worker responded in time. Check that one is running.');
  }
}
