import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { get } from 'node:https';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { isLoopback } from '#model';
import { listen, createCertificate, createTemporaryDirectory } from '#sandbox';
import { readAccessSettings } from '../src/auth/settings.js';
import { RateLimiter } from '../src/auth/rate-limiter.js';
import { startApi, type Api } from './support.js';

const directory = createTemporaryDirectory('entrance');
afterAll(() => directory.remove());
afterEach(() => vi.unstubAllEnvs());

async function writeTestFile(name: string, text: string) {
  await writeFile(join(directory.path, name), text);
  return join(directory.path, name);
}

describe('OIDC', () => {
  let api: Api;
  let issuer: string;
  let keys;
  let isIssuerDown = false;
  const provider = createServer(async (request, response) => {
    if (isIssuerDown) return void response.writeHead(500).end();
    const discovery = { issuer, jwks_uri: `${issuer}/keys` };
    response.end(
      JSON.stringify(request.url === '/keys' ? { keys: [await exportJWK(keys.publicKey)] } : discovery),
    );
  });

  beforeAll(async () => {
    keys = await generateKeyPair('ES256');
    issuer = `http://127.0.0.1:${await listen(provider)}`;
    const settings = `
issuers:
  - name: ci
    issuer: ${issuer}
    audience: fleetstep
    rules:
      - { name: main, claims: { repository_id: 12345678901234567890, ref: [main, release] }, role: operator, selector: env=staging }
      - { name: any, claims: { repository_id: 12345678901234567890 }, role: viewer }
  - name: staff
    issuer: ${issuer}
    audience: people
    userClaim: email
    rules:
      - { name: leads, claims: { groups: leads }, role: approver }
`;
    api = await startApi({ oidc: await writeTestFile('oidc.yaml', settings) });
  });
  afterAll(async () => {
    await api.stop();
    provider.close();
  });

  const job = { sub: 'repo:infra', repository_id: '12345678901234567890', ref: 'main' };
  const userClaims = { aud: 'people', email: 'ada@example.com', groups: ['all', 'leads'] };
  async function callWhoami(claims: object, key = keys.privateKey, alg = 'ES256') {
    const exp = Math.floor(Date.now() / 1000) + 300;
    const token = await new SignJWT({ iss: issuer, aud: 'fleetstep', exp, ...claims })
      .setProtectedHeader({ alg })
      .sign(key);
    return (await api.call('GET /whoami', undefined, { authorization: `Bearer ${token}` })).body;
  }

  it('reports an issuer outage, and recovers', async () => {
    isIssuerDown = true;
    expect((await callWhoami(job)).status).toBe(503);
    isIssuerDown = false;
    expect((await callWhoami(job)).role).toBe('operator');
  });

  it('grants the role of the first rule whose claims all match', async () => {
    expect(await callWhoami(job)).toMatchObject({
      name: 'oidc:ci:repo:infra',
      selector: 'env=staging',
      via: 'oidc',
    });
    expect(await callWhoami({ ...job, ref: 'topic' })).toMatchObject({
      role: 'viewer',
      permissions: ['read'],
    });
    expect(await callWhoami(userClaims)).toMatchObject({ role: 'approver', user: 'ada@example.com' });
  });

  it('denies and audits a user that matches no rule', async () => {
    expect((await callWhoami({ ...job, sub: 'stranger', repository_id: '1' })).status).toBe(403);
    const { items } = (await api.call('GET /audit?who=oidc:ci:stranger')).body;
    expect(items).toMatchObject([{ via: 'oidc', outcome: 'denied' }]);
  });

  it.each([
    [{ exp: 1 }, 'has expired'],
    [{ exp: undefined }, '"exp"'],
    [{ nbf: 4_000_000_000 }, '"nbf"'],
    [{ aud: 'another-service' }, '"aud"'],
    [{ iss: 'another-issuer' }, 'issuer'],
    [{ sub: undefined }, '"sub"'],
    [{ ...userClaims, email_verified: false }, '"email"'],
  ])('rejects a token with %o', async (claims, detail) => {
    expect(await callWhoami({ ...job, ...claims })).toMatchObject({
      status: 401,
      detail: expect.stringContaining(detail),
    });
  });

  it("rejects a token that the issuer's key did not sign", async () => {
    expect((await callWhoami(job, (await generateKeyPair('ES256')).privateKey)).status).toBe(401);
    expect((await callWhoami(job, new Uint8Array(32), 'HS256')).status).toBe(401);
    expect((await api.call('GET /whoami', undefined, { authorization: 'Bearer a.b.c' })).status).toBe(401);
  });

  it.each([
    ['https://id.example.com', '{ aud: fleetstep }', 'everyone with an account'],
    ['http://id.example.com', '{ sub: a }', 'must be an https address'],
  ])('refuses settings with the issuer %s and the claims %s', async (address, claims, message) => {
    const text = `issuers: [{ name: a, issuer: "${address}", audience: a, rules: [{ name: a, claims: ${claims}, role: admin }] }]`;
    await expect(
      readAccessSettings('127.0.0.1', { oidc: await writeTestFile('bad.yaml', text) }),
    ).rejects.toThrow(message);
  });
});

describe('TLS', () => {
  it.each(['0.0.0.0', '::', '', '192.0.2.1', '127.0.0.1.example.com', 'localhost.example.com'])(
    'or an explicit setting is needed to listen on "%s"',
    async (host) => {
      expect(isLoopback(host)).toBe(false);
      await expect(readAccessSettings(host, {})).rejects.toThrow('--insecure-http');
      expect((await readAccessSettings(host, { insecureHttp: true })).tls).toBeUndefined();
    },
  );

  it('is served, and a renewed certificate is reloaded', async () => {
    const [first, second] = await Promise.all([createCertificate(), createCertificate()]);
    const files = {
      tlsCert: await writeTestFile('tls.crt', first.cert),
      tlsKey: await writeTestFile('tls.key', second.key),
    };
    await expect(startApi(files)).rejects.toThrow('cannot be used for TLS');
    await writeTestFile('tls.key', first.key);
    const api = await startApi(files);
    const getStatus = (ca: string) =>
      once(get(`${api.hub.url}/healthz`, { ca, agent: false }), 'response').then(
        ([response]) => response.resume().statusCode,
        () => 'untrusted',
      );
    try {
      expect([await getStatus(first.cert), await getStatus(second.cert)]).toEqual([200, 'untrusted']);
      await Promise.all([writeTestFile('tls.crt', second.cert), writeTestFile('tls.key', second.key)]);
      await expect.poll(() => getStatus(second.cert)).toBe(200);
    } finally {
      await api.stop();
    }
  });
});

describe('rate limits', () => {
  it('refill with time, up to the burst, for each key', () => {
    const limiter = new RateLimiter(0.5, 2);
    const times = [0, 0, 0, 1000, 2000, 2000, 1e9, 1e9, 1e9];
    expect(times.map((now) => limiter.takeToken('a', now))).toEqual([0, 0, 2, 1, 0, 2, 0, 0, 2]);
    expect(limiter.takeToken('b', 1e9)).toBe(0);
  });

  it('throttle only the caller over the limit, and set Retry-After', async () => {
    vi.stubEnv('FLEETSTEP_RATE_LIMIT', '1');
    vi.stubEnv('FLEETSTEP_TRUSTED_PROXIES', '127.0.0.1');
    const api = await startApi();
    try {
      const call = await api.as('busy', 'viewer');
      await call('GET /tokens', undefined, { 'x-forwarded-for': '192.0.2.7' });
      const responses = await Promise.all(Array.from({ length: 60 }, () => call('GET /whoami')));
      expect(responses.find(({ status: getStatus }) => getStatus === 429)?.headers.get('retry-after')).toBe(
        '1',
      );
      expect((await api.call('GET /audit?who=busy')).body.items).toMatchObject([{ from: '192.0.2.7' }]);
    } finally {
      await api.stop();
    }
  });
});
