import type { Redis } from 'ioredis';
import { AuditLog } from './audit.js';
import { BackupStore, RESTORED_TOPIC } from './backup/backups.js';
import { EncryptingCodec } from './codec.js';
import { Collection } from './collection.js';
import { waitUntilReady, connectRedis } from './connect.js';
import { WebhookQueue } from './webhook-queue.js';
import { createKeyValueStores, type KeyValueStores } from './key-value-store.js';
import { HopCheckpointRepository } from './hop-checkpoints.js';
import { JobQueue } from './job-queue.js';
import { LeaseManager } from './leases.js';
import { LogLevelSetting } from './log-level.js';
import { CounterStore } from './counters.js';
import { ObservationRepository } from './observations.js';
import { toAclError } from './redis-errors.js';
import { ResourceCollections } from './resource-collections.js';
import { ReleaseBundles } from './releases.js';
import type { ScheduledRevert } from './scheduled-reverts.js';
import { WorkerStatusRpc } from './worker-status.js';
import { PubSub } from './pub-sub.js';
import { validateRedis } from './startup-checks.js';
import { RedisHealth } from './redis-health.js';
import { SCHEMA } from './schema.js';

export interface StoreOptions {
  /** In a form that `parseRedisUrl` accepts. */
  url: string;
  /** 32 bytes. */
  key: Buffer;
}

/** All stored data. While Redis is unreachable, a call fails after about five seconds. */
export class Store extends ResourceCollections {
  readonly reverts: Collection<ScheduledRevert>;
  readonly records: KeyValueStores;
  readonly deliveries: WebhookQueue;
  readonly audit: AuditLog;
  readonly releases: ReleaseBundles;
  readonly observations: ObservationRepository;
  readonly hops: HopCheckpointRepository;
  readonly leases: LeaseManager;
  readonly pubSub: PubSub;
  readonly jobs: JobQueue;
  readonly counters: CounterStore;
  readonly logLevel: LogLevelSetting;
  readonly redisHealth: RedisHealth;
  readonly workerStatus: WorkerStatusRpc;
  readonly backups: BackupStore;

  static async open({ url, key }: StoreOptions): Promise<Store> {
    const redis = await connectRedis(url);
    const subscriber = redis.duplicate();
    const store = new Store(redis, subscriber, new EncryptingCodec(key));
    try {
      await waitUntilReady(subscriber);
      // Subscribe first, so that a key rotation either detects this process or is detected by it.
      await store.pubSub.start();
      await validateRedis(redis, store.encryptingCodec);
      return store;
    } catch (error) {
      await store.close();
      throw toAclError(error) ?? error;
    }
  }

  private constructor(
    private readonly redis: Redis,
    private readonly subscriber: Redis,
    private readonly encryptingCodec: EncryptingCodec,
  ) {
    super(redis, encryptingCodec);
    this.redisHealth = new RedisHealth(redis);
    this.reverts = new Collection(redis, SCHEMA.scheduledReverts, encryptingCodec);
    this.records = createKeyValueStores(redis, encryptingCodec);
    this.deliveries = new WebhookQueue(redis);
    this.audit = new AuditLog(redis);
    this.releases = new ReleaseBundles(redis, encryptingCodec, this.redisHealth);
    this.observations = new ObservationRepository(redis);
    this.hops = new HopCheckpointRepository(redis, encryptingCodec);
    this.leases = new LeaseManager(redis);
    this.pubSub = new PubSub(redis, subscriber);
    this.jobs = new JobQueue(redis, this.pubSub, this.records);
    this.counters = new CounterStore(redis);
    this.logLevel = new LogLevelSetting(this.records.settings, this.pubSub);
    this.workerStatus = new WorkerStatusRpc(redis, subscriber, this.pubSub);
    this.backups = new BackupStore(redis, encryptingCodec, this.leases);
    this.pubSub.on(RESTORED_TOPIC, () => this.versionedHashes.invalidateCaches());
  }

  async isReady(): Promise<boolean> {
    return this.redis.status === 'ready' && (await this.redis.ping().catch(() => '')) === 'PONG';
  }

  async close(): Promise<void> {
    await this.jobs.close();
    await this.deliveries.close();
    this.redisHealth.close();
    this.redis.disconnect();
    this.subscriber.disconnect();
  }
}
