import { join } from 'node:path';
import { pino } from 'pino';
import { runHub, type HubOptions } from '#hub';
import { packRelease } from '#model';
import { createTemporaryDirectory } from '#sandbox';

export const silentLogger = pino({ level: 'silent' });

export const TOKEN = 'token-of-the-cluster';

export function buildResource(kind: string, name: string, spec: object, labels?: object) {
  return { apiVersion: 'fleetstep/v1', kind, metadata: { name, labels }, spec };
}

/** No worker connects to it in the tests that use the default server. */
export function buildKubeconfig(user: object = { token: TOKEN }, server = 'https://127.0.0.1:6443') {
  return JSON.stringify({
    contexts: [{ name: 'only', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server } }],
    users: [{ name: 'u', user }],
  });
}

export function buildRelease(text: string) {
  return packRelease(new Map([['install.yaml', Buffer.from(text)]]));
}

export type Api = Awaited<ReturnType<typeof startApi>>;

/** Starts an in-process hub, by default without a worker, and returns an admin client for it. */
export async function startApi(options: Partial<HubOptions> = {}) {
  const directory = createTemporaryDirectory('api');
  const data = options.data ?? join(directory.path, 'data');
  const hub = await runHub({ port: 0, worker: false, log: silentLogger, ...options, data });

  function open(route: string, body?: unknown, headers: Record<string, string> = {}) {
    const [method, path] = route.split(' ');
    const type = Buffer.isBuffer(body) ? 'application/gzip' : body instanceof Blob && body.type;
    return fetch(`${hub.url}/api/v1${path}`, {
      method,
      body: type || typeof body === 'string' ? body : JSON.stringify(body),
      headers: {
        authorization: `Bearer ${hub.token}`,
        ...(body !== undefined && { 'content-type': type || 'application/json' }),
        ...headers,
      },
    });
  }

  async function call(...request: Parameters<typeof open>) {
    const response = await open(...request);
    const text = await response.text();
    const isJson = response.headers.get('content-type')?.includes('json');
    return { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
  }

  /** Uploads a release for each version, and applies the Product. */
  async function addProduct(name: string, contents: Record<string, string>, spec: object = {}) {
    const releases: Record<string, string> = {};
    for (const [version, text] of Object.entries(contents)) {
      const { digest, bundle } = buildRelease(text);
      await call(`PUT /releases/${digest}`, await bundle());
      releases[version] = digest;
    }
    return call(
      `PUT /products/${name}`,
      buildResource('Product', name, { source: { directory: '.', releases }, ...spec }),
    );
  }

  /** Creates a token, and returns a request function that uses it. */
  async function as(name: string, role: string, overrides: object = {}) {
    const { token } = (await call('POST /tokens', { name, role, ...overrides })).body;
    const callWithToken = (route: string, body?: unknown, headers: Record<string, string> = {}) =>
      call(route, body, { authorization: `Bearer ${token}`, ...headers });
    return Object.assign(callWithToken, { token });
  }

  return { hub, data, open, call, as, addProduct, stop: () => hub.stop().then(directory.remove) };
}
