import type { Redis } from 'ioredis';
import type { RecordKind } from './schema.js';

export const KEY_PREFIX = 'fleetstep';

/** No stored name contains a colon, so different paths have different keys. */
export function buildRedisKey(kind: RecordKind, ...path: string[]): string {
  return [KEY_PREFIX, kind.key, ...path].join(':');
}

/** Returns the keys of `kind`, or of all kinds, sorted and without duplicates. */
export async function scanKeys(redis: Redis, kind?: RecordKind): Promise<string[]> {
  const match = kind ? buildRedisKey(kind, '*') : `${KEY_PREFIX}:*`;
  const batches: string[][] = await redis.scanStream({ match, count: 1000 }).toArray();
  return [...new Set(batches.flat())].sort();
}
