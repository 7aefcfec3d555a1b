import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { UserError } from '#model';
import { EncryptingCodec } from './codec.js';
import { connectRedis } from './connect.js';
import { scanKeys } from './keys.js';
import { PUB_SUB_CHANNEL } from './pub-sub.js';
import { NEXT_KEY_CHECK_VALUE, KEY_CHECK_VALUE } from './startup-checks.js';

export interface KeyRotationOptions {
  url: string;
  from: Buffer;
  to: Buffer;
  /** Also rewrite the append-only file, which contains values encrypted with the old key. */
  compact: boolean;
  /** Persists the new key for later processes. No process can start until it returns. */
  commit(): Promise<void>;
}

/**
 * Re-encrypts every value and returns their count. An interrupted rotation can be repeated with the same keys:
 * an encrypted value decrypts with exactly one of them, and a plain value with neither.
 */
export async function rotateKey({ url, from, to, commit, compact }: KeyRotationOptions): Promise<number> {
  const redis = await connectRedis(url);
  try {
    const codecs = { old: new EncryptingCodec(from), next: new EncryptingCodec(to) };
    await beginRotation(redis, codecs);
    let count = 0;
    for (const key of await scanKeys(redis))
      if (key !== KEY_CHECK_VALUE) count += await reencryptKey(redis, key, codecs);
    await redis.set(KEY_CHECK_VALUE, codecs.next.encode(true, KEY_CHECK_VALUE));
    await commit();
    await redis.del(NEXT_KEY_CHECK_VALUE);
    if (compact) await rewriteAppendOnlyFile(redis);
    return count;
  } finally {
    redis.disconnect();
  }
}

interface RotationCodecs {
  old: EncryptingCodec;
  next: EncryptingCodec;
}

async function beginRotation(redis: Redis, { old, next }: RotationCodecs): Promise<void> {
  const [keyCheck, nextKeyCheck] = await redis.mgetBuffer(KEY_CHECK_VALUE, NEXT_KEY_CHECK_VALUE);
  if (!keyCheck)
    throw new UserError('invalid', "That Redis contains no hub data. Pass the hub's own --data and --redis.");
  // If a rotation was interrupted after `commit`, its new key is now the current key.
  const isSameRotation =
    nextKeyCheck &&
    [old, next].some((encryptingCodec) => tryDecrypt(encryptingCodec, nextKeyCheck, NEXT_KEY_CHECK_VALUE));
  if (nextKeyCheck && !isSameRotation) {
    throw new UserError(
      'invalid',
      'A rotation to another new key was interrupted. Finish it with that key first.',
    );
  }
  if (![old, next].some((encryptingCodec) => tryDecrypt(encryptingCodec, keyCheck, KEY_CHECK_VALUE))) {
    throw new UserError(
      'invalid',
      "The data was encrypted with another key. Use the hub's own --data or FLEETSTEP_KEY.",
    );
  }

  // A process subscribes before it checks this key, so either it finds the key or NUMSUB counts it.
  await redis.set(NEXT_KEY_CHECK_VALUE, next.encode(true, NEXT_KEY_CHECK_VALUE));
  const [, subscriberCount] = (await redis.pubsub('NUMSUB', PUB_SUB_CHANNEL)) as [string, number];
  if (subscriberCount === 0) return;
  if (!nextKeyCheck) await redis.del(NEXT_KEY_CHECK_VALUE);
  throw new UserError(
    'conflict',
    `${subscriberCount} hubs or workers still use that Redis, and would keep writing with the old key. Stop them first; rollouts resume when they restart.`,
  );
}

async function reencryptKey(redis: Redis, key: string, { old, next }: RotationCodecs): Promise<number> {
  const reencryptValue = (stored: Buffer | null, location: string): Buffer | undefined => {
    const content = stored && tryDecrypt(old, stored, location);
    return content ? next.encrypt(content, location) : undefined;
  };
  const type = await redis.type(key);
  if (type === 'string') {
    const value = reencryptValue(await redis.getBuffer(key), key);
    if (value) await redis.set(key, value, 'KEEPTTL', 'XX');
    return value ? 1 : 0;
  }
  if (type !== 'hash') return 0;
  let count = 0;
  for await (const batch of redis.hscanBufferStream(key, { count: 200 }) as AsyncIterable<Buffer[]>) {
    const fields = new Map<string, Buffer>();
    for (let index = 0; index < batch.length; index += 2) {
      const field = String(batch[index]);
      const value = reencryptValue(batch[index + 1] ?? null, `${key}:${field}`);
      if (value) fields.set(field, value);
    }
    if (fields.size > 0) await redis.hset(key, fields);
    count += fields.size;
  }
  return count;
}

function tryDecrypt(
  encryptingCodec: EncryptingCodec,
  encrypted: Buffer,
  location: string,
): Buffer | undefined {
  try {
    return encryptingCodec.decrypt(encrypted, location);
  } catch {
    return undefined;
  }
}

async function rewriteAppendOnlyFile(redis: Redis): Promise<void> {
  const waitUntilIdle = async (): Promise<void> => {
    while (/^aof_rewrite_(?:in_progress|scheduled):1/m.test(await redis.info('persistence'))) await sleep(50);
  };
  await waitUntilIdle();
  await redis.bgrewriteaof();
  await waitUntilIdle();
}
