import type { ClusterView, FleetRow, ProductSummary } from '#model';
import { getClusterParts } from '#planner';
import type { Store } from '#store';
import { buildCatalog } from '#versions';
import { createProductSummarizer } from './product-summary.js';

const MINUTE_MS = 60_000;

/** The age at which a read refreshes an observation. Unhealthy ones refresh sooner, to show recovery. */
function getMaxAgeMs({ health }: ProductSummary): number {
  return (health === 'healthy' || health === 'absent' ? 15 : 5) * MINUTE_MS;
}

/** Returns the stored observations of `clusters`, and requests a refresh of stale ones without waiting. */
export async function loadFleetRows(store: Store, clusters: ClusterView[]): Promise<FleetRow[]> {
  const rows = clusters.map(({ metadata: { name, labels }, spec, status }): FleetRow => ({
    name,
    labels,
    federation: spec.federation,
    unmanaged: spec.managementState === 'Unmanaged' || undefined,
    credentialExpiresAt: status.credentialExpiresAt,
    products: [],
  }));
  const names = rows.map(({ name }) => name);
  for (const { resolved } of (await store.products.getAll()).values.values()) {
    const observations = await store.observations.get(resolved.name, names);
    const summarize = createProductSummarizer(buildCatalog(resolved));
    const stale = new Map<string, ProductSummary | undefined>();
    for (const [index, row] of rows.entries()) {
      const parts = getClusterParts(resolved, { roles: clusters[index]?.spec.roles ?? [] }).map(
        ({ name }) => name,
      );
      if (parts.length === 0) continue;
      const summary = summarize(
        (observations.get(row.name) ?? []).filter(({ part }) => parts.includes(part)),
      );
      if (summary) row.products.push(summary);
      else (row.unread ??= []).push(resolved.name);
      if (!summary || Date.now() - Date.parse(summary.observedAt) > getMaxAgeMs(summary))
        stale.set(row.name, summary);
    }
    await requestObservations(store, resolved.name, stale);
  }
  return rows;
}

/** Many dashboards and scrapers may poll at once. Only one requests each cluster, and none while jobs are queued. */
async function requestObservations(
  store: Store,
  product: string,
  stale: Map<string, ProductSummary | undefined>,
): Promise<void> {
  if (stale.size === 0 || (await store.jobs.isBacklogged({ kind: 'observe', product, clusters: [] }))) return;
  const pending = store.records.pendingObservations;
  const claimed = await Promise.all(
    [...stale].map(async ([name, summary]) =>
      (await pending.create(`${product}/${name}`, 1, summary ? getMaxAgeMs(summary) : MINUTE_MS))
        ? [name]
        : [],
    ),
  );
  const clusters = claimed.flat();
  if (clusters.length > 0) await store.jobs.add({ kind: 'observe', product, clusters });
}
