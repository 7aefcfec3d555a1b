import type { ChainableCommander, Redis } from 'ioredis';
import { executeCommands } from '../lua-script.js';

/** Part of one key's content. It avoids the DUMP encoding, so any Redis or Valkey version can load it. */
export interface KeyChunk {
  key: string;
  type: keyof typeof REDIS_TYPES;
  /** Base64. For a stream, JSON of each entry. */
  items: string[];
  /** The key's remaining TTL in milliseconds. */
  ttl?: number;
}

interface RedisType {
  read(commands: ChainableCommander, key: string): unknown;
  /** Appends to the key's earlier chunks. */
  write(commands: ChainableCommander, key: string, items: Buffer[]): unknown;
}

const REDIS_TYPES = {
  string: {
    read: (commands, key) => commands.getBuffer(key),
    write: (commands, key, items) => commands.append(key, Buffer.concat(items)),
  },
  hash: {
    read: (commands, key) => commands.hgetallBuffer(key),
    write: (commands, key, items) => commands.hset(key, ...items),
  },
  set: {
    read: (commands, key) => commands.smembersBuffer(key),
    write: (commands, key, items) => commands.sadd(key, ...items),
  },
  list: {
    read: (commands, key) => commands.lrangeBuffer(key, 0, -1),
    write: (commands, key, items) => commands.rpush(key, ...items),
  },
  zset: {
    read: (commands, key) => commands.zrange(key, '0', '-1', 'WITHSCORES'),
    // A score comes after its member in a reply, and before it in the command.
    write: (commands, key, items) => commands.zadd(key, ...items.toReversed()),
  },
  stream: {
    read: (commands, key) => commands.exists(key),
    write(commands, key, items) {
      for (const item of items) {
        const [id, fields] = JSON.parse(String(item)) as [string, string[]];
        commands.xadd(key, id, ...fields);
      }
    },
  },
} satisfies Record<string, RedisType>;

/** Even, so that a field and its value are in the same chunk. */
const CHUNK_ITEM_COUNT = 200;
const CHUNK_BYTES = 2 ** 20;

/** Reads `keys` in one transaction. Streams are append-only, so they are read in pages instead. */
export async function* readKeyChunks(redis: Redis, keys: string[]): AsyncGenerator<KeyChunk> {
  const types = await Promise.all(keys.map((key) => redis.type(key)));
  const existing = keys.flatMap((key, index) =>
    types[index] === 'none' ? [] : { key, type: types[index] as KeyChunk['type'] },
  );
  const commands = redis.multi();
  for (const { key, type } of existing) REDIS_TYPES[type].read(commands.pttl(key), key);
  const replies = await executeCommands(commands);

  for (const [index, { key, type }] of existing.entries()) {
    const [ttlMs, content] = [Number(replies[2 * index]), replies[2 * index + 1]];
    if (type === 'stream') yield* readStreamChunks(redis, key);
    else if (ttlMs !== -2) {
      for (const items of splitIntoBatches(content))
        yield { key, type, items, ...(ttlMs >= 0 && { ttl: ttlMs + 1 }) };
    }
  }
}

/** With `after`, yields only the entries with a later id. */
export async function* readStreamChunks(redis: Redis, key: string, after?: string): AsyncGenerator<KeyChunk> {
  for (let last = after; ;) {
    const entries = await redis.xrange(key, last ? `(${last}` : '-', '+', 'COUNT', CHUNK_ITEM_COUNT);
    if (entries.length === 0) return;
    yield { key, type: 'stream', items: entries.map((entry) => toBase64(JSON.stringify(entry))) };
    last = entries.at(-1)?.[0];
  }
}

export async function writeKeyChunks(redis: Redis, chunks: KeyChunk[]): Promise<void> {
  const commands = redis.pipeline();
  for (const { key, type, items, ttl } of chunks) {
    REDIS_TYPES[type].write(
      commands,
      key,
      items.map((item) => Buffer.from(item, 'base64')),
    );
    // Long enough for the key's other chunks to be written.
    if (ttl) commands.pexpire(key, Math.max(ttl, 60_000));
  }
  await executeCommands(commands);
}

function* splitIntoBatches(content: unknown): Generator<string[]> {
  if (Buffer.isBuffer(content)) {
    for (let index = 0; index === 0 || index < content.length; index += CHUNK_BYTES)
      yield [content.toString('base64', index, index + CHUNK_BYTES)];
    return;
  }
  const items = (Array.isArray(content) ? content : Object.entries(content ?? {})).flat() as (
    string | Buffer
  )[];
  for (let index = 0; index < items.length; index += CHUNK_ITEM_COUNT)
    yield items.slice(index, index + CHUNK_ITEM_COUNT).map(toBase64);
}

function toBase64(value: string | Buffer): string {
  return Buffer.from(value).toString('base64');
}
