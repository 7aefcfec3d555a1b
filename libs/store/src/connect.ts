import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { Redis, type RedisOptions } from 'ioredis';
import { getErrorMessage, UserError } from '#model';
import { parseRedisUrl, type RedisAddress } from './redis-url.js';

const RETRY_DELAY_MS = 250;
/** About five seconds at RETRY_DELAY_MS. */
const MAX_RETRIES = 20;

/** Throws if the first connection fails. A connection that is lost later is retried indefinitely. */
export async function connectRedis(url: string): Promise<Redis> {
  let connected = false;
  const getRetryDelay = (): number | null => (connected ? RETRY_DELAY_MS : null);
  const redis = new Redis({
    ...(await buildRedisOptions(parseRedisUrl(url))),
    lazyConnect: true,
    retryStrategy: getRetryDelay,
    sentinelRetryStrategy: getRetryDelay,
    maxRetriesPerRequest: MAX_RETRIES,
    // After a failover, the old master may still respond, as a replica.
    reconnectOnError: ({ message }) => message.includes('READONLY'),
  });
  await waitUntilReady(redis);
  connected = true;
  failWithoutSentinels(redis);
  return redis;
}

/** ioredis counts no retries during sentinel discovery, so commands would hang while all are unreachable. */
function failWithoutSentinels(redis: Redis): void {
  let unreachableSince: number | undefined;
  redis.on('ready', () => (unreachableSince = undefined));
  redis.on('error', (error) => {
    if (!error.message.startsWith('All sentinels are unreachable')) return;
    unreachableSince ??= Date.now();
    if (Date.now() - unreachableSince >= MAX_RETRIES * RETRY_DELAY_MS)
      (redis as unknown as { flushQueue(error: Error): void }).flushQueue(error);
  });
}

export async function waitUntilReady(redis: Redis): Promise<void> {
  // The rejection only reports a closed connection. The `error` event has the cause.
  let cause: unknown;
  redis.on('error', (error) => (cause ??= error));
  try {
    await redis.connect();
  } catch (error) {
    redis.disconnect();
    throw new UserError(
      'unavailable',
      `Cannot connect to Redis: ${getErrorMessage(cause ?? error).replace(/\.$/, '')}. Check that it runs, and check its URL.`,
    );
  }
}

async function buildRedisOptions(address: RedisAddress): Promise<RedisOptions> {
  const { path, hosts, master, username, password, db, settings } = address;
  if (path) return { path };
  const tls = address.tls ? await loadTlsOptions(address) : undefined;
  const common = { username, password, db, tls, family: Number(settings.family ?? 0) };
  if (!master) return { ...common, ...hosts[0] };
  return {
    ...common,
    name: master,
    sentinels: hosts,
    sentinelUsername: settings.sentinelUsername,
    sentinelPassword: settings.sentinelPassword,
    sentinelTLS: tls,
    enableTLSForSentinelMode: address.tls,
    // A hung or partitioned master closes no connection. Only the sentinels report that it was replaced.
    failoverDetector: true,
    sentinelCommandTimeout: 2000,
    sentinelReconnectStrategy: () => 1000,
  };
}

async function loadTlsOptions({
  hosts: [first],
  master,
  settings,
}: RedisAddress): Promise<ConnectionOptions> {
  const [ca, cert, key] = await Promise.all(
    [settings.ca, settings.cert, settings.key].map((file) =>
      file === undefined
        ? undefined
        : readFile(file).catch((error: unknown) => {
            throw new UserError(
              'invalid',
              `A file that the Redis URL names cannot be read: ${getErrorMessage(error)}.`,
            );
          }),
    ),
  );
  // Node sends no SNI by default, and hosted services route by it.
  return { ca, cert, key, servername: master || isIP(first?.host ?? '') ? undefined : first?.host };
}
