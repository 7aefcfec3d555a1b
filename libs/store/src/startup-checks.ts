import type { Redis } from 'ioredis';
import { UserError } from '#model';
import type { EncryptingCodec } from './codec.js';
import { buildRedisKey } from './keys.js';
import { SCHEMA } from './schema.js';

/** The format version of stored data and backups. */
export const FORMAT_VERSION = '1';

export const KEY_CHECK_VALUE = buildRedisKey(SCHEMA.keyCheck);
/** Encrypted with the new key. It exists only while a key rotation is unfinished. */
export const NEXT_KEY_CHECK_VALUE = buildRedisKey(SCHEMA.nextKeyCheck);

/** Throws if the server could lose data, or if its data has another format or encryption key. */
export async function validateRedis(redis: Redis, encryptingCodec: EncryptingCodec): Promise<void> {
  // Managed services often forbid CONFIG, but allow INFO.
  const info = await redis.info();
  if (/^(?:cluster_enabled:1|(?:redis|server)_mode:cluster)/m.test(info)) {
    throw new UserError(
      'invalid',
      'Redis runs in cluster mode, which rejects the multi-key scripts that fleetstep needs (CROSSSLOT). Use a server with cluster-enabled set to no, and Sentinel for failover.',
    );
  }
  const policy = /^maxmemory_policy:(\S+)/m.exec(info)?.[1];
  if (policy && policy !== 'noeviction') {
    throw new UserError(
      'invalid',
      `Redis has the eviction policy ${policy}, so it may drop a rollout's records. Set maxmemory-policy to noeviction.`,
    );
  }

  const format = (
    await getOrSet(redis, buildRedisKey(SCHEMA.format), Buffer.from(FORMAT_VERSION))
  ).toString();
  if (format !== FORMAT_VERSION) {
    throw new UserError(
      'invalid',
      `The data in Redis has format ${format}, and this fleetstep reads format ${FORMAT_VERSION}. Run the newer fleetstep that wrote it.`,
    );
  }

  if (await redis.exists(NEXT_KEY_CHECK_VALUE)) {
    throw new UserError(
      'conflict',
      'A key rotation is running, or was interrupted. Wait for it, or run "fleetstep key rotate" again as before.',
    );
  }
  const keyCheck = await getOrSet(redis, KEY_CHECK_VALUE, encryptingCodec.encode(true, KEY_CHECK_VALUE));
  try {
    encryptingCodec.decrypt(keyCheck, KEY_CHECK_VALUE);
  } catch {
    throw new UserError(
      'invalid',
      "The data in Redis was encrypted with another key. Set FLEETSTEP_KEY to the content of the first hub's key file.",
    );
  }
}

async function getOrSet(redis: Redis, key: string, value: Buffer): Promise<Buffer> {
  // Read first: a full Redis rejects every write, and a process must still be able to start.
  const existing = await redis.getBuffer(key);
  if (existing) return existing;
  await redis.setnx(key, value);
  return (await redis.getBuffer(key)) ?? value;
}
