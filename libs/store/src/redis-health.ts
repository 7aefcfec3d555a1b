import { statfs } from 'node:fs/promises';
import type { Redis } from 'ioredis';
import { buildRedisKey } from './keys.js';
import { SCHEMA } from './schema.js';

/** The remaining memory is reserved for running hops to finish or roll back. */
const USABLE_MEMORY_FRACTION = 0.9;
const MIN_FREE_DISK_BYTES = 128 * 2 ** 20;
const STATS_TTL_MS = 1000;
const REPLICA_TIMEOUT_MS = 2000;

/** Sizes are in bytes. */
export interface RedisStats {
  /** Such as `Valkey 9.1.0`. */
  server: string;
  usedMemory: number;
  /** `maxmemory`, or zero if there is no limit. */
  maxMemory: number;
  /** Known only for a server on this machine. */
  freeDisk?: number;
  appendOnly: boolean;
  lastWriteFailed: boolean;
  replicas: number;
}

/** Why the store cannot accept `additionalBytes`, with a remedy. It has no measured value, so it is stable. */
export function getCapacityError(
  { usedMemory, maxMemory, freeDisk = Infinity, lastWriteFailed }: RedisStats,
  additionalBytes = 0,
): string | undefined {
  if (maxMemory > 0 && usedMemory + additionalBytes > USABLE_MEMORY_FRACTION * maxMemory)
    return `Redis would be over ${100 * USABLE_MEMORY_FRACTION}% of its maxmemory. Raise that, or delete finished rollouts`;
  if (lastWriteFailed || freeDisk - additionalBytes < MIN_FREE_DISK_BYTES)
    return "Redis's disk is full or nearly full. Free disk space";
  return undefined;
}

export class RedisHealth {
  private last?: { at: number; getStats: Promise<RedisStats> };
  /** WAIT blocks its connection. */
  private waiter?: Redis;

  constructor(private readonly redis: Redis) {}

  getStats(): Promise<RedisStats> {
    if (!this.last || Math.abs(Date.now() - this.last.at) > STATS_TTL_MS)
      this.last = { at: Date.now(), getStats: this.read() };
    return this.last.getStats;
  }

  async getCapacityError(additionalBytes?: number): Promise<string | undefined> {
    return getCapacityError(await this.getStats(), additionalBytes);
  }

  /** Resolves once a replica, if there is one, has acknowledged all earlier writes, so a failover loses none. */
  async waitForReplication(): Promise<void> {
    if ((await this.getStats()).replicas === 0) return;
    const waiter = (this.waiter ??= this.redis.duplicate().on('error', () => {}));
    // WAIT covers only this connection's last write, and replication preserves the order of writes.
    const [, replicaCount] = await Promise.all([
      waiter.set(buildRedisKey(SCHEMA.replicationMarker), 1),
      waiter.wait(1, REPLICA_TIMEOUT_MS).catch((error: Error) => {
        // Some hosted services do not allow WAIT.
        if (/^(?:NOPERM|ERR unknown command)/.test(error.message)) return 1;
        throw error;
      }),
    ]);
    if (replicaCount === 0) throw new Error('NOREPLICAS No replica has confirmed the write.');
  }

  close(): void {
    this.waiter?.disconnect();
  }

  private async read(): Promise<RedisStats> {
    const [info, freeDisk] = await Promise.all([this.redis.info(), this.freeDisk()]);
    const getField = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
    const valkey = getField('valkey_version');
    return {
      server: valkey ? `Valkey ${valkey}` : `Redis ${getField('redis_version')}`,
      usedMemory: Number(getField('used_memory') ?? 0) - Number(getField('mem_not_counted_for_evict') ?? 0),
      maxMemory: Number(getField('maxmemory') ?? 0),
      freeDisk,
      appendOnly: getField('aof_enabled') === '1',
      lastWriteFailed: getField('aof_last_write_status') === 'err',
      replicas: info.match(/^slave\d+:.*state=online/gm)?.length ?? 0,
    };
  }

  /** A server on a Unix socket is on this host, but its directory may be in another container. */
  private async freeDisk(): Promise<number | undefined> {
    if (!this.redis.options.path) return undefined;
    try {
      const [, directory = ''] = (await this.redis.config('GET', 'dir')) as string[];
      const { bavail, bsize } = await statfs(directory);
      return bavail * bsize;
    } catch {
      return undefined;
    }
  }
}
