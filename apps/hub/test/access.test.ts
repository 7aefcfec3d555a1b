import { subscribe } from 'node:diagnostics_channel';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import {
  buildCluster,
  buildAutoUpgrade,
  buildFreeze,
  OPERATIONS,
  PUBLIC_ROUTES,
  ROLES,
  buildRollout,
} from './routes.js';
import { buildResource, startApi, type Api } from './support.js';

let api: Api;
/** The routes registered in the router, whether or not the OpenAPI document lists them. */
const routes: string[] = [];

beforeAll(async () => {
  subscribe('fastify.initialization', ({ fastify }) =>
    fastify.addHook('onRoute', ({ method, url }) =>
      routes.push(...[method].flat().map((item) => `${item} ${url}`)),
    ),
  );
  api = await startApi();
  await api.addProduct(
    'p',
    { 'v1.0.0': 'a: b' },
    { variables: { password: 'hunter2' }, defaults: { pin: '4711' } },
  );
  for (const env of ['prod', 'staging']) await api.call('POST /clusters', buildCluster(`${env}-1`, env));
});
afterAll(() => api.stop());

const listNames = ({ body }) => body.items.map((item) => item.metadata?.name ?? item.name);
const listAuditEntries = async (query) => (await api.call(`GET /audit?${query}`)).body.items;

describe('every route', () => {
  it.each([undefined, 'Bearer wrong', 'Bearer ', 'Basic YTpi'])(
    'needs a token, unless it is public (Authorization: %s)',
    async (authorization) => {
      const publicRoutes = new Set();
      for (const route of routes) {
        const [method, path] = route.split(' ');
        const headers = authorization ? { authorization } : {};
        const response = await fetch(api.hub.url + path.replace(/:\w+|\*/g, 'x'), { method, headers });
        if (response.headers.get('www-authenticate') !== 'Bearer')
          publicRoutes.add(route.replace(/^HEAD/, 'GET'));
        else expect(response.status).toBe(401);
        await response.arrayBuffer();
      }
      expect(routes.length).toBeGreaterThan(50);
      expect([...publicRoutes].sort()).toEqual(PUBLIC_ROUTES.toSorted());
    },
  );

  it('of the API has a row in OPERATIONS, and an entry in the OpenAPI document', async () => {
    const ownRoutes = routes.filter((route) => /^(?!HEAD)\w+ \/api\/v1\//.test(route)).sort();
    expect([...new Set(OPERATIONS.map(([route]) => route.replace(' ', ' /api/v1')))].sort()).toEqual(
      ownRoutes,
    );
    const { paths } = await (await fetch(`${api.hub.url}/openapi.json`)).json();
    const documented = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} ${path.replace(/\{(\w+)\}/g, ':$1')}`),
    );
    expect(documented).toEqual(expect.arrayContaining(ownRoutes));
  });
});

describe('roles', () => {
  it.each(ROLES)(
    '%s may call only the routes that OPERATIONS allows, and each denial is audited',
    async (name) => {
      const ownRoutes = `as-${name}`;
      const call = await api.as(
        ownRoutes,
        name.replace('scoped-', ''),
        name === 'scoped-admin' ? { selector: 'env' } : {},
      );
      const [actual, expected] = [[], []];
      for (const [route, minimumRole, request] of OPERATIONS) {
        const [method, pattern] = route.split(' ');
        const { path = pattern.replace(/:\w+/g, 'x'), body, refusal } = request?.(ownRoutes) ?? {};
        const { status } = await call(`${method} ${path}`, body);
        // 404 and 409 describe the resource, and are returned only to authorized callers.
        const result =
          status === 403
            ? 'denied'
            : status < 300 || [404, 409, refusal].includes(status)
              ? 'allowed'
              : status;
        actual.push(`${method} ${path} ${result}`);
        expected.push(
          `${method} ${path} ${ROLES.indexOf(name) >= ROLES.indexOf(minimumRole) ? 'allowed' : 'denied'}`,
        );
      }
      expect(actual).toEqual(expected);
      expect(await listAuditEntries(`who=${ownRoutes}&outcome=denied`)).toHaveLength(
        actual.filter((line) => line.endsWith('denied')).length,
      );
    },
  );

  it('prevent a non-admin from lifting or shortening a freeze by replacing it', async () => {
    const call = await api.as('thaw', 'operator');
    await call('POST /windows', buildFreeze('incident'));
    for (const spec of [
      { freeze: true, clusterSelector: 'none' },
      { freeze: true, until: '2020-01-01' },
      {},
    ]) {
      expect((await call('PUT /windows/incident', buildResource('Window', 'incident', spec))).status).toBe(
        403,
      );
    }
    expect((await call('PUT /windows/incident', buildFreeze('incident'))).body).toEqual({
      result: 'unchanged',
    });
  });

  it("prevent an operator from changing another caller's AutoUpgrade", async () => {
    const call = await api.as('other', 'operator');
    await api.call('POST /auto-upgrades', buildAutoUpgrade('theirs'));
    expect((await call('PUT /auto-upgrades/theirs', buildAutoUpgrade('theirs'))).status).toBe(403);
    expect((await call('DELETE /auto-upgrades/theirs')).status).toBe(403);
  });

  it("show a Product's variables only to an admin", async () => {
    const call = await api.as('curious', 'operator');
    expect((await call('GET /products/p')).body.spec.variables).toEqual({ password: '(hidden)' });
    expect(JSON.stringify((await call('GET /products')).body)).not.toMatch(/hunter2|"4711"/);
    expect((await api.call('GET /products/p')).body.spec.variables).toEqual({ password: 'hunter2' });
  });
});

describe('a selector', () => {
  let staging;
  beforeAll(async () => {
    staging = await api.as('staging', 'admin', { selector: 'env=staging' });
  });

  it('filters reads', async () => {
    await api.call(
      'POST /windows',
      buildResource('Window', 'prod-only', { freeze: true, clusterSelector: 'env=prod' }),
    );
    await api.call('POST /rollouts', buildRollout('prod-only', { clusterSelector: 'env=prod' }));
    await api.call('POST /rollouts', buildRollout('everywhere'));
    expect((await staging('GET /clusters?limit=1')).body).toEqual({
      items: [expect.objectContaining({ metadata: { name: 'staging-1', labels: { env: 'staging' } } })],
    });
    expect(listNames(await staging('GET /clusters?labelSelector=env=prod'))).toEqual([]);
    expect(listNames(await staging('GET /windows'))).not.toContain('prod-only');
    expect(listNames(await staging('GET /rollouts'))).toContain('everywhere');
    expect(listNames(await staging('GET /rollouts'))).not.toContain('prod-only');
    for (const path of [
      'clusters/prod-1',
      'windows/prod-only',
      'rollouts/prod-only',
      'rollouts/prod-only/events',
    ]) {
      expect((await staging(`GET /${path}`)).status).toBe(404);
    }
  });

  it('prevents its caller from controlling a rollout with clusters outside it', async () => {
    await api.call('POST /rollouts', buildRollout('everywhere'));
    for (const route of [
      'POST /rollouts/everywhere/pause',
      'POST /rollouts/everywhere/abort',
      'DELETE /rollouts/everywhere',
    ]) {
      expect((await staging(route)).body).toMatchObject({
        status: 403,
        detail: expect.stringContaining('env=staging'),
      });
    }
    expect((await staging('POST /rollouts', buildRollout('everywhere'))).status).toBe(409);
  });

  it("prevents its caller from running another caller's plan", async () => {
    const { id } = (await api.call('POST /plans', { spec: buildRollout('x').spec })).body;
    expect((await staging(`POST /rollouts?plan=${id}`, buildRollout('borrowed'))).body.detail).toContain(
      'your selector',
    );
  });

  it('restricts the scope of a freeze', async () => {
    await staging('POST /windows', buildFreeze('mine'));
    expect((await api.call('GET /windows/mine')).body.spec.clusterSelector).toBe('env=staging');
  });
});

describe('a token', () => {
  it('expires after 90 days by default, and is listed without its secret', async () => {
    const { token } = await api.as('listed', 'viewer');
    const { items } = (await api.call('GET /tokens')).body;
    const { createdAt, expiresAt } = items.find(({ name }) => name === 'listed');
    expect(Date.parse(expiresAt) - Date.parse(createdAt)).toBe(90 * 86_400_000);
    expect(JSON.stringify(items)).not.toMatch(new RegExp(`${token}|hash`));
  });

  it('expires, and the audit log then names it', async () => {
    const call = await api.as('brief', 'viewer', { expiresIn: '0.2s' });
    await expect
      .poll(async () => (await call('GET /whoami')).body.detail)
      .toContain('The token brief expired');
    expect(await listAuditEntries('who=brief')).toMatchObject([
      { outcome: 'denied', target: 'GET /api/v1/whoami' },
    ]);
  });

  it('is revoked immediately, and its event stream ends', async () => {
    const call = await api.as('leaver', 'viewer');
    await api.call('POST /rollouts', buildRollout('watched'));
    const stream = await api.open('GET /rollouts/watched/events', undefined, {
      authorization: `Bearer ${call.token}`,
    });
    await api.call('DELETE /tokens/leaver');
    expect((await call('GET /whoami')).status).toBe(401);
    expect(await stream.text()).toContain('"phase":"Planning"');
  });

  it('may have at most 100 open event streams', async () => {
    const authorization = `Bearer ${(await api.as('watcher', 'viewer')).token}`;
    await api.call('POST /rollouts', buildRollout('watched'));
    const openStream = () => api.open('GET /rollouts/watched/events', undefined, { authorization });
    const streams = await Promise.all(Array.from({ length: 101 }, openStream));
    expect(streams.filter(({ status }) => status === 429)).toHaveLength(1);
    await Promise.all(streams.map(({ body }) => body.cancel()));
    await expect.poll(async () => (await openStream()).status).toBe(200);
  });

  it.each([
    [{ name: 'admin' }, 400, 'reserved'],
    [{ name: 'twice' }, 409, 'token revoke twice'],
    [{ selector: ' ' }, 400, 'must not be empty'],
    [{ expiresIn: '9999d' }, 400, '3650d'],
    [{ role: 'root' }, 400, 'viewer'],
  ])('is refused for %o', async (overrides, status, detail) => {
    await api.call('POST /tokens', { name: 'twice', role: 'viewer' });
    const { body } = await api.call('POST /tokens', { name: 'new', role: 'viewer', ...overrides });
    expect(body).toMatchObject({ status, detail: expect.stringContaining(detail) });
  });

  it("never receives the response stored for another caller's Idempotency-Key", async () => {
    const viewer = await api.as('copycat', 'viewer');
    const request = ['POST /rollouts', buildRollout('keyed'), { 'idempotency-key': 'k' }];
    expect((await api.call(...request)).status).toBe(202);
    expect((await viewer(...request)).status).toBe(403);
  });
});

describe('the audit log', () => {
  it('records each change once with who and via, and omits no-op requests', async () => {
    const call = await api.as('clerk', 'admin', { user: 'ada@example.com' });
    for (const route of ['PUT /clusters/new?dryRun=true', 'PUT /clusters/new', 'PUT /clusters/new']) {
      await call(route, buildCluster('new'));
    }
    await call('PUT /clusters/new', buildCluster('new', 'dev'));
    await call('DELETE /clusters/new');
    await call('DELETE /clusters/new');
    const by = {
      who: 'clerk',
      role: 'admin',
      via: 'token',
      from: '127.0.0.1',
      target: 'new',
      outcome: 'done',
    };
    expect(await listAuditEntries('who=ada@example.com&action=cluster')).toMatchObject([
      { ...by, action: 'cluster.delete' },
      { ...by, action: 'cluster.replace', detail: 'labels env=dev' },
      { ...by, action: 'cluster.create' },
    ]);
  });

  it('returns the same entries with and without pagination', async () => {
    const unpaged = await listAuditEntries('limit=5000');
    const paged = [];
    for (let next = ''; next !== undefined;) {
      const { body } = await api.call(`GET /audit?limit=7${next && `&continue=${next}`}`);
      paged.push(...body.items);
      next = body.continue;
    }
    expect(new Set(unpaged.map(({ outcome }) => outcome)).size).toBe(2);
    expect(paged).toEqual(unpaged);
    expect(await listAuditEntries(`since=${new Date(Date.now() + 60_000).toISOString()}`)).toEqual([]);
  });
});
