import { LRUCache } from 'lru-cache';
import type { DriverContext } from '#drivers';
import { createKubeClient, type KubeClient } from '#kube';
import { UserError, type ClusterView, type Part, type ResolvedProduct, type RolloutSpec } from '#model';
import { toClusterInfo, getClusterParts } from '#planner';
import type { Store } from '#store';

/** A registered cluster and its client. */
export interface ClusterConnection {
  view: ClusterView;
  variables: Record<string, string>;
  connection: KubeClient;
}

interface PoolEntry {
  credentialKey: string;
  connection: KubeClient;
  refCount: number;
  isEvicted: boolean;
}

/** Keeps a cluster's connection between a plan and its hops. A new kubeconfig takes effect at the next use. */
export class ClusterConnectionPool {
  private readonly pool = new LRUCache<string, PoolEntry>({
    max: 300,
    ttl: 120_000,
    updateAgeOnGet: true,
    ttlAutopurge: true,
    dispose: (pooled) => closeIfUnused(Object.assign(pooled, { retired: true })),
  });

  constructor(
    private readonly store: Store,
    private readonly mayRun?: (command: string) => boolean,
  ) {}

  async use<Result>(
    view: ClusterView,
    callback: (connected: ClusterConnection) => Promise<Result>,
  ): Promise<Result> {
    const { name } = view.metadata;
    const secrets = await this.store.clusters.getSecrets(name);
    if (!secrets) throw new UserError('not-found', 'The cluster is no longer registered.');

    const credentialKey = `${view.spec.context}\n${secrets.kubeconfig}`;
    let pooled = this.pool.get(name);
    if (pooled?.credentialKey !== credentialKey) {
      const connection = createKubeClient(secrets.kubeconfig, view.spec.context, {
        isCommandAllowed: this.mayRun,
      });
      pooled = { credentialKey, connection, refCount: 0, isEvicted: false };
      this.pool.set(name, pooled);
    }
    pooled.refCount++;
    try {
      return await callback({ view, variables: secrets.variables, connection: pooled.connection });
    } finally {
      pooled.refCount--;
      closeIfUnused(pooled);
    }
  }

  close(): void {
    this.pool.clear();
  }
}

function closeIfUnused({ connection, refCount, isEvicted }: PoolEntry): void {
  if (isEvicted && refCount === 0) void Promise.resolve(connection.close()).catch(() => {});
}

export function createDriverContext(
  connected: ClusterConnection,
  product: ResolvedProduct,
  part: Part,
  options: Partial<RolloutSpec> = {},
): DriverContext {
  const { name, labels, roles } = toClusterInfo(connected.view);
  return {
    cluster: {
      name,
      labels,
      roles,
      variables: connected.variables,
      mirrors: connected.view.spec.mirrors ?? {},
    },
    product,
    part,
    siblings: getClusterParts(product, { roles }),
    options: { prefer: options.prefer, resolve: options.resolve, accept: options.accept },
    reader: connected.connection.reader,
  };
}
