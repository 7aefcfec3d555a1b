import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { resolveRedirect } from '#http';
import { createReader, resolveSpec, stopAfterTest } from './source-harness.js';
import { respondWith, sendTruncated, startServer, buildTarball } from './support.js';

async function createFixture(content: string | Buffer, selection = {}, credentials = {}) {
  const server = stopAfterTest(await startServer((_request, response) => response.end(content)));
  const source = { url: `${server.url}/{version}/mesh-{number}?key=s3cr3t`, ...credentials };
  const { download } = createReader({ source, versions: ['v1.0.0+k3s1'], ...selection });
  return { server, download: () => download('v1.0.0+k3s1') };
}

test('downloads a manifest, under the name that `files` gives it', async () => {
  const { server, download } = await createFixture('kind: A');
  expect(await download()).toEqual({ 'manifest.yaml': 'kind: A' });
  expect(server.paths(/./)).toEqual(['/v1.0.0%2Bk3s1/mesh-1.0.0%2Bk3s1?key=s3cr3t']);
  const named = await createFixture('kind: A', { files: ['manifests/install.yaml'] });
  expect(await named.download()).toEqual({ 'manifests/install.yaml': 'kind: A' });
});

test('follows redirects, and sends the password only to its origin', async () => {
  const { server, download } = await createFixture('', {}, { username: 'me', password: 'pw' });
  const other = stopAfterTest(await startServer((_request, response) => response.end('kind: B')));
  server.injectFault(/mesh/, respondWith(301, { location: '/moved' }));
  server.injectFault(/moved/, respondWith(307, { location: other.url }));
  expect(await download()).toEqual({ 'manifest.yaml': 'kind: B' });
  const sent = [...server.requests, ...other.requests].map(({ headers }) => headers.authorization);
  expect(sent).toEqual(['Basic bWU6cHc=', 'Basic bWU6cHc=', undefined]);
});

test.each([
  ['https://a.example/', 'http://b.example/', 'from https to http'],
  ['http://a.example/', 'http://169.254.0.1/', 'link-local'],
  ['http://a.example/', 'file:///x', 'starts with http'],
])('rejects a redirect from %s to %s without sending a request', (from, to, reason) =>
  expect(() => resolveRedirect(new URL(from), to)).toThrow(reason),
);

test.each([
  ['404', respondWith(404), 'returned HTTP 404'],
  ['401', respondWith(401), 'a token, or a username and password'],
  ['429', respondWith(429, { 'retry-after': '600' }), 'limits the rate'],
  ['a truncated response', sendTruncated, 'truncated'],
  ['a redirect loop', respondWith(302, { location: '/' }), 'redirects more than 10 times'],
  ['an oversized response', respondWith(200, { 'content-length': 2 ** 30 }), 'larger than 256 MiB'],
])('reports %s, and redacts the query', async (_name, fault, reason) => {
  const { server, download } = await createFixture('');
  server.injectFault(/./, fault);
  const message = await download().catch(String);
  expect(message).toContain(reason);
  expect(message).not.toContain('s3cr3t');
});

test('unpacks an archive, and strips its top-level directory unless `files` names it', async () => {
  const archive = buildTarball({ 'a.yaml': 'a', '._a.yaml': 'x', LICENSE: 'x' }, './deploy/');
  expect(await (await createFixture(archive)).download()).toEqual({ 'a.yaml': 'a' });
  expect(await (await createFixture(gunzipSync(archive), { files: ['deploy'] })).download()).toEqual({
    'deploy/a.yaml': 'a',
  });
});

test('keeps every possible kustomize input, and resolves internal links to copies', async () => {
  const archive = buildTarball(
    {
      'config/kustomization.yaml': 'k',
      'config/app.env': 'e',
      'config/base': { type: 'SymbolicLink', linkpath: '../base/' },
      'config/twin.yaml': { type: 'Link', linkpath: 'r/base/a.yaml' },
      'base/a.yaml': 'a',
      'vendor/x/a.yaml': 'x',
      'vendor/x/out': { type: 'SymbolicLink', linkpath: '../../../elsewhere' },
      'main.go': 'x',
    },
    'r/',
  );
  expect(await (await createFixture(archive, { kustomize: 'config' })).download()).toEqual({
    'config/kustomization.yaml': 'k',
    'config/app.env': 'e',
    'config/base/a.yaml': 'a',
    'config/twin.yaml': 'a',
    'base/a.yaml': 'a',
  });
});

const completeArchive = buildTarball({ 'a.yaml': 'a'.repeat(2000), 'b.yaml': 'b' });
const buildLinkArchive = (linkpath: string) =>
  buildTarball({ 'a.yaml': 'a', 'b.yaml': { type: 'SymbolicLink', linkpath } }, 'r/');
const copies = Array.from({ length: 130 }, (_, n) => [`${n}.yaml`, { type: 'Link', linkpath: 'big.yaml' }]);

test.each([
  ['a relative link to outside', buildLinkArchive('../x.yaml'), 'a link that points outside the release'],
  ['an absolute link', buildLinkArchive('/x.yaml'), 'a link that points outside the release'],
  ['a path traversal', buildTarball({ 'a/../../x.yaml': 'a' }), 'a path that points outside the release'],
  ['a truncated gzip', completeArchive.subarray(0, -20), 'not a complete tar archive'],
  ['a truncated tar', gunzipSync(completeArchive).subarray(0, 2560), 'not a complete tar archive'],
  ['a gzip of text', gzipSync('kind: A\n'.repeat(200)), 'not a complete tar archive'],
  [
    'links that multiply',
    buildTarball({ 'big.yaml': 'a'.repeat(2 ** 20), ...Object.fromEntries(copies) }),
    '128 MiB',
  ],
  ['a zip', 'PK\x03\x04', 'zip archive'],
  ['a login page', '\n<!doctype html>', 'not a manifest or an archive'],
  ['an empty response', '', 'not a manifest or an archive'],
])('refuses %s', async (_name, content, reason) => {
  await expect((await createFixture(content)).download()).rejects.toThrow(reason);
});

test.each([
  [{ source: { url: 'https://a.example/{version}' } }, 'spec.versions: is required'],
  [{ source: { url: 'https://a.example/latest' } }, 'must have {version}'],
  [{ source: { git: 'https://me:pw@a.example/r' } }, 'must contain no user or password'],
  [{ source: { git: 'git@a.example:r.git' } }, 'must be an address such as https://'],
  [{ source: { github: 'https://github.com/o/r' } }, 'must be owner/repository'],
  [{ source: { github: 'o/r', git: 'https://a.example/r' } }, 'needs exactly one of'],
  [{ source: { github: 'o/r', plainHttp: true } }, 'plainHttp: is only for chart'],
  [{ source: { github: 'o/r' }, versions: { kdm: 'data.json' } }, 'distribution: is required'],
  [{ source: { github: 'o/r' }, versions: { kdm: 'data.json', distribution: 'k3s' } }, 'the hub opens none'],
])('refuses the spec %j', (spec, reason) => expect(() => resolveSpec(spec)).toThrow(reason));
