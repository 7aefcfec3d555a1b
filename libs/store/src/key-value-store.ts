import type { Redis } from 'ioredis';
import { selectCodec, type Codec, type EncryptingCodec } from './codec.js';
import { buildRedisKey } from './keys.js';
import { KEY_VALUE_KINDS, type RecordKind } from './schema.js';

type Kinds = typeof KEY_VALUE_KINDS;
export type KeyValueStores = {
  readonly [Name in keyof Kinds]: Kinds[Name] extends RecordKind<infer Value> ? KeyValueStore<Value> : never;
};

export function createKeyValueStores(redis: Redis, encryptingCodec: EncryptingCodec): KeyValueStores {
  return Object.fromEntries(
    Object.entries(KEY_VALUE_KINDS).map(([name, kind]) => [
      name,
      new KeyValueStore(redis, kind, selectCodec(kind, encryptingCodec)),
    ]),
  ) as KeyValueStores;
}

/** Records that are read by id and never listed. One without `ttlMs` does not expire. */
export class KeyValueStore<Stored = unknown> {
  constructor(
    private readonly redis: Redis,
    private readonly kind: RecordKind,
    private readonly codec: Codec,
  ) {}

  async get<Value extends Stored = Stored>(id: string): Promise<Value | undefined> {
    const key = buildRedisKey(this.kind, id);
    const stored = await this.redis.getBuffer(key);
    return stored ? this.codec.decode<Value>(stored, key) : undefined;
  }

  async put(id: string, value: Stored, ttlMs?: number): Promise<void> {
    const key = buildRedisKey(this.kind, id);
    const stored = this.codec.encode(value, key);
    await (ttlMs ? this.redis.set(key, stored, 'PX', ttlMs) : this.redis.set(key, stored));
  }

  /** Returns false if `id` already exists. */
  async create(id: string, value: Stored, ttlMs?: number): Promise<boolean> {
    const key = buildRedisKey(this.kind, id);
    const stored = this.codec.encode(value, key);
    const reply = ttlMs ? this.redis.set(key, stored, 'PX', ttlMs, 'NX') : this.redis.set(key, stored, 'NX');
    return (await reply) === 'OK';
  }

  /** Removes the TTL. */
  async persist(id: string): Promise<void> {
    await this.redis.persist(buildRedisKey(this.kind, id));
  }

  async delete(id: string): Promise<void> {
    await this.redis.del(buildRedisKey(this.kind, id));
  }
}
