import { once } from 'node:events';
import { request } from 'node:http';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { buildKubeconfig, buildResource, startApi, TOKEN, type Api } from './support.js';

let api: Api;
let document;
let logLines = '';

beforeAll(async () => {
  api = await startApi({ log: pino({ level: 'debug' }, { write: (line) => (logLines += line) }) });
  document = await (await fetch(`${api.hub.url}/openapi.json`)).json();
});
afterAll(() => api.stop());

const listRoutes = () =>
  Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ method: method.toUpperCase(), path, operation })),
  );

/** Sends Content-Length but no body, so any response proves that the hub did not wait for the body. */
async function sendHeadersOnly(path: string, headers: Record<string, string | number>) {
  const sent = request(`${api.hub.url}${path}`, { method: 'PUT', headers }).on('error', () => {});
  sent.flushHeaders();
  const [response] = await once(sent, 'response');
  sent.destroy();
  return response.statusCode;
}

describe('the token', () => {
  it('is required on unknown routes, and the response says where to find it', async () => {
    const response = await fetch(`${api.hub.url}/api/v1/later?path=/healthz`);
    expect(response.headers.get('www-authenticate')).toBe('Bearer');
    expect(await response.json()).toMatchObject({
      status: 401,
      detail: expect.stringContaining('admin.token'),
    });
  });

  it('is checked before a body is read', async () => {
    const headers = { 'content-type': 'application/gzip', 'content-length': 100_000_000 };
    expect(await sendHeadersOnly('/api/v1/releases/x', headers)).toBe(401);
  });
});

describe('errors', () => {
  it('name the field, in RFC 9457 format', async () => {
    const { status, headers, body } = await api.call(
      'PUT /windows/a',
      buildResource('Window', 'a', { freze: true }),
    );
    expect(status).toBe(400);
    expect(headers.get('content-type')).toMatch(/^application\/problem\+json/);
    expect(body).toEqual({
      type: 'about:blank',
      title: 'Bad Request',
      status: 400,
      detail: 'spec.freze: unknown field; did you mean "freeze"?',
      errors: [{ path: ['spec', 'freze'], message: 'unknown field; did you mean "freeze"?' }],
    });
  });

  it.each([
    ['GET /nothing', undefined, {}, 404, '/openapi.json lists them'],
    ['GET /clusters/eu', undefined, {}, 404, 'No Cluster is named "eu"'],
    ['GET /clusters/%zz', undefined, {}, 400, 'not a valid url'],
    ['GET /clusters?limit=0', undefined, {}, 400, 'limit: must be at least 1'],
    ['GET /clusters?selector=a', undefined, {}, 400, 'did you mean "labelSelector"?'],
    ['GET /clusters?labelSelector=a:b', undefined, {}, 400, 'Write terms such as'],
    [
      'PUT /windows/a?dryrun=true',
      buildResource('Window', 'a', { freeze: true }),
      {},
      400,
      'did you mean "dryRun"?',
    ],
    ['PUT /windows/a', buildResource('Window', 'b', { freeze: true }), {}, 400, 'Make them the same'],
    ['PUT /windows/a', undefined, {}, 400, 'has no body'],
    ['PUT /windows/a', 'kind: Window', {}, 400, 'not valid JSON'],
    ['PUT /windows/a', '['.repeat(100_000) + ']'.repeat(100_000), {}, 400, 'must be a mapping'],
    ['PUT /windows/a', '{}', { 'content-type': 'text/plain' }, 415, 'Content-Type: application/json'],
    ['PUT /windows/a', Buffer.from('{}'), {}, 415, 'Content-Type: application/json'],
    ['PUT /releases/a', {}, {}, 400, 'as application/gzip'],
    [
      'POST /rollouts',
      buildResource('Rollout', 'a', { product: 'p', to: 1.1 }),
      {},
      400,
      'spec.to: must be text',
    ],
    ['POST /rollouts/a/stop', undefined, {}, 400, 'action: must be pause or resume'],
    ['GET /rollouts/a/events', undefined, {}, 404, 'no Rollout'],
  ])('%#: %s', async (route, body, headers, status, detail) => {
    expect((await api.call(route, body, headers)).body).toMatchObject({
      status,
      detail: expect.stringContaining(detail),
    });
  });

  it.each([
    ['/windows/a', 'application/json', 2 ** 22 + 1],
    ['/releases/a', 'application/gzip', 2 ** 28],
  ])('refuse too large a body for %s without reading it', async (path, type, length) => {
    const headers = {
      authorization: `Bearer ${api.hub.token}`,
      'content-type': type,
      'content-length': length,
    };
    expect(await sendHeadersOnly(`/api/v1${path}`, headers)).toBe(413);
  });
});

describe('Idempotency-Key', () => {
  const buildFreeze = (name: string) => buildResource('Window', name, { freeze: true });
  const post = (body: object, key: string) => api.call('POST /windows', body, { 'idempotency-key': key });

  it('replays the first response without repeating the operation', async () => {
    const created = { status: 201, body: { result: 'created' } };
    expect(await post(buildFreeze('once'), 'k1')).toMatchObject(created);
    await api.call('DELETE /windows/once');
    expect(await post(buildFreeze('once'), 'k1')).toMatchObject(created);
    expect((await api.call('GET /windows/once')).status).toBe(404);
    expect((await post(buildFreeze('other'), 'k1')).body.detail).toContain('used for a different request');
  });

  it('executes only one of several concurrent requests', async () => {
    const responses = await Promise.all(Array.from({ length: 8 }, () => post(buildFreeze('race'), 'k2')));
    const outcomes = new Set(responses.map(({ status, body }) => body.result ?? status));
    outcomes.delete(409);
    expect([...outcomes]).toEqual(['created']);
  });

  it('does not store a failed response', async () => {
    expect((await post(buildResource('Window', 'retried', {}), 'k3')).status).toBe(400);
    expect((await post(buildFreeze('retried'), 'k3')).status).toBe(201);
  });
});

it('describes each route with its schemas, under a unique operationId', () => {
  const ids = listRoutes().map(({ operation }) => operation.operationId);
  expect(new Set(ids).size).toBe(ids.length);
  const { post } = document.paths['/api/v1/rollouts'];
  const buildSchemaRef = ({ $ref }) => document.components.schemas[$ref.replace('#/components/schemas/', '')];
  const { spec } = buildSchemaRef(post.requestBody.content['application/json'].schema).properties;
  expect(buildSchemaRef(spec).required).toEqual(['product']);
  expect(buildSchemaRef(post.responses[202].content['application/json'].schema).required).toContain('status');
  for (const [, $ref] of JSON.stringify(document).matchAll(/"\$ref":"(.*?)"/g))
    expect(buildSchemaRef({ $ref })).toBeDefined();
  expect(post.parameters.map(({ name }) => name)).toEqual(['plan', 'Idempotency-Key']);
});

it('logs requests, but no token, credential or variable', async () => {
  const cluster = buildResource('Cluster', 'eu', {
    kubeconfig: buildKubeconfig(),
    variables: { password: 'hunter2' },
  });
  await api.call('PUT /clusters/eu', cluster);
  const broken = await api.call('PUT /clusters/eu', `{"token": ${TOKEN}}`);
  await api.call(`GET /clusters?token=${api.hub.token}`);
  await expect.poll(() => logLines).toContain('"path":"/api/v1/clusters/eu","status":400');
  for (const secret of [api.hub.token, TOKEN.slice(0, 8), 'hunter2']) {
    expect(logLines + broken.body.detail).not.toContain(secret);
  }
});
