import { randomUUID } from 'node:crypto';
import type { ChainableCommander, Redis } from 'ioredis';
import type { Page } from '#model';
import { selectCodec, type Codec, type EncryptingCodec } from './codec.js';
import { buildRedisKey } from './keys.js';
import { executeCommands } from './lua-script.js';
import type { RecordKind } from './schema.js';

export interface CollectionSnapshot<Value> {
  /** Changes on every write. */
  revision: string;
  /** Sorted by name. Shared between callers: do not modify it. */
  values: ReadonlyMap<string, Value>;
}

/** Values by name, listed in order of name. */
export class Collection<Value> {
  private cached?: { revision: string; snapshot: Promise<CollectionSnapshot<Value>> };
  private readonly codec: Codec;
  private readonly valuesKey: string;
  private readonly namesKey: string;
  private readonly revisionKey: string;

  constructor(
    protected readonly redis: Redis,
    private readonly kind: RecordKind<Value>,
    encryptingCodec: EncryptingCodec,
  ) {
    this.codec = selectCodec(kind, encryptingCodec);
    this.valuesKey = buildRedisKey(kind);
    this.namesKey = buildRedisKey(kind, 'names');
    this.revisionKey = buildRedisKey(kind, 'revision');
  }

  async get(name: string): Promise<Value | undefined> {
    return this.decode(name, await this.redis.hgetBuffer(this.valuesKey, name));
  }

  async put(name: string, value: Value): Promise<void> {
    await executeCommands(this.buildPutTransaction(name, value));
  }

  /** Returns false if `name` did not exist. */
  async delete(name: string): Promise<boolean> {
    const [removed] = await executeCommands(this.buildDeleteTransaction(name));
    return removed === 1;
  }

  count(): Promise<number> {
    return this.redis.hlen(this.valuesKey);
  }

  /** `after` is the `continue` of the previous page. */
  async getPage(limit: number, after?: string): Promise<Page<Value>> {
    const start = after === undefined ? '-' : `(${after}`;
    const names = await this.redis.zrangebylex(this.namesKey, start, '+', 'LIMIT', 0, limit + 1);
    const pageNames = names.slice(0, limit);
    const stored = pageNames.length > 0 ? await this.redis.hmgetBuffer(this.valuesKey, ...pageNames) : [];
    const items = pageNames.flatMap((name, index) => this.decode(name, stored[index]) ?? []);
    return names.length > limit ? { items, continue: pageNames.at(-1) } : { items };
  }

  async revision(): Promise<string> {
    return (await this.redis.get(this.revisionKey)) ?? '';
  }

  /** All values, cached until the revision changes. */
  async getAll(): Promise<CollectionSnapshot<Value>> {
    const revision = await this.revision();
    if (this.cached?.revision !== revision) this.cached = { revision, snapshot: this.readAll(revision) };
    try {
      return await this.cached.snapshot;
    } catch (error) {
      this.cached = undefined;
      throw error;
    }
  }

  protected buildPutTransaction(name: string, value: Value): ChainableCommander {
    return this.redis
      .multi()
      .hset(this.valuesKey, name, this.codec.encode(value, buildRedisKey(this.kind, name)))
      .zadd(this.namesKey, 0, name)
      .set(this.revisionKey, randomUUID());
  }

  protected buildDeleteTransaction(name: string): ChainableCommander {
    return this.redis
      .multi()
      .hdel(this.valuesKey, name)
      .zrem(this.namesKey, name)
      .set(this.revisionKey, randomUUID());
  }

  private async readAll(revision: string): Promise<CollectionSnapshot<Value>> {
    const stored = Object.entries(await this.redis.hgetallBuffer(this.valuesKey));
    stored.sort(([a], [b]) => (a < b ? -1 : 1));
    const values = stored.map(([name, value]) => [name, this.decode(name, value) as Value] as const);
    return { revision, values: new Map(values) };
  }

  private decode(name: string, stored: Buffer | null | undefined): Value | undefined {
    return stored ? this.codec.decode<Value>(stored, buildRedisKey(this.kind, name)) : undefined;
  }
}
