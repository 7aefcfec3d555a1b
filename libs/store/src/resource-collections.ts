import type { Redis } from 'ioredis';
import type { ChatLink, Window } from '#model';
import { ClusterRepository } from './clusters.js';
import type { EncryptingCodec } from './codec.js';
import { Collection } from './collection.js';
import { VersionedHashStore } from './versioned-hashes.js';
import type { StoredAutoUpgrade, StoredEndpoint, StoredProduct, StoredToken } from './records.js';
import { SCHEMA } from './schema.js';

/** The resources that users created. A restore has a second instance for the staged backup. */
export class ResourceCollections {
  readonly clusters: ClusterRepository;
  readonly products: Collection<StoredProduct>;
  readonly windows: Collection<Window>;
  readonly autoUpgrades: Collection<StoredAutoUpgrade>;
  /** A rollout's name to its id. */
  readonly rolloutIds: Collection<string>;
  readonly tokens: Collection<StoredToken>;
  readonly chatLinks: Collection<ChatLink>;
  readonly endpoints: Collection<StoredEndpoint>;
  readonly versionedHashes: VersionedHashStore;

  constructor(redis: Redis, encryptingCodec: EncryptingCodec) {
    this.clusters = new ClusterRepository(redis, encryptingCodec);
    this.products = new Collection(redis, SCHEMA.products, encryptingCodec);
    this.windows = new Collection(redis, SCHEMA.windows, encryptingCodec);
    this.autoUpgrades = new Collection(redis, SCHEMA.autoUpgrades, encryptingCodec);
    this.rolloutIds = new Collection(redis, SCHEMA.rolloutIds, encryptingCodec);
    this.tokens = new Collection(redis, SCHEMA.tokens, encryptingCodec);
    this.chatLinks = new Collection(redis, SCHEMA.chatLinks, encryptingCodec);
    this.endpoints = new Collection(redis, SCHEMA.webhookEndpoints, encryptingCodec);
    this.versionedHashes = new VersionedHashStore(redis);
  }
}
