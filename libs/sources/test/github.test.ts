import { expect, test } from 'vitest';
import { createReader, stopAfterTest } from './source-harness.js';
import { respondWith, sendTruncated, mockGitHub, type MockTag } from './support.js';

const buildTree = (text: string) => ({
  'deploy/app.yaml': text,
  'deploy/notes.md': 'x',
  'docs/site.yaml': 'x',
  'main.go': 'x',
});
const buildTags = (): Record<string, MockTag> => ({
  'v1.0.0': { tree: buildTree('one'), assets: { 'install.yaml': 'one', 'cli.exe': 'x' } },
  'v1.1.0': { tree: buildTree('two'), assets: { 'install.yaml': 'two', 'sbom.json': '{}' } },
  'v1.2.0': { tree: buildTree('early'), prerelease: true },
  'v1.3.0': { tree: buildTree('draft'), draft: true },
  'v1.4.0': { tree: buildTree('tagged'), bare: true },
});

async function createFixture(selection: object, options?: { token: string }, tags = buildTags()) {
  const mock = stopAfterTest(await mockGitHub(tags, options));
  return {
    mock,
    tags,
    ...createReader({ source: { github: 'o/r', api: mock.url, ...options }, ...selection }),
  };
}

test('lists the published releases of every page, and excludes other tags', async () => {
  const { list, mock } = await createFixture({ files: ['deploy/*.yaml'] });
  const listing = await list();
  expect(Object.keys(listing.releases)).toEqual(['v1.2.0', 'v1.1.0', 'v1.0.0']);
  expect(listing.prereleases).toEqual(['v1.2.0']);
  expect(Object.keys(listing.setAside!)).toEqual(['v1.4.0', 'v1.3.0']);

  const requestCount = mock.api.requests.length;
  expect(await list()).toEqual(listing);
  expect(mock.api.requests.slice(requestCount).map(({ status }) => status())).toEqual(
    Array(requestCount).fill(304),
  );
});

test('lists every tag of a repository without releases, and strips tagPrefix', async () => {
  const mock = stopAfterTest(
    await mockGitHub({ 'chart-1.0.0': { bare: true, tree: buildTree('a') }, 'v2.0.0': { bare: true } }),
  );
  const { list, download } = createReader({ source: { github: 'o/r', api: mock.url, tagPrefix: 'chart-' } });
  expect(Object.keys((await list()).releases)).toEqual(['1.0.0']);
  expect(await download('1.0.0')).toEqual({ 'deploy/app.yaml': 'a', 'docs/site.yaml': 'x' });
});

test('keeps only the selected files of a tree, and downloads the listed commit', async () => {
  const { list, download, tags } = await createFixture({ files: ['deploy/{{flavour}}.yaml'] });
  const { releases } = await list();
  tags['v1.1.0'] = { tree: buildTree('moved') };
  expect(await download('v1.1.0', releases['v1.1.0'])).toEqual({ 'deploy/app.yaml': 'two' });
  expect(await download('v1.1.0')).toEqual({ 'deploy/app.yaml': 'moved' });
});

test('fetches literal paths individually, and the tarball only if one is missing', async () => {
  const { download, mock } = await createFixture({ files: ['deploy/app.yaml'] });
  expect(await download('v1.0.0')).toEqual({ 'deploy/app.yaml': 'one' });
  expect(mock.storage.requests).toEqual([]);
  const other = await createFixture({ files: ['deploy/app.yaml', 'deploy/new.yaml'] });
  expect(await other.download('v1.0.0')).toEqual({ 'deploy/app.yaml': 'one' });
});

test.each([[{ files: ['install.yaml'] }], [{}]])(
  'downloads the assets that %j selects',
  async (selection) => {
    const { list, download, mock, tags } = await createFixture(selection);
    const { releases, setAside } = await list();
    expect(Object.keys(releases)).toEqual(['v1.1.0', 'v1.0.0']);
    expect(setAside!['v1.2.0']).toContain('no asset');
    expect(await download('v1.1.0')).toEqual({ 'install.yaml': 'two' });
    expect(mock.storage.requests).toHaveLength(1);

    tags['v1.0.0'] = { assets: { 'install.yaml': 'replaced' } };
    await expect(download('v1.0.0', releases['v1.0.0'])).rejects.toThrow('replaced or withdrawn');
    mock.storage.injectFault(/asset/, (_request, response) => response.end('damaged'));
    await expect(download('v1.1.0')).rejects.toThrow('does not have the digest');
  },
);

test.each([['install.yaml'], ['deploy/*.yaml']])('sends a token only to the API, for %s', async (glob) => {
  const { download, mock } = await createFixture({ files: [glob] }, { token: 'ghp_secret' });
  expect(Object.values(await download('v1.0.0'))).toEqual(['one']);
  expect(mock.storage.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  await expect(createReader({ source: { github: 'o/r', api: mock.url } }).list()).rejects.toThrow(
    /returned HTTP 404.*needs credentials/,
  );
});

test('retries after a short rate limit, and sends no request during a long one', async () => {
  const { list, mock } = await createFixture({});
  mock.api.injectFault(/releases/, respondWith(429, { 'retry-after': '0' }), 2);
  expect(Object.keys((await list()).releases)).toHaveLength(2);

  const reset = Math.floor(Date.now() / 1000) + 1800;
  mock.api.injectFault(
    /releases/,
    respondWith(403, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': reset }),
  );
  const requestCount = mock.api.requests.length;
  await expect(list()).rejects.toThrow(/limits the rate of requests until .* give the source a token/);
  await expect(list()).rejects.toThrow('limits the rate');
  expect(mock.api.requests).toHaveLength(requestCount + 1);
});

test('retries a truncated download, and never accepts partial content', async () => {
  const { download, mock } = await createFixture({ files: ['deploy/*.yaml'] });
  mock.storage.injectFault(/tree/, sendTruncated, 1);
  expect(await download('v1.0.0')).toEqual({ 'deploy/app.yaml': 'one' });
  mock.storage.injectFault(/tree/, sendTruncated);
  const message = await download('v1.0.0').catch(String);
  expect(message).toContain('truncated');
  expect(message).not.toContain('s3cr3t');
});

test('stays under the anonymous rate limit: one request while the newest releases are unchanged', async () => {
  const tags = Object.fromEntries(
    Array.from({ length: 14 }, (_, minor) => [`v1.${minor}.0`, { tree: buildTree('a') }]),
  );
  const mock = stopAfterTest(await mockGitHub(tags, { rateLimit: 60 }));
  const { list } = createReader({ source: { github: 'o/r', api: mock.url }, files: ['deploy/app.yaml'] });
  const { fingerprint, cooldownMs } = await list();
  expect((mock.api.requests.length * 3_600_000) / cooldownMs).toBeLessThanOrEqual(15);

  const requestCount = mock.api.requests.length;
  expect(await list(fingerprint)).toMatchObject({ isUnchanged: true, cooldownMs: 20 * 60_000 });
  expect(mock.api.requests).toHaveLength(requestCount + 1);

  tags['v1.14.0'] = { tree: buildTree('b') };
  expect(Object.keys((await list(fingerprint)).releases)).toHaveLength(15);
});
