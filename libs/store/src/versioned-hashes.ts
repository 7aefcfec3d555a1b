import type { Redis } from 'ioredis';
import { buildRedisKey } from './keys.js';
import { defineScript } from './lua-script.js';
import { PUB_SUB_CHANNEL } from './pub-sub.js';
import { SCHEMA } from './schema.js';

const ACTIVE_KEY = buildRedisKey(SCHEMA.rolloutIndexes, 'live');
/** Ids scored by the sequence number of their latest change, and the sequence counter. */
const CHANGE_LOG_KEYS = [
  buildRedisKey(SCHEMA.rolloutIndexes, 'recent'),
  buildRedisKey(SCHEMA.rolloutIndexes, 'turn'),
] as const;
const MAX_CHANGE_LOG_LENGTH = 100_000;

// ARGV: expected revision, id, live, channel, then field-value pairs. Returns 0 on a stale revision.
const commitScript = defineScript(`
  local fields, changes, revision, live = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
  if (redis.call('GET', revision) or '0') ~= ARGV[1] then return 0 end
  if #ARGV == 4 then return 1 end
  local next = redis.call('INCR', revision)
  for i = 5, #ARGV, 2 do
    redis.call('HSET', fields, ARGV[i], ARGV[i + 1])
    redis.call('ZADD', changes, next, ARGV[i])
  end
  redis.call(ARGV[3] == '1' and 'SADD' or 'SREM', live, ARGV[2])
  redis.call('ZADD', KEYS[5], redis.call('INCR', KEYS[6]), ARGV[2])
  redis.call('PUBLISH', ARGV[4], ARGV[2])
  return 1`);

// ARGV: id, channel. A deletion is a change too.
const deleteScript = defineScript(`
  redis.call('DEL', KEYS[1], KEYS[2], KEYS[3])
  redis.call('SREM', KEYS[4], ARGV[1])
  redis.call('ZADD', KEYS[5], redis.call('INCR', KEYS[6]), ARGV[1])
  redis.call('ZREMRANGEBYRANK', KEYS[5], 0, -${MAX_CHANGE_LOG_LENGTH + 1})
  redis.call('PUBLISH', ARGV[2], ARGV[1])`);

// ARGV: a revision. Returns the current revision, then the field-value pairs that changed after it.
const readChangesScript = defineScript(`
  local reply = { redis.call('GET', KEYS[3]) or '0' }
  for _, field in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '(' .. ARGV[1], '+inf')) do
    reply[#reply + 1] = field
    reply[#reply + 1] = redis.call('HGET', KEYS[1], field)
  end
  return reply`);

export interface FieldChanges {
  revision: number;
  /** Field to its JSON. */
  fields: Map<string, string>;
}

/** Hashes whose fields change atomically under one revision. Each commit publishes the hash's id. */
export class VersionedHashStore {
  private cacheEpoch = 0;

  constructor(private readonly redis: Redis) {
    redis.on('close', () => this.invalidateCaches());
  }

  /** Changes whenever revisions may have decreased: after a reconnection or a restore. */
  get epoch(): number {
    return this.cacheEpoch;
  }

  invalidateCaches(): void {
    this.cacheEpoch++;
  }

  /** One field, without loading the rest. */
  async getField<Value>(id: string, name: string): Promise<Value | undefined> {
    const text = await this.redis.hget(buildRedisKey(SCHEMA.rolloutState, id, 'fields'), name);
    return text === null ? undefined : (JSON.parse(text) as Value);
  }

  /** Returns false if the hash is no longer at `revision`. With no `fields`, it only checks that. */
  async commit(id: string, { revision, fields }: FieldChanges, live: boolean): Promise<boolean> {
    const values = [revision, id, live ? 1 : 0, PUB_SUB_CHANNEL, ...[...fields].flat()];
    return (
      (await commitScript<number>(
        this.redis,
        [...buildHashKeys(id), ACTIVE_KEY, ...CHANGE_LOG_KEYS],
        values,
      )) === 1
    );
  }

  async getChangesAfter(id: string, revision: number): Promise<FieldChanges> {
    const reply = await readChangesScript<string[]>(this.redis, buildHashKeys(id), [revision]);
    const fields = new Map<string, string>();
    for (let index = 1; index < reply.length; index += 2)
      fields.set(reply[index] as string, reply[index + 1] as string);
    return { revision: Number(reply[0]), fields };
  }

  /** The ids of the hashes that were last committed with `live` set. */
  listActiveIds(): Promise<string[]> {
    return this.redis.smembers(ACTIVE_KEY);
  }

  async delete(id: string): Promise<void> {
    await deleteScript(
      this.redis,
      [...buildHashKeys(id), ACTIVE_KEY, ...CHANGE_LOG_KEYS],
      [id, PUB_SUB_CHANNEL],
    );
  }

  /** The hashes changed or deleted after `sequence`, each with its latest sequence number, oldest first. */
  async listChangedAfter(sequence: number): Promise<{ id: string; sequence: number }[]> {
    const reply = await this.redis.zrangebyscore(CHANGE_LOG_KEYS[0], `(${sequence}`, '+inf', 'WITHSCORES');
    return reply.flatMap((id, index) => (index % 2 === 0 ? { id, sequence: Number(reply[index + 1]) } : []));
  }
}

function buildHashKeys(id: string): string[] {
  return ['fields', 'changes', 'revision'].map((part) => buildRedisKey(SCHEMA.rolloutState, id, part));
}
