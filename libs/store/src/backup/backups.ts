import type { Redis } from 'ioredis';
import { UserError } from '#model';
import type { EncryptingCodec } from '../codec.js';
import { buildRedisKey, scanKeys } from '../keys.js';
import type { LeaseManager } from '../leases.js';
import { ResourceCollections } from '../resource-collections.js';
import { executeCommands } from '../lua-script.js';
import { PUB_SUB_CHANNEL } from '../pub-sub.js';
import { SCHEMA, type RecordKind } from '../schema.js';
import { readBackup, writeBackup } from './file.js';
import { readStreamChunks, readKeyChunks, writeKeyChunks, type KeyChunk } from './key-chunks.js';

export const RESTORED_TOPIC = 'restored';

const STAGING_PREFIX = buildRedisKey(SCHEMA.restoreStaging, '');
const KINDS_BY_KEY = new Map<string, RecordKind>(Object.values(SCHEMA).map((kind) => [kind.key, kind]));

const getKindSegment = (key: string): string => key.split(':', 2)[1] ?? '';

/** Keys of an unknown kind are backed up too. */
const getBackupOrder = (key: string): RecordKind['backup'] =>
  KINDS_BY_KEY.get(getKindSegment(key))?.backup ?? 'first';

/** The keys of one group must be consistent with each other, so they are read in one transaction. */
function getKeyGroup(key: string): string {
  const segment = getKindSegment(key);
  if (segment === SCHEMA.rolloutState.key) return key.split(':', 3).join(':');
  if (segment === SCHEMA.watchCursors.key) return SCHEMA.rolloutIndexes.key;
  return getBackupOrder(key) === 'last' && segment !== SCHEMA.rolloutIds.key ? key : segment;
}

export class BackupStore {
  constructor(
    private readonly redis: Redis,
    private readonly encryptingCodec: EncryptingCodec,
    private readonly leases: LeaseManager,
  ) {}

  /** Yields the lines of a backup, without blocking writes. */
  create(): AsyncGenerator<string> {
    return writeBackup(this.encryptingCodec, this.readChunks());
  }

  /**
   * Loads `file` under a staging prefix, lets `review` modify it or throw, then swaps it in atomically.
   * Audit entries written after the backup are retained.
   */
  async restore<Result>(
    file: AsyncIterable<Buffer>,
    review: (restored: ResourceCollections, madeAt: string) => Promise<Result>,
  ): Promise<Result> {
    const lease = await this.leases.acquire('restore');
    if (!lease) throw new UserError('conflict', 'Another restore is running. Wait for it to end.');
    const staging = this.redis.duplicate({ keyPrefix: STAGING_PREFIX }).on('error', () => {});
    try {
      await this.clearStaging();
      const madeAt = await readBackup(this.encryptingCodec, file, (chunks) =>
        writeKeyChunks(staging, chunks),
      );
      const result = await review(new ResourceCollections(staging, this.encryptingCodec), madeAt);
      await this.copyNewAuditEntries(staging);
      lease.guard();
      await this.swapStagedKeys();
      return result;
    } finally {
      staging.disconnect();
      // If this fails, the next restore deletes the staged keys.
      if (!lease.signal.aborted) await this.clearStaging().catch(() => {});
      await lease.release();
    }
  }

  private async *readChunks(): AsyncGenerator<KeyChunk> {
    for (const order of ['first', 'last']) {
      const keys = (await this.listDataKeys()).filter((key) => getBackupOrder(key) === order);
      for (const group of Map.groupBy(keys, getKeyGroup).values()) yield* readKeyChunks(this.redis, group);
    }
  }

  private async listDataKeys(): Promise<string[]> {
    return (await scanKeys(this.redis)).filter((key) => getBackupOrder(key) !== 'never');
  }

  private async copyNewAuditEntries(staging: Redis): Promise<void> {
    for (const key of await scanKeys(this.redis, SCHEMA.audit)) {
      const [last] = await staging.xrevrange(key, '+', '-', 'COUNT', 1);
      for await (const chunk of readStreamChunks(this.redis, key, last?.[0]))
        await writeKeyChunks(staging, [chunk]);
    }
  }

  private async swapStagedKeys(): Promise<void> {
    const [currentKeys, stagedKeys] = await Promise.all([
      this.listDataKeys(),
      scanKeys(this.redis, SCHEMA.restoreStaging),
    ]);
    const commands = this.redis.multi();
    for (const key of currentKeys) commands.unlink(key);
    for (const key of stagedKeys) commands.rename(key, key.slice(STAGING_PREFIX.length));
    const replies = (await commands.publish(PUB_SUB_CHANNEL, RESTORED_TOPIC).exec()) ?? [];
    // A key may have expired since it was listed.
    const [commandError] = replies.find(([error]) => error && !error.message.includes('no such key')) ?? [];
    if (commandError) throw commandError;
  }

  private async clearStaging(): Promise<void> {
    const commands = this.redis.pipeline();
    for (const key of await scanKeys(this.redis, SCHEMA.restoreStaging)) commands.unlink(key);
    await executeCommands(commands);
  }
}
