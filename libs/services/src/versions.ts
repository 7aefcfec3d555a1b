import type { ClusterView, Page, ResolvedProduct, VersionView } from '#model';
import { getClusterParts } from '#planner';
import type { Store } from '#store';
import type { Authorizer } from './auth/authorizer.js';
import { requireProduct } from './resource-kinds/product.js';
import { selectPage, type ListOptions } from './pagination.js';

const OBSERVE_TIMEOUT_MS = 60_000;

export interface VersionsOptions extends ListOptions {
  product?: string;
  refresh?: boolean;
}

/** The versions that clusters run, from the stored observations. */
export class VersionService {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
  ) {}

  /** Paged by cluster, with one row for each part that applies to the cluster's roles. */
  async list({ product, refresh = false, ...options }: VersionsOptions): Promise<Page<VersionView>> {
    const products = product
      ? [await requireProduct(this.store, product)]
      : [...(await this.store.products.getAll()).values.values()].map(({ resolved }) => resolved);
    const narrowedOptions = {
      ...options,
      labelSelector: this.authorizer.narrowSelector(options.labelSelector),
    };
    const page = await selectPage(
      (limit, after) => this.store.clusters.getPage(limit, after),
      narrowedOptions,
    );
    const tables = await Promise.all(
      products.map((resolvedProduct) => this.observeVersions(resolvedProduct, page.items, refresh)),
    );
    const items = page.items.flatMap(({ metadata }) =>
      tables.flatMap((table) => table.get(metadata.name) ?? []),
    );
    return { ...page, items };
  }

  private async observeVersions(
    product: ResolvedProduct,
    clusters: ClusterView[],
    refresh: boolean,
  ): Promise<Map<string, VersionView[]>> {
    const parts = new Map(clusters.map((cluster) => [cluster.metadata.name, getPartNames(cluster, product)]));
    const rows = await this.loadObservations(product.name, parts);
    const due = [...parts]
      .filter(([cluster, names]) => (refresh ? 0 : (rows.get(cluster)?.length ?? 0)) < names.length)
      .map(([cluster]) => cluster);
    if (due.length === 0) return rows;
    await this.store.jobs.run({ kind: 'observe', product: product.name, clusters: due }, OBSERVE_TIMEOUT_MS);
    return this.loadObservations(product.name, parts);
  }

  /** Omits the parts that no longer apply to a cluster because its roles or the Product changed. */
  private async loadObservations(
    product: string,
    parts: Map<string, string[]>,
  ): Promise<Map<string, VersionView[]>> {
    const observations = await this.store.observations.get(product, [...parts.keys()]);
    return new Map(
      [...observations].map(([cluster, rows]) => [
        cluster,
        rows.filter(({ part }) => parts.get(cluster)?.includes(part)),
      ]),
    );
  }
}

function getPartNames({ spec: { roles = [] } }: ClusterView, product: ResolvedProduct): string[] {
  return getClusterParts(product, { roles }).map(({ name }) => name);
}
