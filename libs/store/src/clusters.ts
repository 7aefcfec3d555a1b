import type { ChainableCommander, Redis } from 'ioredis';
import type { ClusterView } from '#model';
import type { EncryptingCodec } from './codec.js';
import { Collection } from './collection.js';
import { buildRedisKey } from './keys.js';
import { executeCommands, defineScript } from './lua-script.js';
import { SCHEMA } from './schema.js';

export interface ClusterSecrets {
  kubeconfig: string;
  variables: Record<string, string>;
}

const SECRETS_KEY = buildRedisKey(SCHEMA.clusters, 'secrets');
const IDENTITIES_KEY = buildRedisKey(SCHEMA.clusters, 'identities');

const pinIdentityScript = defineScript(`
  redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
  return redis.call('HGET', KEYS[1], ARGV[1])`);

/** Secrets are stored separately, so that listing clusters decrypts nothing. */
export class ClusterRepository extends Collection<ClusterView> {
  private identityCache?: { mark: string; getIdentities: ReadonlyMap<string, string> };

  constructor(
    redis: Redis,
    private readonly encryptingCodec: EncryptingCodec,
  ) {
    super(redis, SCHEMA.clusters, encryptingCodec);
  }

  async register(view: ClusterView, secrets: ClusterSecrets): Promise<void> {
    const { name } = view.metadata;
    const encrypted = this.encryptingCodec.encode(secrets, `${SECRETS_KEY}:${name}`);
    await executeCommands(this.buildPutTransaction(name, view).hset(SECRETS_KEY, name, encrypted));
  }

  async getSecrets(name: string): Promise<ClusterSecrets | undefined> {
    const encrypted = await this.redis.hgetBuffer(SECRETS_KEY, name);
    return encrypted ? this.encryptingCodec.decode(encrypted, `${SECRETS_KEY}:${name}`) : undefined;
  }

  /** Stores `identity` unless `name` already has one, and returns the stored one. Deleting `name` clears it. */
  pinIdentity(name: string, identity: string): Promise<string> {
    return pinIdentityScript<string>(this.redis, [IDENTITIES_KEY], [name, identity]);
  }

  /** Identities by name, of every cluster ever reached. Returns the same map instance until they change. */
  async getIdentities(): Promise<ReadonlyMap<string, string>> {
    const mark = (await Promise.all([this.revision(), this.redis.hlen(IDENTITIES_KEY)])).join();
    if (this.identityCache?.mark === mark) return this.identityCache.getIdentities;
    const identities = new Map(Object.entries(await this.redis.hgetall(IDENTITIES_KEY)));
    this.identityCache = { mark, getIdentities: identities };
    return identities;
  }

  protected override buildDeleteTransaction(name: string): ChainableCommander {
    return super.buildDeleteTransaction(name).hdel(SECRETS_KEY, name).hdel(IDENTITIES_KEY, name);
  }
}
