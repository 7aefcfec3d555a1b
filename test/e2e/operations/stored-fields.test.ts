import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { installSample, startCluster, startValkey, writeSampleProduct } from '#sandbox';
import { startHub } from '#test';
import { EncryptingCodec } from '../../../libs/store/src/codec.js';

const KEY = Buffer.alloc(32, 2);
/** Keys that expire, or that belong to BullMQ. */
const TRANSIENT_KEY = /^fleetstep:(?:queue|lease|errand|receipt|reply|asked|expiry|roll-call)\b/;
const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{64}/g;

/** The path of each field in `value`. A task's kind and a work item's phase are stored as words, so they count too. */
function listFieldPaths(value, path = '') {
  if (Array.isArray(value)) return value.flatMap((element) => listFieldPaths(element, `${path}[]`));
  if (typeof value !== 'object' || value === null)
    return /task\.kind$|half$/.test(path) ? [`${path}=${value}`] : [path];
  return Object.entries(value).flatMap(([name, field]) => listFieldPaths(field, `${path}.${name}`));
}

/** `storageKey` is the associated data of an encrypted value. */
function decodeValue(stored, storageKey) {
  for (const read of [() => stored, () => new EncryptingCodec(KEY).decrypt(stored, storageKey)]) {
    try {
      return JSON.parse(read().toString());
    } catch {
      // It is encrypted, or is no JSON.
    }
  }
  return undefined;
}

async function listStoredFields(redis) {
  const lines = new Set();
  for (const key of await redis.keys('*')) {
    if (TRANSIENT_KEY.test(key)) continue;
    const type = await redis.type(key);
    const hash = type === 'hash' ? Object.entries(await redis.hgetallBuffer(key)) : [];
    const values = hash.map(([field, stored]) => decodeValue(stored, `${key}:${field}`));
    if (type === 'string') values.push(decodeValue(await redis.getBuffer(key), key));
    for (const path of ['', ...listFieldPaths(values).map((each) => each.slice('[]'.length))])
      lines.add(`${key} ${type} ${path}`.replace(UUID, 'ID').trimEnd());
  }
  return [...lines].sort();
}

// Stored values are cast and not validated, so a renamed field would compile and read as undefined.
test('stored records keep the keys and field names of format 1', async () => {
  const valkey = await startValkey();
  const [cluster, hub] = await Promise.all([
    startCluster({ name: 'solo', nodes: 1 }),
    startHub({ redis: valkey.url, env: { FLEETSTEP_KEY: KEY.toString('base64') } }),
  ]);
  const redis = new Redis(valkey.url);
  onTestFinished(async () => {
    redis.disconnect();
    await Promise.all([cluster.stop(), hub.stop()]);
    await valkey.stop();
  });
  await Promise.all([installSample(cluster, 'v1.1.0'), hub.addCluster(cluster, '--label', 'env=prod')]);
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, ['v1.1.0', 'v1.2.0', 'v1.3.0'])]);
  await hub.ok('token create reader --role viewer');
  await hub.ok('upgrade beacon --to 1.2 --yes');

  const stages = [{ name: 'prod', soak: '1h', approval: true }];
  await hub.apply({
    kind: 'Rollout',
    metadata: { name: 'next' },
    spec: { product: 'beacon', to: '1.3', stages },
  });
  const waitForStatus = (text) => expect.poll(() => hub.ok('rollout status next')).toContain(text);
  await waitForStatus('approval');
  await hub.ok('freeze incident --reason test');
  await hub.ok('rollout approve next');
  await waitForStatus('Frozen');
  const whileFrozen = await listStoredFields(redis);
  await hub.ok('unfreeze incident');
  await expect.poll(() => listStoredFields(redis)).toContainEqual(expect.stringContaining('.task.probedAt'));

  // Counters and notification cursors are written on timers.
  const lines = [...new Set([...whileFrozen, ...(await listStoredFields(redis))])].filter(
    (line) => !/^fleetstep:(?:meters|cursor|told)\b/.test(line),
  );
  await expect(`${lines.sort().join('\n')}\n`).toMatchFileSnapshot('stored-fields.snap');
});
