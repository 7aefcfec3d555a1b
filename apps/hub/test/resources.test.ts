import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { Store } from '#store';
import { readEncryptionKey } from '#runtime';
import { buildKubeconfig, buildRelease, buildResource, startApi, TOKEN, type Api } from './support.js';

let api: Api;
let store: Store;

beforeAll(async () => {
  api = await startApi();
  store = await Store.open({ url: api.hub.redis, key: await readEncryptionKey(api.data) });
});
afterAll(() => store.close().then(api.stop));
afterEach(() => vi.unstubAllEnvs());

const buildCluster = (name: string, spec = {}, labels?: object) =>
  buildResource('Cluster', name, { kubeconfig: buildKubeconfig(), ...spec }, labels);
const putResource = async (path: string, body: object) => {
  const response = await api.call(`PUT ${path}`, body);
  return response.body.result ?? response.body.detail;
};

describe('clusters', () => {
  it('are created, reapplied unchanged, updated and deleted', async () => {
    expect(await putResource('/clusters/eu?dryRun=true', buildCluster('eu'))).toBe('created');
    expect(await putResource('/clusters/eu', buildCluster('eu'))).toBe('created');
    expect(await putResource('/clusters/eu', buildCluster('eu'))).toBe('unchanged');
    const rotated = buildCluster('eu', { kubeconfig: buildKubeconfig({ token: 'rotated' }) });
    expect((await api.call('POST /clusters', rotated)).status).toBe(409);
    expect(await putResource('/clusters/eu', rotated)).toBe('configured');
    expect((await store.clusters.getSecrets('eu')).kubeconfig).toContain('rotated');

    expect((await api.call('DELETE /clusters/eu')).status).toBe(204);
    expect((await api.call('DELETE /clusters/eu')).status).toBe(404);
    expect(await store.clusters.getSecrets('eu')).toBeUndefined();
  });

  it('never show their kubeconfig or variables, to a caller or on disk', async () => {
    await putResource('/clusters/sealed', buildCluster('sealed', { variables: { password: 'hunter2' } }));
    expect((await api.call('GET /clusters/sealed')).body).toEqual({
      ...buildResource('Cluster', 'sealed', { context: 'only' }),
      status: { server: 'https://127.0.0.1:6443', variables: ['password'] },
    });
    const directory = join(api.data, 'redis', 'appendonlydir');
    const files = await Promise.all(
      (await readdir(directory)).map((file) => readFile(join(directory, file), 'latin1')),
    );
    expect(files.join()).toContain('"name":"sealed"');
    expect(files.join()).not.toMatch(new RegExp(`hunter2|${TOKEN}`));
  });

  it('may name a credential plugin only if the hub lists it', async () => {
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'login-plugin' };
    const withPlugin = buildCluster('plugin', { kubeconfig: buildKubeconfig({ exec }) });
    expect(await putResource('/clusters/plugin', withPlugin)).toContain('FLEETSTEP_EXEC_PLUGINS');
    expect((await api.call('GET /clusters/plugin')).status).toBe(404);
    vi.stubEnv('FLEETSTEP_EXEC_PLUGINS', 'other, login-plugin');
    expect(await putResource('/clusters/plugin', withPlugin)).toBe('created');
  });

  it('are created once by simultaneous requests', async () => {
    const concurrentResponses = ['a', 'b', 'c'].map((role) =>
      api.call('POST /clusters', buildCluster('raced', { roles: [role] })),
    );
    expect((await Promise.all(concurrentResponses)).map(({ status }) => status).sort()).toEqual([
      201, 409, 409,
    ]);
  });

  it('accept a name of the maximum length', async () => {
    const name = 'n'.repeat(200);
    expect(await putResource(`/clusters/${name}`, buildCluster(name))).toBe('created');
  });

  it('are listed in full pages, however few the selector matches', async () => {
    const getView = (n: number) =>
      buildResource('Cluster', `p${1000 + n}`, {}, n % 300 === 0 ? { rare: 'yes' } : {});
    await Promise.all(Array.from({ length: 1100 }, (_, n) => store.clusters.put(`p${1000 + n}`, getView(n))));
    const getNames = ({ body }) => body.items.map(({ metadata }) => metadata.name);

    const first = await api.call('GET /clusters?labelSelector=rare&limit=3');
    const second = await api.call(`GET /clusters?labelSelector=rare&limit=3&continue=${first.body.continue}`);
    expect([getNames(first), getNames(second)]).toEqual([['p1000', 'p1300', 'p1600'], ['p1900']]);
    expect(second.body.continue).toBeUndefined();
    expect(getNames(await api.call('GET /clusters'))).toHaveLength(500);
  });
});

describe('releases', () => {
  it('are reported missing until they are uploaded, and stored only under their own digest', async () => {
    const [one, two] = [buildRelease('one'), buildRelease('two')];
    const listMissing = async () =>
      (await api.call('POST /releases/missing', { digests: [one.digest, two.digest] })).body.missing;
    expect(await listMissing()).toEqual([one.digest, two.digest]);
    expect((await api.call(`PUT /releases/${two.digest}`, await one.bundle())).body.detail).toContain(
      one.digest,
    );
    expect((await api.call(`PUT /releases/${one.digest}`, await one.bundle())).status).toBe(204);
    expect(await listMissing()).toEqual([two.digest]);
  });

  it('are listed oldest first, with their status', async () => {
    const versions = ['v1.10.0', 'v1.9.1', 'v1.9.0', 'v1.10.1', 'v1.11.0-rc.1'];
    await api.addProduct('listed', Object.fromEntries(versions.map((v) => [v, v])), { skip: ['v1.10.1'] });
    expect((await api.call('GET /products/listed/releases')).body.items).toEqual([
      { version: 'v1.9.0', status: 'superseded' },
      { version: 'v1.9.1', status: 'recommended' },
      { version: 'v1.10.0', status: 'recommended' },
      { version: 'v1.10.1', status: 'skipped' },
      { version: 'v1.11.0-rc.1', status: 'prerelease' },
    ]);
  });
});

describe('products', () => {
  it('need their releases uploaded, except in a dry run', async () => {
    const source = { directory: '.', releases: { 'v1.0.0': buildRelease('never sent').digest } };
    const product = buildResource('Product', 'early', { source });
    expect(await putResource('/products/early?dryRun=true', product)).toBe('created');
    expect(await putResource('/products/early', product)).toContain('is missing the content of v1.0.0');
    expect((await api.call('GET /products/early')).status).toBe(404);
  });

  it('remember when each release was first seen, until its content changes', async () => {
    await api.addProduct('aged', { 'v1.0.0': 'a', 'v1.0.1': 'b' });
    await store.products.put('aged', {
      ...(await store.products.get('aged')),
      firstSeen: { 'v1.0.0': 1, 'v1.0.1': 1 },
    });
    expect((await api.addProduct('aged', { 'v1.0.0': 'a', 'v1.0.1': 'b' })).body.result).toBe('unchanged');

    const before = Date.now();
    await api.addProduct('aged', { 'v1.0.0': 'a', 'v1.0.1': 'changed', 'v1.1.0': 'c' });
    const { firstSeen } = await store.products.get('aged');
    expect(firstSeen['v1.0.0']).toBe(1);
    expect(Math.min(firstSeen['v1.0.1'], firstSeen['v1.1.0'])).toBeGreaterThanOrEqual(before);
  });

  it('are returned as they were applied, and reach workers with the preset expanded', async () => {
    await api.addProduct('karmada', { 'v1.13.0': 'a' }, { preset: 'karmada' });
    expect(Object.keys((await api.call('GET /products/karmada')).body.spec).sort()).toEqual([
      'preset',
      'source',
    ]);
    expect((await store.products.get('karmada')).resolved.parts.map(({ role }) => role)).toContain('member');
  });

  it.each([
    [{ 'v1.0.0': 'a' }, { preset: 'argocd' }, 'did you mean "argo-cd"?'],
    [{ 'v1.0.0': 'a' }, { skip: ['v1.0.O'] }, 'spec.skip[0]: must be a version'],
    [{ 'v1.0.0': 'a' }, { assumeVersion: 'old' }, 'spec.assumeVersion: must be a version'],
    [{ main: 'a' }, {}, '"main" is not a version'],
    [{ 'v1.0.0': 'a', '1.0.0': 'b' }, {}, 'are one version, but differ in content'],
  ])('are refused: %j with %j', async (contents, spec, detail) => {
    expect((await api.addProduct('bad', contents, spec)).body.detail).toContain(detail);
    expect((await api.call('GET /products/bad')).status).toBe(404);
  });
});

it('shows when a window opens, and refuses one that never could', async () => {
  const spec = { timeZone: 'Asia/Kolkata', from: '2999-01-01T10:00', until: '2999-01-01T12:00' };
  await putResource('/windows/later', buildResource('Window', 'later', spec));
  expect((await api.call('GET /windows')).body.items[0].status).toEqual({
    open: false,
    next: [{ start: '2999-01-01T04:30:00.000Z', end: '2999-01-01T06:30:00.000Z' }],
  });
  expect(
    await putResource('/windows/bad', buildResource('Window', 'bad', { ...spec, timeZone: 'Mars/Base' })),
  ).toContain('Mars/Base');
});

it('accepts an AutoUpgrade only for an existing product', async () => {
  const auto = buildResource('AutoUpgrade', 'patches', { follow: 'patch', rollout: { product: 'followed' } });
  expect(await putResource('/auto-upgrades/patches', auto)).toContain('No Product is named "followed"');
  await api.addProduct('followed', { 'v1.0.0': 'a' });
  expect(await putResource('/auto-upgrades/patches', auto)).toBe('created');
  expect((await api.call('GET /auto-upgrades')).body.items).toMatchObject([
    { spec: auto.spec, status: { rollouts: [] } },
  ]);
});
