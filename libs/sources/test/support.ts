import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { Header, type HeaderData } from 'tar';

type Handler = (request: IncomingMessage, response: ServerResponse, url: URL) => unknown;
type Files = Record<string, string>;

export const computeSha256 = (content: string | Buffer) => createHash('sha256').update(content).digest('hex');

/** Starts a loopback server that records its requests, and supports fault injection. */
export async function startServer(handler: Handler) {
  const requests: { path: string; headers: IncomingMessage['headers']; status: () => number }[] = [];
  const faults: { pattern: RegExp; times: number; answer: Handler }[] = [];
  const server = createServer((request, response) => {
    const path = request.url ?? '';
    requests.push({ path, headers: request.headers, status: () => response.statusCode });
    const fault = faults.find(({ pattern, times }) => times > 0 && pattern.test(path));
    if (fault) fault.times--;
    (fault?.answer ?? handler)(request, response, new URL(path, url));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    requests,
    paths: (pattern: RegExp) => requests.map(({ path }) => path).filter((path) => pattern.test(path)),
    injectFault: (pattern: RegExp, respondWith: Handler, times = Infinity) =>
      void faults.push({ pattern, answer: respondWith, times }),
    clearFaults: () => void faults.splice(0),
    stop() {
      server.close().closeAllConnections();
    },
  };
}

export const respondWith =
  (status: number, headers = {}): Handler =>
  (_request, response) =>
    response.writeHead(status, headers).end();

export const sendTruncated: Handler = (_request, response) =>
  response.writeHead(200, { 'content-length': 5000 }).write('kind: Con', () => response.destroy());

/** A gzipped tar archive. An entry is a file's text, or the fields of its header. */
export function buildTarball(entries: Record<string, string | HeaderData>, directory = ''): Buffer {
  const blocks = Object.entries(entries).flatMap(([path, entry]) => {
    const content = Buffer.from(typeof entry === 'string' ? entry : '');
    const fields = typeof entry === 'string' ? {} : entry;
    const block = Buffer.alloc(512);
    new Header({ path: directory + path, type: 'File', mode: 0o644, size: content.length, ...fields }).encode(
      block,
    );
    return [block, content, Buffer.alloc(-content.length & 511)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

export interface MockTag {
  tree?: Files;
  assets?: Files;
  draft?: boolean;
  prerelease?: boolean;
  /** A tag with no release. */
  bare?: boolean;
}

/** GitHub's REST API for the repository o/r, with its downloads on a second origin. `tags` may be changed. */
export async function mockGitHub(
  tags: Record<string, MockTag>,
  { token = '', pageSize = 2, rateLimit = 5000 } = {},
) {
  const trees = new Map<string, Files>();
  const assets = new Map<string, string>();
  const storage = await startServer((_request, response, { pathname }) => {
    const [, kind, id = ''] = pathname.split('/');
    response.end(
      kind === 'tree' ? buildTarball(trees.get(id) ?? {}, `o-r-${id.slice(0, 7)}/`) : assets.get(id),
    );
  });

  const createCommit = ({ tree = {} }: MockTag) => {
    const sha = computeSha256(JSON.stringify(tree)).slice(0, 40);
    trees.set(sha, tree);
    return sha;
  };
  const buildRelease = (tag: string, origin: string) => ({
    tag_name: tag,
    draft: tags[tag]?.draft ?? false,
    prerelease: tags[tag]?.prerelease ?? false,
    assets: Object.entries(tags[tag]?.assets ?? {}).map(([name, content]) => {
      const id = parseInt(computeSha256(name + content).slice(0, 8), 16);
      assets.set(String(id), content);
      const url = `${origin}/api/v3/repos/o/r/releases/assets/${id}`;
      const browser_download_url = `${origin}/o/r/releases/download/${id}`;
      const digest = `sha256:${computeSha256(content)}`;
      return { id, name, state: 'uploaded', size: content.length, digest, url, browser_download_url };
    }),
  });

  const api = await startServer(({ headers }, response, url) => {
    response.setHeader('x-ratelimit-limit', rateLimit);
    const path = url.pathname.replace(/^(?:\/api\/v3\/repos)?\/o\/r\//, '');
    const last = decodeURIComponent(path.split('/').at(-1) ?? '');
    const sendJson = (value: unknown, extra = {}) => {
      const etag = `"${computeSha256(JSON.stringify(value))}"`;
      if (headers['if-none-match'] === etag) return response.writeHead(304).end();
      return response.writeHead(200, { etag, ...extra }).end(JSON.stringify(value));
    };
    const sendPage = (items: unknown[]) => {
      const page = Number(url.searchParams.get('page') ?? 1);
      const next = `<${url.origin}${url.pathname}?page=${page + 1}>; rel="next"`;
      const link = `<${url.origin}${url.pathname}?page=1>; rel="first", ${next}`;
      sendJson(
        items.slice((page - 1) * pageSize, page * pageSize),
        items.length > page * pageSize ? { link } : {},
      );
    };
    const sendRedirect = (to: string) =>
      response.writeHead(302, { location: `${storage.url}/${to}?sig=s3cr3t` }).end();
    const names = Object.keys(tags).reverse();
    const file = trees.get(url.searchParams.get('ref') ?? '')?.[path.replace('contents/', '')];

    // A private repository returns 404 without a valid token.
    if (token && headers.authorization !== `Bearer ${token}`) return response.writeHead(404).end();
    if (path === 'releases')
      return sendPage(names.filter((tag) => !tags[tag]?.bare).map((tag) => buildRelease(tag, url.origin)));
    if (path === 'tags')
      return sendPage(names.map((name) => ({ name, commit: { sha: createCommit(tags[name] ?? {}) } })));
    if (path.startsWith('releases/tags/') && tags[last]) return sendJson(buildRelease(last, url.origin));
    if (path.startsWith('releases/download/')) return sendRedirect(`asset/${last}`);
    if (path.startsWith('releases/assets/')) {
      return headers.accept === 'application/octet-stream'
        ? sendRedirect(`asset/${last}`)
        : sendJson({ id: last });
    }
    if (path.startsWith('tarball/') && trees.has(last)) return sendRedirect(`tree/${last}`);
    if (file !== undefined)
      return headers.accept?.includes('.raw') ? response.end(file) : sendJson({ type: 'file' });
    return response.writeHead(404).end();
  });
  return {
    /** For a source's `api`. */
    url: `${api.url}/api/v3`,
    api,
    storage,
    stop: () => [api, storage].forEach((server) => server.stop()),
  };
}
