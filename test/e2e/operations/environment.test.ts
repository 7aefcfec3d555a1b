import { writeFile } from 'node:fs/promises';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { expect, it, onTestFinished } from 'vitest';
import { resolveProduct } from '#model';
import { readPresets } from '#services';
import { findFreePort, listen, createCertificate, startValkey, createTemporaryDirectory } from '#sandbox';
import { Store } from '#store';
import { runCli, startHub } from '#test';
import { startServer } from '../../../libs/sources/test/support.js';

const KEY = Buffer.alloc(32, 2);

/** A CONNECT proxy that sends every tunnel to the loopback port `port`. */
async function startProxy(port: number) {
  const targets: string[] = [];
  const server = createHttpServer().on('connect', (request, client) => {
    targets.push(request.url);
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(client, connect(port, '127.0.0.1'), client, () => {});
  });
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${await listen(server)}`, targets };
}

/** An HTTPS server on loopback that answers `getBody(path)` as JSON, and a proxy in front of it. */
async function startProxiedServer(getBody: (path: string) => unknown, names: string[] = []) {
  const certificate = await createCertificate(names);
  const caFile = join(createTemporaryDirectory('ca').path, 'ca.crt');
  await writeFile(caFile, certificate.cert);
  const server = createServer(certificate, (request, response) =>
    response.setHeader('content-type', 'application/json').end(JSON.stringify(getBody(request.url))),
  );
  onTestFinished(() => server.close().closeAllConnections());
  const port = await listen(server);
  const proxy = await startProxy(port);
  return { port, targets: proxy.targets, env: { HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: caFile } };
}

it('refuses a Redis in cluster mode at start', async () => {
  const valkey = await startValkey([
    '--cluster-enabled',
    'yes',
    '--cluster-port',
    String(await findFreePort()),
  ]);
  onTestFinished(() => valkey.stop());
  await expect(Store.open({ url: valkey.url, key: KEY })).rejects.toThrow('runs in cluster mode');
});

it("reads an OIDC issuer's configuration and keys through HTTPS_PROXY", async () => {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const keys = [await exportJWK(publicKey)];
  const server = await startProxiedServer((path) =>
    path === '/keys' ? { keys } : { issuer, jwks_uri: `${issuer}/keys` },
  );
  // Nothing listens on this loopback port, so only the proxy leads to the issuer.
  const issuer = `https://127.0.0.1:${await findFreePort()}`;
  const settings = join(createTemporaryDirectory('oidc').path, 'oidc.json');
  const rules = [{ name: 'all', claims: { sub: 'ada' }, role: 'viewer' }];
  await writeFile(settings, JSON.stringify({ issuers: [{ name: 'sso', issuer, audience: 'hub', rules }] }));
  const hub = await startHub({ worker: false, env: { ...server.env, FLEETSTEP_OIDC: settings } });
  onTestFinished(() => hub.stop());

  const token = await new SignJWT({ sub: 'ada', iss: issuer, aud: 'hub' })
    .setProtectedHeader({ alg: 'ES256' })
    .setExpirationTime('10m')
    .sign(privateKey);
  expect(await hub.ok('whoami', { env: { FLEETSTEP_TOKEN: token } })).toContain('oidc:sso:ada');
});

it('the CLI reaches a hub through HTTPS_PROXY', async () => {
  const server = await startProxiedServer(() => ({ name: 'proxied', role: 'viewer' }), ['hub.localhost']);
  const env = {
    ...server.env,
    FLEETSTEP_URL: `https://hub.localhost:${server.port}`,
    FLEETSTEP_TOKEN: 'token',
  };
  expect(await runCli(['whoami', '-o', 'json'], { env })).toMatchObject({
    stdout: expect.stringContaining('proxied'),
  });
  expect(server.targets).toEqual([`hub.localhost:${server.port}`]);
});

it("a hub adds a preset's stops to a stored Product, and offers the release that a stop needs", async () => {
  const channels = ['v1.33.13+k3s2', 'v1.34.13+k3s1'].map((latest) => ({ name: latest.slice(0, 5), latest }));
  const channelServer = await startServer((_request, response) =>
    response.end(JSON.stringify({ data: channels })),
  );
  const valkey = await startValkey();
  const store = await Store.open({ url: valkey.url, key: KEY });
  onTestFinished(async () => {
    channelServer.stop();
    await store.close().finally(valkey.stop);
  });
  const spec = { preset: 'k3s', versions: { channel: channelServer.url } };
  const resource = { apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name: 'k3s' }, spec };
  const earlierPreset = { ...(await readPresets()).get('k3s'), stops: undefined, extraVersions: undefined };
  const resolved = resolveProduct(resource, new Map([['k3s', earlierPreset]]));
  await store.products.put('k3s', { resource, resolved, firstSeen: {} });

  const hub = await startHub({ redis: valkey.url, env: { FLEETSTEP_KEY: KEY.toString('base64') } });
  onTestFinished(() => hub.stop());
  expect((await store.products.get('k3s')).resolved.stops).toEqual(['>=1.33.8 <1.33.11', '>=1.36.2']);
  expect(await hub.ok('releases k3s -o json')).toContain('v1.33.10+k3s1');
});
