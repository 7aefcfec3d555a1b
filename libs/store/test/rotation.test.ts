import { randomBytes } from 'node:crypto';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { rotateKey, Store } from '#store';
import { startValkey } from '#test';

let valkey;
beforeAll(async () => (valkey = await startValkey()));
afterAll(() => valkey.stop());

it('re-encrypts every value, refuses while a process is connected, and resumes after an interruption', async () => {
  const { url } = valkey;
  const [from, to] = [randomBytes(32), randomBytes(32)];
  const hop = { rollout: 'r', product: 'p', cluster: 'c', part: 'main', to: 'v1.0.0' };
  const rotate = (overrides = {}) =>
    rotateKey({ url, from, to, compact: false, commit: async () => {}, ...overrides });
  const old = await Store.open({ url, key: from });
  const names = Array.from({ length: 600 }, (_, index) => `c${index}`);
  await Promise.all(names.map((name) => old.clusters.register({ metadata: { name } }, { kubeconfig: name })));
  await old.records.plans.put('a', 'planned', 3_600_000);
  await old.releases.put('digest', Buffer.from('bundle'));
  const lease = await old.leases.acquire('c');
  await old.hops.put(hop, 'undo', lease);
  await lease.release();

  await expect(rotate()).rejects.toThrow('Stop them first');
  await old.close();
  await expect(rotate({ from: randomBytes(32) })).rejects.toThrow('another key');
  const rotateWithFailingCommit = () =>
    rotate({ commit: () => Promise.reject(new Error('killed')) }).catch(String);
  await expect.poll(rotateWithFailingCommit).toContain('killed');
  for (const key of [from, to]) await expect(Store.open({ url, key })).rejects.toThrow('interrupted');
  await expect(rotate({ to: randomBytes(32) })).rejects.toThrow('Finish it');
  await expect.poll(() => rotate().catch(String)).toBe(0);

  await expect(Store.open({ url, key: from })).rejects.toThrow('another key');
  const store = await Store.open({ url, key: to });
  const redis = new Redis(url);
  expect(
    await Promise.all(names.map(async (name) => (await store.clusters.getSecrets(name)).kubeconfig)),
  ).toEqual(names);
  expect(await store.records.plans.get('a')).toBe('planned');
  expect(await redis.pttl('fleetstep:plan:a')).toBeGreaterThan(0);
  expect(String(await store.releases.get('digest'))).toBe('bundle');
  expect(await store.hops.get(hop)).toBe('undo');
  redis.disconnect();
  await store.close();
});
