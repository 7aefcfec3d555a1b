import type { Redis } from 'ioredis';
import type { VersionView } from '#model';
import { buildRedisKey } from './keys.js';
import { SCHEMA } from './schema.js';

/** The latest observation of each cluster: one row for each part that applies to its roles. */
export class ObservationRepository {
  constructor(private readonly redis: Redis) {}

  async put(product: string, cluster: string, rows: VersionView[]): Promise<void> {
    await this.redis.hset(buildRedisKey(SCHEMA.observations, product), cluster, JSON.stringify(rows));
  }

  /** A cluster that was never observed is absent. */
  async get(product: string, clusters: string[]): Promise<Map<string, VersionView[]>> {
    if (clusters.length === 0) return new Map();
    const stored = (await this.redis.call('HMGET', [
      buildRedisKey(SCHEMA.observations, product),
      ...clusters,
    ])) as (string | null)[];
    return new Map(
      clusters.flatMap((cluster, index) => {
        const rows = stored[index];
        return rows ? [[cluster, JSON.parse(rows) as VersionView[]] as const] : [];
      }),
    );
  }

  async deleteProduct(product: string): Promise<void> {
    await this.redis.del(buildRedisKey(SCHEMA.observations, product));
  }

  async deleteCluster(cluster: string, products: Iterable<string>): Promise<void> {
    await Promise.all(
      [...products].map((product) => this.redis.hdel(buildRedisKey(SCHEMA.observations, product), cluster)),
    );
  }
}
