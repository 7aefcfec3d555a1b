import { describe, expect, test } from 'vitest';
import { createReader, stopAfterTest } from './source-harness.js';
import { respondWith, sendTruncated, startServer, computeSha256, buildTarball } from './support.js';

const VERSIONS = ['1.9.0', '1.10.0', '1.11.0+build.1'];
const buildChartFiles = (version: string) => ({
  'Chart.yaml': `version: ${version}`,
  'templates/_helpers.tpl': 'x',
});
const buildArchive = (version: string) => buildTarball(buildChartFiles(version), 'mesh/');
const BASIC = 'Basic bWU6cHc=';
const credentials = { username: 'me', password: 'pw' };

async function startStorage() {
  return stopAfterTest(
    await startServer((_request, response, { pathname }) => response.end(buildArchive(pathname.slice(1)))),
  );
}

describe('a Helm repository', () => {
  async function createFixture(name = 'mesh') {
    const storageServer = await startStorage();
    const entries = VERSIONS.map((version, index) => {
      const url = index === 0 ? `${storageServer.url}/${version}` : `packages/${version}`;
      return `  - version: ${version}\n    digest: ${computeSha256(buildArchive(version))}\n    urls: [${url}]\n`;
    });
    const server = stopAfterTest(
      await startServer(({ headers }, response, { pathname }) => {
        if (headers.authorization !== BASIC) return response.writeHead(401).end();
        if (pathname === '/stable/index.yaml')
          return response.end(`apiVersion: v1\nentries:\n  mesh:\n${entries.join('')}`);
        if (!pathname.startsWith('/stable/packages/')) return response.writeHead(404).end();
        return response
          .writeHead(302, { location: `${storageServer.url}/${pathname.split('/').at(-1)}` })
          .end();
      }),
    );
    return {
      server,
      elsewhere: storageServer,
      ...createReader({ source: { chart: `${server.url}/stable/${name}`, ...credentials } }),
    };
  }

  test('unpacks charts from relative and absolute URLs, and sends the password only to the repository', async () => {
    const { list, download, server, elsewhere: storageServer } = await createFixture();
    server.injectFault(/index/, respondWith(429, { 'retry-after': '0' }), 1);
    expect(Object.keys((await list()).releases)).toEqual(VERSIONS);
    for (const version of VERSIONS) expect(await download(version)).toEqual(buildChartFiles(version));
    expect(storageServer.requests.map(({ headers }) => headers.authorization)).toEqual(
      VERSIONS.map(() => undefined),
    );
  });

  test('rejects a replaced, corrupt or missing chart, and retries a truncated download', async () => {
    const { download, elsewhere: storageServer } = await createFixture();
    await expect(download('1.9.0', computeSha256('earlier'))).rejects.toThrow('replaced or withdrawn');
    storageServer.injectFault(/1\.9/, (_request, response) => response.end(buildArchive('other')));
    await expect(download('1.9.0')).rejects.toThrow('does not have the digest');
    storageServer.injectFault(/1\.10/, sendTruncated, 1);
    expect(await download('1.10.0')).toEqual(buildChartFiles('1.10.0'));
    storageServer.injectFault(/1\.10/, respondWith(404));
    await expect(download('1.10.0')).rejects.toThrow('returned HTTP 404');
  });

  test("forwards the repository's query, and ignores Content-Encoding on an archive, as Helm does", async () => {
    const entry = `{version: 1.9.0, digest: ${computeSha256(buildArchive('1.9.0'))}, urls: [mesh.tgz]}`;
    const server = stopAfterTest(
      await startServer((_request, response, { pathname, search }) => {
        if (search !== '?signature=s') return response.writeHead(403).end();
        if (pathname === '/index.yaml') return response.end(`entries: {mesh: [${entry}]}`);
        return response.writeHead(200, { 'content-encoding': 'gzip' }).end(buildArchive('1.9.0'));
      }),
    );
    const { download } = createReader({ source: { chart: `${server.url}/mesh?signature=s` } });
    expect(await download('1.9.0')).toEqual(buildChartFiles('1.9.0'));
  });

  test('suggests the nearest chart name', async () => {
    await expect((await createFixture('mseh')).list()).rejects.toThrow(
      'has no chart "mseh"; did you mean "mesh"?',
    );
  });
});

describe('an OCI registry', () => {
  async function createFixture({ name = 'charts/mesh', given: auth = credentials, scheme = 'Bearer' } = {}) {
    const blobs = await startStorage();
    const issuer = stopAfterTest(
      await startServer(({ headers }, response, { searchParams }) => {
        if (headers.authorization !== BASIC) return response.writeHead(401).end();
        return response.end(
          JSON.stringify({ token: `${searchParams.get('service')}:${searchParams.get('scope')}` }),
        );
      }),
    );
    const tags = VERSIONS.map((version) => version.replace('+', '_'));
    const computeDigest = (version: string) => `sha256:${computeSha256(buildArchive(version))}`;
    const server = stopAfterTest(
      await startServer(({ headers }, response, { pathname, searchParams }) => {
        const [, repository, kind, reference = ''] = /^\/v2\/(.*)\/(\w+)\/(.*)$/.exec(pathname) ?? [];
        const scope = `repository:${repository}:pull`;
        if (headers.authorization !== (scheme === 'Basic' ? BASIC : `Bearer registry:${scope}`)) {
          const challenge = `${scheme} realm="${issuer.url}/token",service="registry",scope="${scope}"`;
          return response.writeHead(401, { 'www-authenticate': challenge }).end();
        }
        if (repository !== 'charts/mesh') return response.writeHead(404).end();
        if (kind === 'tags') {
          const page = tags.slice(tags.indexOf(searchParams.get('last') ?? '') + 1).slice(0, 2);
          if (page.at(-1) !== tags.at(-1))
            response.setHeader('link', `<${pathname}?n=2&last=${page.at(-1)}>; rel="next"`);
          return response.end(JSON.stringify({ name: repository, tags: page }));
        }
        if (kind === 'blobs') {
          const version = VERSIONS.find((item) => computeDigest(item) === reference);
          return response.writeHead(307, { location: `${blobs.url}/${version}` }).end();
        }
        const version = VERSIONS[tags.indexOf(reference)];
        if (!version || !headers.accept?.includes('oci.image.manifest')) return response.writeHead(404).end();
        const layers = [
          { mediaType: 'application/vnd.cncf.helm.chart.provenance.v1.prov', digest: 'sha256:0' },
          {
            mediaType: 'application/vnd.cncf.helm.chart.content.v1.tar+gzip',
            digest: computeDigest(version),
          },
        ];
        return response.end(JSON.stringify({ schemaVersion: 2, layers }));
      }),
    );
    const chart = `${server.url.replace('http', 'oci')}/${name}`;
    return { server, blobs, ...createReader({ source: { chart, plainHttp: true, ...auth } }) };
  }

  test.each(['Bearer', 'Basic'])(
    'authenticates by a %s challenge, paginates tags, and pulls charts',
    async (scheme) => {
      const { list, download, server, blobs } = await createFixture({ scheme });
      server.injectFault(/last=/, respondWith(429, { 'retry-after': '0' }), 1);
      expect(Object.keys((await list()).releases)).toEqual(VERSIONS);
      blobs.injectFault(/./, sendTruncated, 1);
      expect(await download('1.11.0+build.1')).toEqual(buildChartFiles('1.11.0+build.1'));
      expect(blobs.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
    },
  );

  test('reports a wrong password, a wrong name, a missing tag and a corrupt blob', async () => {
    await expect((await createFixture({ given: { username: 'me', password: 'no' } })).list()).rejects.toThrow(
      'returned HTTP 401',
    );
    await expect((await createFixture({ name: 'other' })).list()).rejects.toThrow('returned HTTP 404');
    const { download, blobs } = await createFixture();
    await expect(download('2.0.0')).rejects.toThrow('manifests/2.0.0 returned HTTP 404');
    blobs.injectFault(/./, (_request, response) => response.end(buildArchive('other')));
    await expect(download('1.9.0')).rejects.toThrow('does not have the digest');
  });
});
