import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { findFreePort, listen, createCertificate } from '#sandbox';
import { runSingleCheck, SECRET } from './support.js';

let requests;
let respond;
beforeEach(() => void (requests = []));

function handleRequest(request, response) {
  requests.push(request);
  respond(response, request);
}
const certificate = await createCertificate(['localhost']);
const servers = [
  createServer(handleRequest),
  createServer(handleRequest),
  createTlsServer(certificate, handleRequest),
];
const [port, otherPort, tlsPort] = await Promise.all(servers.map((server) => listen(server)));
const url = `http://127.0.0.1:${port}`;
afterAll(() => servers.forEach((server) => server.close().closeAllConnections()));

describe('an HTTP probe', () => {
  const headers = { Authorization: 'Bearer {{token}}' };

  test('substitutes cluster values, and checks status and body', async () => {
    respond = (response) => response.end('running v1.2.3+k3s1');
    const http = { url: `${url}/{{cluster.name}}/{{cluster.labels.region}}?v={{version}}`, headers };
    expect(await runSingleCheck({ http: { ...http, contains: '{{version}}' } })).toBe('passed');
    expect(requests[0]).toMatchObject({
      url: '/eu-1/eu?v=v1.2.3%2Bk3s1',
      headers: { authorization: `Bearer ${SECRET}` },
    });
    expect(await runSingleCheck({ http: { url, contains: '{{token}}' } })).toBe(
      `Check c failed: the response from ${url} does not contain "{{token}}".`,
    );
    expect(await runSingleCheck({ http: { url, status: 204 } })).toContain('returned HTTP 200, not 204');
  });

  test('fails on an error status without retrying or exposing a variable', async () => {
    respond = (response) => response.writeHead(503).end(SECRET);
    expect(await runSingleCheck({ http: { url: `${url}/{{token}}` } })).toBe(
      `Check c failed: ${url}/{{token}} returned HTTP 503, not 2xx.`,
    );
    expect(requests).toHaveLength(1);
  });

  test('is skipped if its selector does not match', async () => {
    expect(await runSingleCheck({ clusterSelector: 'region=us', http: { url } })).toBe('passed');
    expect(requests).toEqual([]);
  });

  test('follows redirects, and sends headers only to the original origin', async () => {
    const next = { '/': '/near', '/near': `http://127.0.0.1:${otherPort}/far`, '/far': `${url}/back` };
    respond = (response, request) =>
      (next[request.url] ? response.writeHead(302, { location: next[request.url] }) : response).end();
    expect(await runSingleCheck({ http: { url, headers } })).toBe('passed');
    expect(requests.map((request) => 'authorization' in request.headers)).toEqual([true, true, false, false]);

    respond = (response) => response.writeHead(307, { location: '/' }).end();
    expect(await runSingleCheck({ http: { url } })).toContain('redirects more than 5 times');
    expect(await runSingleCheck({ http: { url, status: 307 } })).toBe('passed');
  });

  test('verifies certificates', async () => {
    respond = (response) => response.end();
    const secure = `https://localhost:${tlsPort}`;
    expect(await runSingleCheck({ http: { url: secure } })).toContain('certificate is not trusted');
    expect(await runSingleCheck({ http: { url: secure, ca: certificate.cert } })).toBe('passed');
  });

  test('retries after one dropped connection', async () => {
    respond = (response) => (requests.length === 1 ? response.destroy() : response.end());
    expect(await runSingleCheck({ http: { url } })).toBe('passed');
  });

  test('does not pass without a usable response', async () => {
    respond = (response, request) =>
      request.url === '/large' ? response.end('x'.repeat(5 * 2 ** 20)) : response.write('x');
    const closed = await findFreePort();
    const reasons = await Promise.all([
      runSingleCheck({ http: { url: `http://127.0.0.1:${closed}` } }),
      runSingleCheck({ http: { url, contains: 'x' }, timeout: '0.1s' }),
      runSingleCheck({ http: { url: `${url}/large`, contains: 'x' } }),
      runSingleCheck({ http: { url: `${url}/{{constructor}}` } }),
    ]);
    expect(reasons.map((reason) => reason.replace('Check c could not be evaluated: ', ''))).toEqual([
      'the request failed (ECONNREFUSED).',
      'there was no response within 0.1s.',
      'the response is over 4 MiB.',
      "{{constructor}} has no value; set it in the Cluster's variables.",
    ]);
  });

  test('throws the abort reason when the worker stops', async () => {
    const stop = new AbortController();
    respond = () => stop.abort(new Error('stopping'));
    await expect(runSingleCheck({ http: { url } }, { signal: stop.signal })).rejects.toThrow('stopping');
  });
});

describe('a Prometheus query', () => {
  const buildSuccessResponse = (resultType, result, overrides) => [
    200,
    { status: 'success', data: { resultType, result }, ...overrides },
  ];
  const buildVectorResponse = (values, overrides) =>
    buildSuccessResponse(
      'vector',
      values.map((value) => ({ metric: {}, value: [1, value] })),
      overrides,
    );

  function runPrometheusCheck([status, body], fields = {}) {
    respond = (response) => response.writeHead(status).end(JSON.stringify(body));
    return runSingleCheck({ prometheus: { url, query: 'errors', min: 0, max: 1, ...fields } });
  }

  test.each(['/prom', '/prom/', '/prom/api/v1/query'])('is sent to the API under %s', async (path) => {
    await runPrometheusCheck(buildVectorResponse(['0']), {
      url: url + path,
      query: 'up{cluster="{{cluster.name}}"} + 1',
    });
    const requestUrl = new URL(requests[0].url, url);
    expect([requestUrl.pathname, requestUrl.searchParams.get('query')]).toEqual([
      '/prom/api/v1/query',
      'up{cluster="eu-1"} + 1',
    ]);
  });

  test.each([
    ['passed', buildVectorResponse(['0', '1'])],
    ['passed', buildSuccessResponse('scalar', [1, '5e-01'])],
    ['passed', buildVectorResponse(['0'], { warnings: ['PromQL info: metric might not be a counter'] })],
    ['failed: the query returned 1.5, above the max of 1', buildVectorResponse(['0', '1.5'])],
    ['failed: the query returned Infinity, above', buildVectorResponse(['+Inf'])],
    ['failed: the query returned -Infinity, below', buildVectorResponse(['-Inf'])],
    ['evaluated: the query returned NaN', buildVectorResponse(['0', 'NaN'])],
    ['evaluated: the query returned no data', buildVectorResponse([])],
    ['evaluated: Prometheus warns', buildVectorResponse(['0'], { warnings: ['a store did not answer'] })],
    ['evaluated: the query must return a number', buildSuccessResponse('matrix', [])],
    [
      'evaluated: the query must return a number',
      buildSuccessResponse('vector', [{ metric: {}, histogram: [1, {}] }]),
    ],
    [
      'does not parse, at 1:5.',
      [400, { status: 'error', error: `invalid parameter "query": 1:5: parse error: ${SECRET}` }],
    ],
    ['could not run the query (HTTP 422).', [422, { status: 'error', error: SECRET }]],
    ['not from a Prometheus API (HTTP 200).', [200, '<html>']],
  ])('%s', async (expected, prometheusResponse) =>
    expect(await runPrometheusCheck(prometheusResponse)).toContain(expected),
  );

  test('passes on an empty result with allowEmpty', async () =>
    expect(await runPrometheusCheck(buildVectorResponse([]), { allowEmpty: true })).toBe('passed'));
});
