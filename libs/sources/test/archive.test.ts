import { gunzipSync, gzipSync, zstdCompressSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { unpackArchive } from '../src/archive.js';
import { buildTarball } from './support.js';

const uncompressed = gunzipSync(buildTarball({ 'a.yaml': 'kind: A', 'b.yaml': 'kind: B' }));

test.each([uncompressed, gzipSync(uncompressed), Buffer.concat([uncompressed, Buffer.alloc(9000)])])(
  'reads a complete archive (%#)',
  async (archive) => {
    expect([...(await unpackArchive(archive))].map(String)).toEqual(['a.yaml,kind: A', 'b.yaml,kind: B']);
  },
);

test.each([
  ['truncated between two files', uncompressed.subarray(0, 1024)],
  ['truncated in a file', uncompressed.subarray(0, 515)],
  ['truncated in its gzip', gzipSync(uncompressed).subarray(0, 60)],
  ['gzipped twice', gzipSync(gzipSync(uncompressed))],
  ['in zstd inside gzip', gzipSync(zstdCompressSync(uncompressed))],
])('refuses an archive that is %s', async (_, archive) => {
  await expect(unpackArchive(archive)).rejects.toThrow('not a complete tar archive');
});
