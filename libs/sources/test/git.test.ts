import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { createTemporaryDirectory } from '#sandbox';
import { createReader, stopAfterTest } from './source-harness.js';
import { respondWith, sendTruncated, startServer } from './support.js';

const AUTHORIZATION = `Basic ${Buffer.from('git:s3cr3t').toString('base64')}`;

/** A repository behind the real `git http-backend`. */
async function createFixture() {
  const directory = createTemporaryDirectory('git');
  onTestFinished(() => directory.remove());
  const cwd = join(directory.path, 'mesh');
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1', GIT_PROJECT_ROOT: directory.path };
  const runGit = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], {
      cwd,
      env,
    }).toString();
  const publishTag = (text: string, ...tag: string[]) => {
    writeFileSync(join(cwd, 'deploy/app.yaml'), text);
    runGit('add', '.');
    runGit('commit', '-qm', text);
    runGit('tag', '-f', ...tag);
    return runGit('rev-parse', 'HEAD').trim();
  };
  mkdirSync(join(cwd, 'deploy'), { recursive: true });
  writeFileSync(join(cwd, '.gitattributes'), 'deploy export-ignore\n');
  runGit('init', '-q');
  const commits = {
    'v1.0.0': publishTag('one', 'v1.0.0'),
    'v1.1.0': publishTag('two', '-am', 'note', 'v1.1.0'),
  };

  const server = stopAfterTest(
    await startServer(async (request, response, url) => {
      if (request.headers.authorization !== AUTHORIZATION) return response.writeHead(401).end();
      const cgi = {
        GIT_HTTP_EXPORT_ALL: '1',
        PATH_INFO: url.pathname,
        QUERY_STRING: url.search.slice(1),
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers['content-type'],
        GIT_PROTOCOL: String(request.headers['git-protocol'] ?? ''),
      };
      const backend = spawn('git', ['http-backend'], { env: { ...env, ...cgi } });
      request.pipe(backend.stdin.on('error', () => {}));
      const output = await buffer(backend.stdout);
      const head = output.toString('latin1', 0, output.indexOf('\r\n\r\n'));
      const headers = Object.fromEntries(head.split('\r\n').map((line) => line.split(': ')));
      return response
        .writeHead(parseInt(headers.Status ?? 200), headers)
        .end(output.subarray(head.length + 4));
    }),
  );
  const createReaderAt = (path: string, token?: string) =>
    createReader({ source: { git: server.url + path, token }, files: ['deploy'] });
  return { server, commits, publish: publishTag, at: createReaderAt, ...createReaderAt('/mesh', 's3cr3t') };
}

test('lists tags by their commits, and downloads the listed commit after its tag has moved', async () => {
  const { list, download, commits, publish: publishTag } = await createFixture();
  expect((await list()).releases).toEqual(commits);
  publishTag('moved', 'v1.1.0');
  expect(await download('v1.1.0', commits['v1.1.0'])).toEqual({ 'deploy/app.yaml': 'two' });
  expect(await download('v1.1.0')).toEqual({ 'deploy/app.yaml': 'moved' });
  await expect(download('v1.1.0', 'a'.repeat(40))).rejects.toThrow('replaced or withdrawn');
});

test('follows a repository redirect, and retries after a 429', async () => {
  const { server, at: createReaderAt } = await createFixture();
  server.injectFault(/^\/old/, respondWith(429, { 'retry-after': '0' }), 1);
  server.injectFault(/^\/old/, respondWith(301, { location: '/mesh/info/refs?service=git-upload-pack' }));
  expect(await createReaderAt('/old', 's3cr3t').download('v1.0.0')).toEqual({ 'deploy/app.yaml': 'one' });
});

test('reports a missing repository, a missing token, an HTML page and an interrupted fetch', async () => {
  const { server, at: createReaderAt, download } = await createFixture();
  await expect(createReaderAt('/none', 's3cr3t').list()).rejects.toThrow('returned HTTP 404');
  await expect(createReaderAt('/mesh').list()).rejects.toThrow('returned HTTP 401');
  server.injectFault(/^\/page/, (_request, response) => response.end('<html>'));
  await expect(createReaderAt('/page').list()).rejects.toThrow('is not a git repository');
  server.injectFault(/mesh\/git-upload-pack/, sendTruncated);
  await expect(download('v1.0.0')).rejects.toThrow('git could not fetch it');
});
