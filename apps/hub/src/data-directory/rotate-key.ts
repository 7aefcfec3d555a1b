import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { UserError } from '#model';
import { rotateKey } from '#store';
import { createLogger, decodeKey, readEncryptionKey } from '#runtime';
import { openDataDirectory, writePrivateFile } from './data-directory.js';
import { startEmbeddedRedis } from './embedded-redis.js';

/** Re-encrypts a stopped hub's data with a new key. `keyFile` is absent if the key comes from the environment. */
export async function rotateHubKey(options: {
  data: string;
  redis?: string;
}): Promise<{ values: number; keyFile?: string }> {
  const { data, redis } = options;
  // Checked first, because opening a misspelled directory would initialize a new hub there.
  await readEncryptionKey(data);
  if (!redis && !existsSync(join(data, 'redis'))) {
    throw new UserError(
      'invalid',
      `${data} contains no store. Pass the same --data and --redis as the hub uses.`,
    );
  }
  const keyFile = process.env.FLEETSTEP_KEY ? undefined : join(data, 'key');
  const directory = await openDataDirectory(data);
  try {
    const to = await ensureNextKey(keyFile);
    if (to.equals(directory.key))
      throw new UserError('invalid', 'The new key equals the current key. Generate another.');
    const embeddedRedis = redis
      ? undefined
      : await startEmbeddedRedis(directory.redisDirectory, createLogger());
    const values = await rotateKey({
      url: embeddedRedis?.url ?? redis ?? '',
      from: directory.key,
      to,
      compact: embeddedRedis !== undefined,
      commit: async () => (keyFile ? rename(`${keyFile}.next`, keyFile) : undefined),
    }).finally(() => embeddedRedis?.stop());
    return { values, keyFile };
  } finally {
    await directory.close();
  }
}

/** Persists the key before anything is encrypted with it, so that a retry uses the same key. */
async function ensureNextKey(keyFile: string | undefined): Promise<Buffer> {
  const configured = process.env.FLEETSTEP_NEW_KEY;
  if (!keyFile && configured) return decodeKey(configured, 'FLEETSTEP_NEW_KEY');
  if (!keyFile || configured) {
    throw new UserError(
      'invalid',
      'FLEETSTEP_KEY and FLEETSTEP_NEW_KEY must be set together: the current key, and one from "openssl rand -base64 32". With neither, the file "key" is replaced.',
    );
  }
  const file = `${keyFile}.next`;
  if (!existsSync(file)) await writePrivateFile(file, randomBytes(32).toString('base64'));
  return decodeKey(await readFile(file, 'utf8'), file);
}
