import { randomBytes } from 'node:crypto';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { toOutageError, LeaseLostError, OptimisticCache, Store } from '#store';
import { startValkey } from '#test';

const key = randomBytes(32);
const HOP = { rollout: 'r', product: 'p', cluster: 'c', part: 'main', to: 'v1.0.0' };
let valkey, redis, store: Store, other: Store;

beforeAll(async () => {
  valkey = await startValkey();
  redis = new Redis(valkey.url).on('error', () => {});
  [store, other] = await Promise.all([
    Store.open({ url: valkey.url, key }),
    Store.open({ url: valkey.url, key }),
  ]);
});

afterAll(async () => {
  redis.disconnect();
  await Promise.all([store.close(), other.close()]);
  await valkey.stop();
});

class Counters {
  live = true;
  values = new Map();
  changes = new Map();
  load = (field, value) => this.values.set(field, value);
  takeChanges() {
    const { changes } = this;
    this.changes = new Map();
    return changes;
  }
  add(field) {
    const value = (this.values.get(field) ?? 0) + 1;
    this.values.set(field, value);
    this.changes.set(field, value);
    return value;
  }
}

const createCache = (owner: Store, id) =>
  new OptimisticCache(owner.versionedHashes, id, () => new Counters());

test('Store.open rejects another encryption key, a newer format and an eviction policy', async () => {
  const openStore = (overrides = {}) => Store.open({ url: valkey.url, key, ...overrides });
  await expect(openStore({ key: randomBytes(32) })).rejects.toThrow('another key');

  await redis.config('SET', 'maxmemory-policy', 'allkeys-lru');
  await expect(openStore()).rejects.toThrow('noeviction');
  await redis.config('SET', 'maxmemory-policy', 'noeviction');

  await redis.set('fleetstep:format', '2');
  await expect(openStore()).rejects.toThrow('format 2');
  await redis.set('fleetstep:format', '1');
});

test('no secret is stored in plaintext, and one copied to another cluster fails to decrypt', async () => {
  const secret = 'open-sesame';
  await store.clusters.register(
    { metadata: { name: 'a' } },
    { kubeconfig: secret, variables: { token: secret } },
  );
  await store.products.put('p', { resolved: { variables: { token: secret } } });
  await store.releases.put('d', Buffer.from(secret));
  await store.records.plans.put('x', { secret });
  const lease = await store.leases.acquire('secrets');
  await store.hops.put(HOP, { undo: secret }, lease);
  await lease.release();

  await redis.config('SET', 'rdbcompression', 'no');
  const dumps = await Promise.all((await redis.keys('*')).map((name) => redis.dumpBuffer(name)));
  expect(dumps.filter((dump) => dump.includes(secret))).toEqual([]);
  expect(await other.clusters.getSecrets('a')).toMatchObject({ kubeconfig: secret });

  await redis.hset(
    'fleetstep:clusters:secrets',
    'b',
    await redis.hgetBuffer('fleetstep:clusters:secrets', 'a'),
  );
  await expect(store.clusters.getSecrets('b')).rejects.toThrow('authenticate');
});

test('a collection is paged in order of name, and its cache reflects writes by another process', async () => {
  for (const name of ['b', 'c', 'a']) await store.windows.put(name, name);
  expect(await store.windows.getPage(2)).toEqual({ items: ['a', 'b'], continue: 'b' });
  expect(await store.windows.getPage(2, 'b')).toEqual({ items: ['c'] });
  expect([...(await store.windows.getAll()).values.keys()]).toEqual(['a', 'b', 'c']);
  await other.windows.delete('b');
  expect([...(await store.windows.getAll()).values.keys()]).toEqual(['a', 'c']);
});

test('a former lease holder can neither store a hop checkpoint nor release the new holder’s lease', async () => {
  const first = await store.leases.acquire('one');
  expect(await other.leases.acquire('one')).toBeUndefined();
  await redis.del('fleetstep:lease:one');
  const second = await other.leases.acquire('one');

  await expect(store.hops.put(HOP, {}, first)).rejects.toThrow(LeaseLostError);
  await first.release();
  expect(await store.leases.isHeld('one')).toBe(true);
  await second.release();
  expect(await store.leases.isHeld('one')).toBe(false);
});

test('a holder paused beyond the lease TTL detects the loss without Redis', async () => {
  const lease = await store.leases.acquire('paused', 60_000);
  lease.guard();
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000);
  expect(lease.guard).toThrow(LeaseLostError);
  clock.mockRestore();
  expect(lease.signal.aborted).toBe(true);
  await lease.release();
});

test('concurrent transactions in two processes are each committed exactly once', async () => {
  const caches = [createCache(store, 'race'), createCache(other, 'race')];
  const runIncrements = async (cache) => {
    const counts = [];
    for (let remaining = 50; remaining > 0; remaining--)
      counts.push(await cache.transact((state) => state.add('n')));
    return counts;
  };
  const counts = (await Promise.all([...caches, ...caches].map(runIncrements))).flat();
  expect(counts.sort((a, b) => a - b)).toEqual(Array.from({ length: 200 }, (_, index) => index + 1));
});

test('the cache drops fields that a restarted Redis has lost', async () => {
  const cache = createCache(store, 'lost');
  await cache.transact((state) => state.add('kept'));
  await cache.transact((state) => state.add('lost'));
  await redis
    .multi()
    .hdel('fleetstep:ledger:lost:fields', 'lost')
    .zrem('fleetstep:ledger:lost:changes', 'lost')
    .exec();
  await valkey.restart();
  await expect.poll(() => store.isReady()).toBe(true);
  expect(await cache.transact(({ values }) => [...values])).toEqual([['kept', 1]]);
});

test('storing a hop checkpoint fails with an outage error when Redis is out of memory', async () => {
  const lease = await store.leases.acquire('full');
  await redis.config('SET', 'maxmemory', '1');
  const error = await store.hops.put({ ...HOP, to: 'v2.0.0' }, {}, lease).catch((thrown) => thrown);
  await redis.config('SET', 'maxmemory', '0');
  await lease.release();
  expect(toOutageError(error)?.message).toContain('out of memory');
  expect(await store.hops.get({ ...HOP, to: 'v2.0.0' })).toBeUndefined();
});

test('runs jobs with numeric, colon-separated and repeated product names', async () => {
  const processed = [];
  const stop = other.jobs.consume(
    async ({ product }) => void processed.push(product),
    (error) => processed.push(error),
  );
  for (const product of ['123', 'a:b', '123']) await store.jobs.run({ kind: 'warm', product }, 60_000);
  await stop();
  expect(processed).toEqual(['123', 'a:b', '123']);
});

test('a worker at its hop concurrency limit still processes other queues', async () => {
  const { promise: released, resolve: release } = Promise.withResolvers();
  let hops = 0;
  const stop = other.jobs.consume(
    async ({ kind }) => kind === 'visit' && hops++ >= 0 && released,
    () => {},
  );
  await store.jobs.addAll(
    Array.from({ length: 600 }, (_, index) => ({ kind: 'visit', rollout: 'r', cluster: `c${index}` })),
  );
  await expect.poll(() => hops).toBe(500);
  await store.jobs.run({ kind: 'warm', product: 'p' }, 60_000);
  release();
  await expect.poll(() => hops).toBe(600);
  await stop();
});
