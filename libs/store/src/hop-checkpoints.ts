import type { Redis } from 'ioredis';
import type { EncryptingCodec } from './codec.js';
import { buildRedisKey } from './keys.js';
import { LeaseLostError, type Lease } from './leases.js';
import { defineScript } from './lua-script.js';
import { FIELD_MAPPINGS, fromStored, toStored } from './stored-names.js';
import { SCHEMA } from './schema.js';

const MAX_DURATION_SAMPLES = 51;

// KEYS: lease, records, writers. ARGV: token, field, record, cluster, writer.
const writeCheckpointScript = defineScript(`
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
  if ARGV[5] == '' then redis.call('HDEL', KEYS[3], ARGV[4]) else redis.call('HSET', KEYS[3], ARGV[4], ARGV[5]) end
  return 1`);

export interface HopId {
  rollout: string;
  product: string;
  cluster: string;
  part: string;
  to: string;
}

/** The rollout that last wrote a product on a cluster, and when. */
export interface LastWriter {
  rollout: string;
  at: number;
}

/** The record stored before a hop's first write, with everything needed to finish it or roll it back. */
export class HopCheckpointRepository {
  constructor(
    private readonly redis: Redis,
    private readonly encryptingCodec: EncryptingCodec,
  ) {}

  async get<Record>(id: HopId): Promise<Record | undefined> {
    const encrypted = await this.redis.hgetBuffer(
      buildRedisKey(SCHEMA.hopCheckpoints, id.rollout),
      buildHashField(id),
    );
    return (
      (encrypted &&
        fromStored(
          this.encryptingCodec.decode<Record | null>(encrypted, buildLocation(id)),
          FIELD_MAPPINGS.hopCheckpoint,
        )) ??
      undefined
    );
  }

  put(id: HopId, record: unknown, lease: Lease): Promise<void> {
    return this.write(id, record, { rollout: id.rollout, at: Date.now() }, lease);
  }

  /** Drops the record of a hop that was rolled back, and makes `writer` the cluster's last writer again. */
  revert(id: HopId, writer: LastWriter | undefined, lease: Lease): Promise<void> {
    return this.write(id, null, writer, lease);
  }

  async getLastWriter(product: string, cluster: string): Promise<LastWriter | undefined> {
    const text = await this.redis.hget(buildRedisKey(SCHEMA.lastWriters, product), cluster);
    return text === null ? undefined : (JSON.parse(text) as LastWriter);
  }

  async deleteAll(rollout: string): Promise<void> {
    await this.redis.unlink(buildRedisKey(SCHEMA.hopCheckpoints, rollout));
  }

  /** The clusters on which a rollout other than `rollout` wrote `product` at or after `since`. */
  async listWrittenByOthers(product: string, rollout: string, since: number): Promise<string[]> {
    const writers = Object.entries(await this.redis.hgetall(buildRedisKey(SCHEMA.lastWriters, product)));
    return writers.flatMap(([cluster, text]) => {
      const writer = JSON.parse(text) as LastWriter;
      return writer.rollout !== rollout && writer.at >= since ? [cluster] : [];
    });
  }

  async addDuration(product: string, workKey: string, durationMs: number): Promise<void> {
    const key = buildRedisKey(SCHEMA.hopDurations, product, workKey);
    await Promise.all([
      this.redis.lpush(key, durationMs),
      this.redis.ltrim(key, 0, MAX_DURATION_SAMPLES - 1),
    ]);
  }

  /** The most recent durations of `workKey`, in milliseconds. */
  async getDurations(product: string, workKey: string): Promise<number[]> {
    return (await this.redis.lrange(buildRedisKey(SCHEMA.hopDurations, product, workKey), 0, -1)).map(Number);
  }

  private async write(
    id: HopId,
    record: unknown,
    writer: LastWriter | undefined,
    lease: Lease,
  ): Promise<void> {
    const keys = [
      lease.key,
      buildRedisKey(SCHEMA.hopCheckpoints, id.rollout),
      buildRedisKey(SCHEMA.lastWriters, id.product),
    ];
    const encoded = this.encryptingCodec.encode(
      toStored(record, FIELD_MAPPINGS.hopCheckpoint),
      buildLocation(id),
    );
    const values = [
      lease.token,
      buildHashField(id),
      encoded,
      id.cluster,
      writer ? JSON.stringify(writer) : '',
    ];
    if ((await writeCheckpointScript<number>(this.redis, keys, values)) === 0) throw new LeaseLostError();
  }
}

function buildHashField({ cluster, part, to }: HopId): string {
  return `${cluster}:${part}:${to}`;
}

function buildLocation(id: HopId): string {
  return buildRedisKey(SCHEMA.hopCheckpoints, id.rollout, buildHashField(id));
}
