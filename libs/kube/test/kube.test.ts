import pMap from 'p-map';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseJson, stringifyJson } from '#objects';
import { startCluster } from '#sandbox';
import { createOpenCrd } from '#test';
import { CONFIG_MAPS, openClient, startServer, WAIT_OPTIONS } from './server.js';
import { buildConfigMap, startGateway } from './support.js';

const { cluster, connection, uid, relayed, create, watching } = await startServer();
const { reader } = connection;
const writer = connection.writer(() => {});

describe('reading', () => {
  test('returns the UID and version of the cluster', async () => {
    expect(await reader.getClusterUid()).toBe(uid);
    expect(await reader.getServerVersion()).toBe((await cluster.api.get('/version')).gitVersion);
  });

  test('finds a kind that appears later, and keeps every digit and field of its objects', async () => {
    const text =
      '{"apiVersion":"example.com/v1","kind":"Meter","metadata":{"name":"m"},"count":9007199254740993}';
    const meter = parseJson(text);
    expect(await reader.get(meter)).toBeUndefined();
    expect(await reader.listAll(meter)).toEqual([]);
    await expect(reader.listPages(meter).next()).rejects.toMatchObject({ status: 404 });

    const crd = createOpenCrd('example.com', 'Meter', 'v1');
    crd.spec.scope = 'Cluster';
    crd.spec.versions.unshift({ ...crd.spec.versions[0], name: 'v1beta1', storage: false });
    await writer.create(crd);
    await expect
      .poll(() => reader.apiVersions('example.com', 'Meter'))
      .toEqual(['example.com/v1', 'example.com/v1beta1']);
    await writer.create(meter);
    expect(stringifyJson(await reader.get(meter))).toContain('"count":9007199254740993');
  });

  test('lists in pages, by label, with or without content, and reads compressed responses', async () => {
    const big = 'é'.repeat(100_000);
    for (const name of ['a', 'b', 'c']) await create(name, { big }, { set: 'paged' });
    const query = { ...CONFIG_MAPS, labelSelector: 'set=paged' };
    const pages = [];
    for await (const { items } of reader.listPages(query, { limit: 2 }))
      pages.push(items.map(({ metadata }) => metadata.name));
    expect(pages.flat()).toEqual(['a', 'b', 'c']);
    expect(pages[0]).toHaveLength(2);
    expect((await reader.listAll(query))[2]).toMatchObject({ kind: 'ConfigMap', data: { big } });
    const [metadataOnly] = await reader.listAll({ ...query, metadataOnly: true });
    expect(metadataOnly).toEqual({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: expect.objectContaining({ name: 'a' }),
    });
  });

  test.each(['', '..', 'a/../../secrets/b', 'a%2Fb'])('refuses the name "%s"', async (name) => {
    await expect(reader.get(buildConfigMap(name))).rejects.toThrow('is not a Kubernetes name');
  });

  test('returns the permissions that a credential is missing', async () => {
    await cluster.kubectl('create role reader --verb=get --resource=configmaps'.split(' '));
    await cluster.kubectl('create rolebinding reader --role=reader --user=restricted'.split(' '));
    const get = { verb: 'get', group: '', resource: 'configmaps', namespace: 'default' };
    const required = [get, { ...get, verb: 'update' }, { ...get, namespace: 'kube-system' }];
    const restricted = openClient(cluster.kubeconfig('restricted')).reader;
    await expect.poll(() => restricted.findDeniedAccess(required)).toEqual(required.slice(1));
    expect(await reader.findDeniedAccess(required)).toEqual([]);
  });

  test('a dry run is validated, and stores nothing', async () => {
    await reader.dryRun.create(buildConfigMap('dry'));
    expect(await reader.get(buildConfigMap('dry'))).toBeUndefined();
    await expect(reader.dryRun.create(buildConfigMap('dry', { 'a b': '' }))).rejects.toMatchObject({
      status: 422,
      reason: 'Invalid',
    });

    const live = await create('dry', { a: 'b' });
    expect(live.metadata.managedFields).toHaveLength(1);
    await reader.dryRun.update({ ...live, data: { a: 'c' } });
    await expect(reader.dryRun.update({ ...live, data: { 'a b': '' } })).rejects.toMatchObject({
      status: 422,
    });
    expect(await reader.get(live)).toEqual(live);
  });

  test('with allowStale, a CRD is fetched in full only after it has changed', async () => {
    const path = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/dials.example.com';
    const buildVersions = (description) => [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', description } },
      },
    ];
    const crd = createOpenCrd('example.com', 'Dial', 'v1');
    await cluster.apply([crd]);
    const readCrd = () => reader.get(crd, { allowStale: true });
    const countFullReads = async () =>
      (await cluster.requests()).filter(({ verb, uri }) => verb === 'get' && uri === path).length;

    const first = await readCrd();
    expect(await readCrd()).toEqual(first);
    const updated = await writer.update({
      ...first,
      spec: { ...first.spec, versions: buildVersions('own') },
    });
    await reader.dryRun.update({ ...updated, spec: first.spec });
    expect(await readCrd()).toEqual(updated);
    expect(await countFullReads()).toBe(1);

    const external = await cluster.api.patch(path, { spec: { versions: buildVersions('foreign') } });
    await expect.poll(readCrd).toEqual(external);

    const next = await cluster.api.patch(path, { spec: { versions: buildVersions('next') } });
    await expect(writer.update(external)).rejects.toMatchObject({ status: 409 });
    await cluster.clearAudit();
    expect(await readCrd()).toEqual(next);
    expect((await cluster.requests()).map(({ uri }) => uri)).toEqual([path]);

    await cluster.api.delete(path);
    await expect.poll(readCrd).toBeUndefined();
  });
});

describe('writing', () => {
  test('every write is a conflict once the object has changed, or been recreated', async () => {
    const external = await create('contested');
    await cluster.api.delete('/api/v1/namespaces/default/configmaps/contested');
    const stale = await create('contested');
    await cluster.api.patch('/api/v1/namespaces/default/configmaps/contested', { data: { by: 'other' } });
    const fresh = await reader.get(stale);
    for (const live of [stale, external]) {
      await expect(writer.update({ ...live, data: {} })).rejects.toMatchObject({ status: 409 });
      await expect(writer.patch(live, { data: { by: 'us' } })).rejects.toMatchObject({ status: 409 });
      await expect(writer.delete(live, { propagation: 'Background' })).rejects.toMatchObject({ status: 409 });
    }
    await expect(writer.update(buildConfigMap('contested'))).rejects.toThrow(
      'without the uid and resourceVersion',
    );
    expect((await reader.get(stale)).data).toEqual({ by: 'other' });

    await writer.delete(fresh, { propagation: 'Background' });
    await writer.delete(fresh, { propagation: 'Background' });
    expect(await reader.waitForDeletion(fresh, WAIT_OPTIONS)).toBe(true);
  });

  test.each([
    ['apiextensions.k8s.io/v1', 'CustomResourceDefinition'],
    ['v1', 'Namespace'],
    ['v1', 'PersistentVolumeClaim'],
    ['v1', 'PersistentVolume'],
    ['v1', 'Secret'],
  ])('never deletes a %s %s', async (apiVersion, kind) => {
    const live = {
      apiVersion,
      kind,
      metadata: { name: 'data', namespace: 'default', uid, resourceVersion: '1' },
    };
    await expect(writer.delete(live, { propagation: 'Orphan' })).rejects.toThrow('never deletes');
  });

  test('a throttled write honors Retry-After, and is not retried once the guard throws', async () => {
    let throttleCount = 0;
    const gateway = await startGateway(cluster, ({ method }, response) => {
      if (method === 'POST' && throttleCount-- > 0) response.writeHead(429, { 'retry-after': '0' }).end();
    });
    onTestFinished(gateway.stop);
    const gatewayClient = openClient(gateway.kubeconfig);

    let remainingGuardCalls = 3;
    const guarded = gatewayClient.writer(() => {
      if (remainingGuardCalls-- <= 0) throw new Error('lease lost');
    });
    // The gateway supports only HTTP/1.1, where an open watch must not block other requests.
    const { done } = await watching(gatewayClient.reader, 'patient');
    throttleCount = 2;
    await guarded.create(buildConfigMap('patient'));
    expect(await done).toBe('patient');

    [throttleCount, remainingGuardCalls] = [1, 1];
    await expect(guarded.create(buildConfigMap('late'))).rejects.toThrow('lease lost');
    expect(await reader.get(buildConfigMap('late'))).toBeUndefined();
  });

  test('concurrent writes and a watch succeed across GOAWAY reconnections', async () => {
    const names = Array.from({ length: 300 }, (_, index) => `many-${index}`);
    const query = { ...CONFIG_MAPS, labelSelector: 'set=many' };
    const all = reader.until([query], ([found]) => found.length === names.length || undefined, WAIT_OPTIONS);
    await pMap(names, (name) => writer.create(buildConfigMap(name, {}, { set: 'many' })), {
      concurrency: 16,
    });
    expect(await all).toBe(true);
  });
});

describe('on a server with frequent etcd compaction', () => {
  const path = '/api/v1/namespaces/default/configmaps';
  let compactingCluster;
  beforeAll(async () => {
    const apiServerFlags = ['--etcd-compaction-interval=200ms', '--watch-cache=false'];
    compactingCluster = await startCluster({ controllers: false, apiServerFlags });
    for (const name of ['a', 'b', 'c']) await compactingCluster.api.create(path, buildConfigMap(name));
    return compactingCluster.stop;
  });
  /** Waits until the current revision is compacted, and returns a continue token from before that. */
  async function waitForCompaction() {
    const token = (await compactingCluster.api.get(`${path}?limit=1`)).metadata.continue;
    await expect
      .poll(() =>
        compactingCluster.api.get(`${path}?limit=1&continue=${token}`).catch(({ status }) => status),
      )
      .toBe(410);
    return token;
  }

  test('a list continues from an expired token', async () => {
    const after = await waitForCompaction();
    const rest = await openClient(compactingCluster.kubeconfig()).reader.listAll(CONFIG_MAPS, {
      after,
      limit: 1,
    });
    expect(rest.map(({ metadata }) => metadata.name)).toEqual(['b', 'c']);
  });

  test('a wait lists again if its watch starts from a compacted revision', async () => {
    const { promise: blocked, resolve: release } = Promise.withResolvers();
    const gateway = await startGateway(compactingCluster, ({ url }) =>
      url.includes('watch=') ? blocked : undefined,
    );
    onTestFinished(gateway.stop);
    let observedNames;
    const decide = ([found]) =>
      (observedNames = found.map(({ metadata }) => metadata.name)).includes('c') ? undefined : observedNames;
    const done = openClient(gateway.kubeconfig).reader.until([CONFIG_MAPS], decide, WAIT_OPTIONS);
    await expect.poll(() => observedNames).toContain('c');
    await compactingCluster.api.delete(`${path}/c`);
    await waitForCompaction();
    release();
    expect(await done).toEqual(['a', 'b']);
    const isFullList = ({ verb, uri }) => verb === 'list' && !/limit=1\b/.test(uri);
    await expect.poll(async () => (await compactingCluster.requests()).filter(isFullList)).toHaveLength(2);
  });
});

describe('waiting', () => {
  test('evaluates once with a timeout of 0, and rejects on abort', async () => {
    expect(await reader.until([CONFIG_MAPS], ([found]) => found.length, { timeout: 0 })).toBeGreaterThan(0);
    expect(await reader.until([CONFIG_MAPS], () => undefined, { timeout: 0 })).toBeUndefined();
    const stop = new AbortController();
    const waiting = reader.until([CONFIG_MAPS], () => stop.abort(new Error('stopped')), {
      ...WAIT_OPTIONS,
      signal: stop.signal,
    });
    await expect(waiting).rejects.toThrow('stopped');
  });

  test.each(['cut', 'silence'])('a wait survives the connection fault %s', async (fault) => {
    const { relay, reader: relayedReader } = await relayed({ timeouts: { connect: 2000, watch: 1000 } });
    const { done } = await watching(relayedReader, fault);
    relay[fault]();
    await create(fault);
    expect(await done).toBe(fault);
  });
});
