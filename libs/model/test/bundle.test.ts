import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { LIMITS, MAX_BUNDLE_BYTES, packRelease, unpackRelease } from '#model';

const content = Buffer.from('kind: List');

it('computes the digest from the JSON with sorted paths', () => {
  const json = '{"files":{"10":"YQ==","9":"Yg==","a/b.yaml":""}}';
  const files = new Map([
    ['a/b.yaml', Buffer.alloc(0)],
    ['9', Buffer.from('b')],
    ['10', Buffer.from('a')],
  ]);
  expect(packRelease(files).digest).toBe(createHash('sha256').update(json).digest('hex'));
});

it('round-trips every byte, with a digest that is independent of file order', async () => {
  const path = fc.oneof(fc.constantFrom('__proto__', 'ü "x".yaml'), fc.stringMatching(/^d\/[a-z0-9]{1,6}$/));
  const entries = fc.uniqueArray(fc.tuple(path, fc.uint8Array().map(Buffer.from)), {
    minLength: 1,
    selector: ([name]) => name,
  });
  await fc.assert(
    fc.asyncProperty(entries, async (files) => {
      const unpacked = await unpackRelease(await packRelease(new Map(files)).bundle());
      expect(unpacked.files).toEqual(new Map(files));
      expect(unpacked.digest).toBe(packRelease(new Map(files.toReversed())).digest);
    }),
    { seed: 1, numRuns: 50 },
  );
});

it.each(['../a', 'a/../../b', '/a', 'a//b', './a', 'a/', '', 'a\\b', 'C:/a', 'a\0b'])(
  'refuses the path %j when packing and unpacking',
  async (path) => {
    expect(() => packRelease(new Map([[path, content]]))).toThrow('not a plain path inside the release');
    await expect(unpackRelease(gzipSync(JSON.stringify({ files: { [path]: '' } })))).rejects.toThrow(
      'not a plain path inside the release',
    );
  },
);

it.each([
  ['null', 'contains no JSON object'],
  ['kind: List', 'contains no JSON object'],
  ['{"files":[]}', '"files" is missing'],
  ['{"files":{}}', 'contains no files'],
  ['{"files":{"a":"kind: List"}}', '"a" is not base64'],
  ['{"files":{"a":"","a/b":""}}', '"a" is both a file and a directory'],
])('refuses the bundle %s', async (json, message) => {
  await expect(unpackRelease(gzipSync(json))).rejects.toThrow(message);
});

it('refuses a bundle that is not gzip or is truncated', async () => {
  await expect(unpackRelease(content)).rejects.toThrow('Send gzip');
  const bundle = await packRelease(new Map([['a', content]])).bundle();
  await expect(unpackRelease(bundle.subarray(0, -4))).rejects.toThrow('Send gzip');
});

it('enforces the size limit, even if the compressed bundle is small', { timeout: 60_000 }, async () => {
  const mebibyte = Buffer.alloc(2 ** 20);
  const files = Array.from(
    { length: LIMITS.releaseBytes / 2 ** 20 + 1 },
    (_, n) => [`f${n}`, mebibyte] as const,
  );
  expect(() => packRelease(new Map(files))).toThrow('larger than 128 MiB');
  const members = Array(MAX_BUNDLE_BYTES / 2 ** 20 + 1).fill(gzipSync(mebibyte));
  await expect(unpackRelease(Buffer.concat(members))).rejects.toThrow('larger than 128 MiB');
});
