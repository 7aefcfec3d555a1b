import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createKubeClient, UnreachableError } from '#kube';
import { findFreePort, createCertificate, runCommand, createTemporaryDirectory } from '#sandbox';
import { CONFIG_MAPS, openClient, startServer, WAIT_OPTIONS } from './server.js';
import { toBase64, buildConfigMap, buildKubeconfig, PROXIES, startRelay } from './support.js';

const { cluster, uid, relayed, create, watching } = await startServer();

test('authenticates by client certificate, and verifies tls-server-name', async () => {
  const { cert, key } = cluster.clientCertificate;
  const user = { 'client-certificate-data': toBase64(cert), 'client-key-data': toBase64(key) };
  const getUidAs = (name) =>
    openClient(
      buildKubeconfig(cluster, { user, server: { 'tls-server-name': name } }),
    ).reader.getClusterUid();
  expect(await getUidAs('kubernetes.default.svc')).toBe(uid);
  expect(await getUidAs('127.0.0.1')).toBe(uid);
  await expect(getUidAs('other.example')).rejects.toThrow(/^Cannot reach .*altnames/);
});

test('rejects an unknown CA unless insecure-skip-tls-verify is set', async () => {
  const server = { 'certificate-authority-data': undefined };
  await expect(openClient(buildKubeconfig(cluster, { server })).reader.getClusterUid()).rejects.toThrow(
    UnreachableError,
  );
  const insecureClient = openClient(
    buildKubeconfig(cluster, { server: { ...server, 'insecure-skip-tls-verify': true } }),
  );
  expect(await insecureClient.reader.getClusterUid()).toBe(uid);
});

test('impersonates a user in several groups', async () => {
  const getUidAs = (groups) => {
    const user = { token: cluster.tokens.fleetstep, as: 'visitor', 'as-groups': groups };
    return openClient(buildKubeconfig(cluster, { user })).reader.getClusterUid();
  };
  await expect(getUidAs(['guests'])).rejects.toThrow('User "visitor" cannot get');
  expect(await getUidAs(['guests', 'system:masters'])).toBe(uid);
});

test.each(Object.keys(PROXIES))('connects through a proxy-url with the scheme %s', async (scheme) => {
  const proxy = await startRelay(cluster, PROXIES[scheme]);
  onTestFinished(proxy.stop);
  // Nothing listens at this address: only the proxy reaches the server.
  const server = {
    server: `https://127.0.0.1:${await findFreePort()}`,
    'proxy-url': `${scheme}://127.0.0.1:${proxy.port}`,
  };
  const proxied = openClient(buildKubeconfig(cluster, { server }));
  const { done } = await watching(proxied.reader, scheme);
  expect(await proxied.reader.getClusterUid()).toBe(uid);
  await create(scheme);
  expect(await done).toBe(scheme);
});

test('trusts an HTTPS proxy where kubectl does', async () => {
  const certificate = await createCertificate();
  const proxy = await startRelay(cluster, PROXIES.http, certificate);
  const { path, remove } = createTemporaryDirectory('proxy');
  onTestFinished(proxy.stop);
  onTestFinished(remove);
  const address = {
    server: `https://127.0.0.1:${await findFreePort()}`,
    'proxy-url': `https://127.0.0.1:${proxy.port}`,
  };
  const checkConnectivity = async (trust) => {
    const kubeconfig = buildKubeconfig(cluster, { server: { ...address, ...trust } });
    await writeFile(join(path, 'config'), kubeconfig);
    const { code } = await runCommand('kubectl', [
      '--kubeconfig',
      join(path, 'config'),
      'get',
      '--raw=/version',
    ]);
    const identity = await openClient(kubeconfig).reader.getClusterUid().catch(String);
    return { kubectl: code === 0, fleetstep: identity === uid };
  };
  expect(await checkConnectivity({})).toEqual({ kubectl: false, fleetstep: false });
  for (const trust of [
    { 'certificate-authority-data': toBase64(cluster.ca + certificate.cert) },
    { 'certificate-authority-data': undefined, 'insecure-skip-tls-verify': true },
  ])
    expect(await checkConnectivity(trust)).toEqual({ kubectl: true, fleetstep: true });
});

test('runs a credential plugin only if allowed, and again when its token is rejected', async () => {
  const { path, remove } = createTemporaryDirectory('plugin');
  onTestFinished(remove);
  const file = join(path, 'tokens');
  await writeFile(file, `revoked\n${cluster.tokens.fleetstep}`);
  const script = `const [token, ...rest] = fs.readFileSync(process.argv[1], 'utf8').split('\\n');
      fs.writeFileSync(process.argv[1], rest.join('\\n') || token);
      console.log(JSON.stringify({ ...JSON.parse(process.env.KUBERNETES_EXEC_INFO), status: { token } }))`;
  const exec = {
    apiVersion: 'client.authentication.k8s.io/v1',
    command: process.execPath,
    args: ['-e', script, file],
  };
  const kubeconfig = buildKubeconfig(cluster, { user: { exec } });
  expect(() => createKubeClient(kubeconfig)).toThrow('would make the hub run');
  expect(await readFile(file, 'utf8')).toContain('revoked');
  expect(await openClient(kubeconfig, { isCommandAllowed: () => true }).reader.getClusterUid()).toBe(uid);
});

test('an invalid token is a 401 that suggests a fresh kubeconfig', async () => {
  const refused = openClient(buildKubeconfig(cluster, { user: { token: 'wrong' } })).reader.getClusterUid();
  await expect(refused).rejects.toMatchObject({
    status: 401,
    message: expect.stringContaining('fresh kubeconfig'),
  });
});

test('requests to an unresponsive server share one connection attempt, and a wait fails too', async () => {
  const relay = await startRelay(cluster, () => new Promise(() => {}));
  onTestFinished(relay.stop);
  const server = { server: `https://127.0.0.1:${relay.port}` };
  const stalledReader = openClient(buildKubeconfig(cluster, { server }), {
    timeouts: { connect: 200 },
  }).reader;
  const results = await Promise.allSettled([
    stalledReader.getClusterUid(),
    stalledReader.getServerVersion(),
    stalledReader.listAll(CONFIG_MAPS),
  ]);
  for (const result of results) expect(result.reason).toBeInstanceOf(UnreachableError);
  expect(relay.opened).toBeLessThanOrEqual(1);
  await expect(stalledReader.until([CONFIG_MAPS], () => true, WAIT_OPTIONS)).rejects.toThrow(
    UnreachableError,
  );
});

test('a request on a stalled connection times out, and the next one succeeds', async () => {
  const { relay, reader: relayedReader } = await relayed({ timeouts: { request: 2000 } });
  await relayedReader.listAll({ ...CONFIG_MAPS, name: 'a' });
  // After a GOAWAY the next request uses a new connection, which is not stalled yet.
  await expect
    .poll(() => (relay.silence(), relayedReader.get(buildConfigMap('none')).catch(String)))
    .toMatch('no response in 2s');
  expect(await relayedReader.getClusterUid()).toBe(uid);
});
