import type { Redis } from 'ioredis';
import { UserError } from '#model';
import type { EncryptingCodec } from './codec.js';
import { buildRedisKey, scanKeys } from './keys.js';
import type { RedisHealth } from './redis-health.js';
import { SCHEMA } from './schema.js';

const INSTALLED_KEY = buildRedisKey(SCHEMA.installedReleases);
const MAX_HISTORY_LENGTH = 5;

/** An image tag and a source may disagree on the `v` of a version. */
function getHistoryKey(product: string, part: string, version: string): string {
  return buildRedisKey(SCHEMA.releaseHistory, product, part, version.replace(/^v/, ''));
}

/** Release bundles by digest. They are encrypted, because a release may contain Secrets. */
export class ReleaseBundles {
  constructor(
    private readonly redis: Redis,
    private readonly encryptingCodec: EncryptingCodec,
    private readonly redisHealth: RedisHealth,
  ) {}

  async put(digest: string, bundle: Buffer): Promise<void> {
    const key = buildRedisKey(SCHEMA.releaseBundles, digest);
    const capacityError = await this.redisHealth.getCapacityError(bundle.length);
    if (capacityError) throw new UserError('unavailable', `Cannot store the release. ${capacityError}.`);
    await this.redis.set(key, this.encryptingCodec.encrypt(bundle, key));
  }

  async get(digest: string): Promise<Buffer> {
    const key = buildRedisKey(SCHEMA.releaseBundles, digest);
    const encrypted = await this.redis.getBuffer(key);
    if (encrypted) return this.encryptingCodec.decrypt(encrypted, key);
    throw new UserError(
      'not-found',
      `The release ${digest} is not stored on the hub. Apply its Product again.`,
    );
  }

  /** Returns the digests that are not stored. The caller is about to use the others, so their TTL is removed. */
  async findMissing(digests: string[]): Promise<string[]> {
    const keys = digests.map((digest) => buildRedisKey(SCHEMA.releaseBundles, digest));
    const found = await Promise.all(
      keys.map((key) => Promise.all([this.redis.persist(key), this.redis.exists(key)])),
    );
    return digests.filter((_, index) => found[index]?.[1] === 0);
  }

  /** Records that `cluster` runs the content `digest`, which is the merge base of its next hop. */
  async markInstalled(product: string, cluster: string, part: string, digest: string): Promise<void> {
    await Promise.all([
      this.redis.hset(INSTALLED_KEY, `${product}:${cluster}:${part}`, digest),
      this.redis.persist(buildRedisKey(SCHEMA.releaseBundles, digest)),
    ]);
  }

  /** The installed digests. Entries for which `isRegistered` is false are deleted instead. */
  async pruneInstalled(isRegistered: (product: string, cluster: string) => boolean): Promise<string[]> {
    const entries = Object.entries(await this.redis.hgetall(INSTALLED_KEY));
    const { current = [], obsolete = [] } = Object.groupBy(entries, ([field]) => {
      const [product = '', cluster = ''] = field.split(':');
      return isRegistered(product, cluster) ? 'current' : 'obsolete';
    });
    if (obsolete.length > 0) await this.redis.hdel(INSTALLED_KEY, ...obsolete.map(([field]) => field));
    return current.map(([, digest]) => digest);
  }

  /** Records that `version` has had the content `digest`. A cluster may have been installed from any of them. */
  async recordDigest(product: string, part: string, version: string, digest: string): Promise<void> {
    await this.redis.hsetnx(getHistoryKey(product, part, version), digest, Date.now());
  }

  /** The last MAX_HISTORY_LENGTH digests that `version` has had, newest first. */
  async listDigests(product: string, part: string, version: string): Promise<string[]> {
    return (await this.readHistory(getHistoryKey(product, part, version))).slice(0, MAX_HISTORY_LENGTH);
  }

  /** The digests of the releases for which `isAvailable` is true. Other releases' histories expire after `ttlMs`. */
  async pruneHistory(
    isAvailable: (product: string, part: string, version: string) => boolean,
    ttlMs: number,
  ): Promise<string[]> {
    const retained: string[] = [];
    for (const key of await scanKeys(this.redis, SCHEMA.releaseHistory)) {
      const [product = '', part = '', version = ''] = key.split(':').slice(2);
      if (!isAvailable(product, part, version)) {
        if ((await this.redis.pttl(key)) === -1) await this.redis.pexpire(key, ttlMs);
        continue;
      }
      const [digests] = await Promise.all([this.readHistory(key), this.redis.persist(key)]);
      const obsolete = digests.splice(MAX_HISTORY_LENGTH);
      if (obsolete.length > 0) await this.redis.hdel(key, ...obsolete);
      retained.push(...digests);
    }
    return retained;
  }

  private async readHistory(key: string): Promise<string[]> {
    const entries = Object.entries(await this.redis.hgetall(key));
    return entries.sort(([, a], [, b]) => Number(b) - Number(a)).map(([digest]) => digest);
  }

  /** Removes the TTL of the `usedDigests`, and sets `ttlMs` on every other release that has none. */
  async expireUnused(usedDigests: ReadonlySet<string>, ttlMs: number): Promise<void> {
    for (const key of await scanKeys(this.redis, SCHEMA.releaseBundles)) {
      if (usedDigests.has(key.slice(buildRedisKey(SCHEMA.releaseBundles, '').length)))
        await this.redis.persist(key);
      else if ((await this.redis.pttl(key)) === -1) await this.redis.pexpire(key, ttlMs);
    }
  }
}
