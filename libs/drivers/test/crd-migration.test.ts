import pMap from 'p-map';
import { afterAll, beforeAll, describe, test, vi } from 'vitest';
import { waitFor } from '#sandbox';
import {
  createVersionedCrd,
  createObjectSchema,
  NUMBER,
  startConversionWebhook,
  startCrdHarness,
  TEXT,
} from './crd-support.js';

// Each migration mostly waits for the API server's grace period for the old storage version.
vi.setConfig({ maxConcurrency: 20 });

let harness;
beforeAll(async () => void (harness = await startCrdHarness()));
afterAll(() => harness.stop());

const SIZE = createObjectSchema({ size: NUMBER, note: TEXT });
const REPLICAS = createObjectSchema({ replicas: NUMBER, note: TEXT });

/** A CRD whose storage version is v2, with an object that is still stored in etcd as v1. */
async function withOldObject(group, next, conversion?) {
  await harness.hop(createVersionedCrd(group, { 'v1*': SIZE }));
  const crd = createVersionedCrd(group, { v1: SIZE, 'v2*': next }, conversion);
  await harness.serverSideApply(crd, 'v1', 'old', { size: 3, note: 'kept' }, 'gitops');
  await harness.hop(crd);
  return crd;
}

const getSpec = (crd, version, name) =>
  waitFor('the object', () =>
    harness.read(crd, version, name).then(
      ({ spec }) => spec,
      () => undefined,
    ),
  );

describe.concurrent('without a webhook', () => {
  test('the storage version is switched last, and the rollback keeps the newer schema', async ({
    expect,
  }) => {
    const old = createVersionedCrd('last', { 'v1*': createObjectSchema({ size: NUMBER }) });
    const next = createVersionedCrd('last', { v1: SIZE, 'v2*': SIZE });
    old.metadata.annotations = { release: '1' };
    next.metadata.annotations = { release: '2', added: 'yes' };
    await harness.hop(old);
    const { rollback, needsFinalize } = await harness.apply(next);
    expect([needsFinalize, await harness.shape(old)]).toEqual([true, 'v1* v2, stored v1, None']);
    expect(JSON.stringify(rollback)).not.toContain('openAPIV3Schema');
    await expect
      .poll(
        async () => (await harness.serverSideApply(old, 'v1', 'a', { note: 'new' }, 'me').catch(String)).spec,
      )
      .toBeDefined();

    await harness.revert(rollback);
    expect((await harness.live(old)).metadata.annotations).toEqual({ release: '1' });
    expect(await getSpec(old, 'v1', 'a')).toEqual({ note: 'new' });
    await harness.hop(next);
    expect(await harness.shape(old)).toBe('v1 v2*, stored v1 v2, None');
    expect(await harness.apply(next)).toMatchObject({ writes: false, needsFinalize: false });
  });

  test('a stored version is dropped after its objects are migrated, with no field changed', async ({
    expect,
  }) => {
    const crd = await withOldObject('drop', SIZE);
    const before = await harness.read(crd, 'v1', 'old');
    const next = createVersionedCrd('drop', { 'v2*': SIZE });
    expect(await harness.check(next)).toEqual([]);
    await harness.hop(next);
    expect(await harness.shape(crd)).toBe('v2*, stored v2, None');

    const after = await harness.read(crd, 'v2', 'old');
    expect(after).toMatchObject({ spec: before.spec, metadata: { uid: before.metadata.uid, generation: 1 } });
    expect(JSON.stringify(after.metadata.managedFields)).not.toContain('example.com/v1');
    // Server-side apply still works, and its manager still owns what it set.
    expect((await harness.serverSideApply(crd, 'v2', 'old', { size: 4 }, 'gitops')).spec).toEqual({
      size: 4,
    });
  });

  test('a version that was only served is cleared from managedFields, and no other object is written', async ({
    expect,
  }) => {
    const crd = createVersionedCrd('served', { v1: SIZE, 'v2*': SIZE });
    await harness.hop(crd);
    await harness.serverSideApply(crd, 'v1', 'old', { size: 1 }, 'gitops');
    await harness.serverSideApply(crd, 'v2', 'new', { size: 1 }, 'gitops');
    await harness.hop(createVersionedCrd('served', { 'v2*': SIZE }));
    expect(
      (await harness.requestsFor(crd)).filter(({ verb }) => verb === 'patch').map(({ name }) => name),
    ).toEqual(['old']);
    expect((await harness.serverSideApply(crd, 'v2', 'old', { note: 'x' }, 'other')).spec).toEqual({
      size: 1,
      note: 'x',
    });
  });

  test('a dropped storage version stays until the hop is healthy, and the rollback serves it again', async ({
    expect,
  }) => {
    const old = createVersionedCrd('held', { 'v1*': SIZE, v2: SIZE });
    const next = createVersionedCrd('held', { 'v2*': SIZE });
    await harness.hop(old);
    await harness.create(old, 'v1', 'a', { size: 1 });
    const { rollback } = await harness.apply(next);
    expect(await harness.shape(old)).toBe('v1* v2, stored v1, None');
    await harness.settle(next);
    expect(await harness.shape(old)).toBe('v2*, stored v2, None');
    await harness.revert(rollback);
    expect(await getSpec(old, 'v1', 'a')).toEqual({ size: 1 });
  });

  test('the storage version is not switched if it would lose a field that was set after the check', async ({
    expect,
  }) => {
    const next = createVersionedCrd('late', { v1: SIZE, 'v2*': REPLICAS });
    await harness.hop(createVersionedCrd('late', { 'v1*': SIZE }));
    await harness.apply(next);
    await harness.create(next, 'v1', 'a', { size: 1 });
    await expect(harness.settle(next)).rejects.toMatchObject({ refusal: { code: 'data-loss' } });
    expect(await harness.shape(next)).toBe('v1* v2, stored v1, None');
  });

  test('the only version of a CRD is replaced if there are no objects, and refused if there are', async ({
    expect,
  }) => {
    const [old, next] = [
      createVersionedCrd('swap', { 'v1*': SIZE }),
      createVersionedCrd('swap', { 'v2*': REPLICAS }),
    ];
    await harness.hop(old);
    await harness.create(old, 'v1', 'a', { size: 1 });
    expect(await harness.check(next)).toEqual([
      { code: 'stored-version', message: expect.stringContaining('Thing/a') },
    ]);
    await expect(harness.apply(next)).rejects.toMatchObject({ refusal: { code: 'stored-version' } });
    expect(await harness.shape(old)).toBe('v1*, stored v1, None');

    await harness.cluster.api.delete(harness.path(old, 'v1', 'a'));
    expect(await harness.check(next)).toEqual([]);
    const { rollback } = await harness.hop(next);
    expect(await harness.shape(old)).toBe('v2*, stored v2, None');
    await harness.revert(rollback);
    expect(await harness.shape(old)).toBe('v1*, stored v1, None');
  });

  test('an object that is created during a version replacement aborts it, and stays intact', async ({
    expect,
  }) => {
    const [old, next] = [
      createVersionedCrd('race', { 'v1*': SIZE }),
      createVersionedCrd('race', { 'v2*': REPLICAS }),
    ];
    await harness.hop(old);
    const writer = harness.connection.writer(() => {});
    let racingWriter;
    const update = async (...request) => {
      await (racingWriter ??= harness.create(old, 'v1', 'a', { size: 1 }));
      return writer.update(...request);
    };
    await expect(harness.apply(next, { writer: { ...writer, update } })).rejects.toThrow('Thing/a');
    expect(await harness.shape(old)).toMatch(/^v1\* /);
    expect(await getSpec(old, 'v1', 'a')).toEqual({ size: 1 });
  });

  test('an interrupted migration resumes from its last page, and trims storedVersions only at the end', async ({
    expect,
  }) => {
    const old = createVersionedCrd('paged', { 'v1*': SIZE, v2: SIZE });
    const next = createVersionedCrd('paged', { 'v2*': SIZE });
    await harness.hop(old);
    await pMap(
      Array.from({ length: 560 }, (_, size) => size),
      (size) => harness.create(old, 'v1', `t${size}`, { size }),
      { concurrency: 32 },
    );
    await harness.apply(next);

    let writes = 0;
    const crashingWriter = harness.connection.writer(() => {
      if (++writes > 520) throw new Error('lease lost');
    });
    await expect(harness.settle(next, { writer: crashingWriter })).rejects.toThrow('lease lost');
    expect(await harness.shape(old)).toBe('v1 v2*, stored v1 v2, None');

    const reports = [];
    writes = 0;
    await harness.apply(next, { writer: crashingWriter, report: (line) => reports.push(line) });
    expect(writes).toBeLessThan(100);
    expect(reports).toContain('Migrated 560 of 560 things.paged.example.com to v2');
    expect(await harness.shape(old)).toBe('v2*, stored v2, None');
    expect((await harness.live(old)).status.conditions.map(({ type }) => type)).toEqual([
      'NamesAccepted',
      'Established',
    ]);
    // One object left in v1 would make the whole list fail.
    const { items } = await harness.cluster.api.get(harness.path(old, 'v2'));
    expect(items.filter(({ metadata, spec }) => metadata.name === `t${spec.size}`)).toHaveLength(560);
  });

  test('an object that cannot be rewritten is named, and its version stays', async ({ expect }) => {
    const crd = await withOldObject('denied', SIZE);
    const hook = await harness.cluster.serveWebhook('denied.demo.svc', { deny: () => 'frozen' });
    const rules = [
      { apiGroups: [crd.spec.group], apiVersions: ['*'], resources: ['*'], operations: ['UPDATE'] },
    ];
    const clientConfig = { url: hook.url, caBundle: hook.caBundle };
    await harness.cluster.api.create(
      '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
      {
        metadata: { name: 'denied' },
        webhooks: [
          {
            name: 'deny.example.com',
            admissionReviewVersions: ['v1'],
            sideEffects: 'None',
            clientConfig,
            rules,
          },
        ],
      },
    );
    const attempt = () => harness.cluster.api.patch(`${harness.path(crd, 'v1', 'old')}?dryRun=All`, {});
    await expect.poll(() => attempt().catch(String)).toMatch('frozen');
    await expect(harness.hop(createVersionedCrd('denied', { 'v2*': SIZE }))).rejects.toThrow(
      /Thing\/old cannot be rewritten.*frozen/,
    );
    expect(await harness.shape(crd)).toBe('v1 v2*, stored v1 v2, None');
  });
});

describe.concurrent('with a conversion webhook', () => {
  test('a field that the webhook moves is not data loss, and objects are migrated before the webhook is removed', async ({
    expect,
  }) => {
    const hook = await startConversionWebhook(harness, 'ends');
    const crd = await withOldObject('ends', REPLICAS, hook.conversion());
    const next = createVersionedCrd('ends', { 'v1-': SIZE, 'v2*': REPLICAS });
    expect(await harness.check(next)).toEqual([]);
    expect(
      await harness.check(createVersionedCrd('ends', { 'v2*': createObjectSchema({ note: TEXT }) })),
    ).toMatchObject([{ code: 'data-loss', message: expect.stringContaining('spec.replicas') }]);
    await harness.apply(next);
    hook.up = false;
    expect(await harness.shape(crd)).toBe('v1- v2*, stored v2, None');
    expect(await getSpec(crd, 'v2', 'old')).toEqual({ replicas: 3, note: 'kept' });
  });

  test('a migration that needs a webhook which is down is refused', async ({ expect }) => {
    const hook = await startConversionWebhook(harness, 'down');
    await harness.hop(createVersionedCrd('down', { 'v1*': SIZE }));
    const crd = createVersionedCrd('down', { 'v1*': SIZE, v2: REPLICAS }, hook.conversion());
    await harness.create(crd, 'v1', 'a', { size: 1 });
    hook.up = false;
    await harness.hop(crd);
    expect(await harness.check(createVersionedCrd('down', { 'v2*': REPLICAS }))).toEqual([
      { code: 'unhealthy', message: expect.stringContaining('Fix its conversion webhook') },
    ]);
  });

  test('a version whose webhook never becomes ready is not stored, and the rollback removes both', async ({
    expect,
  }) => {
    const hook = await startConversionWebhook(harness, 'never');
    hook.up = false;
    const next = createVersionedCrd('never', { v1: SIZE, 'v2*': REPLICAS }, hook.conversion());
    await harness.hop(createVersionedCrd('never', { 'v1*': SIZE }));
    await harness.create(next, 'v1', 'a', { size: 1 });
    expect(await harness.check(next)).toEqual([]);
    const { rollback } = await harness.apply(next);
    expect(await getSpec(next, 'v1', 'a')).toEqual({ size: 1 });
    await expect(harness.settle(next, { timeout: 0 })).rejects.toThrow('cannot be read as v2');

    await harness.revert(rollback);
    expect(await harness.shape(next)).toBe('v1*, stored v1, None');
    expect(await getSpec(next, 'v1', 'a')).toEqual({ size: 1 });
  });

  test('the rollback of a finished hop migrates objects back from the new version', async ({ expect }) => {
    const hook = await startConversionWebhook(harness, 'back');
    const next = createVersionedCrd('back', { v1: SIZE, 'v2*': REPLICAS }, hook.conversion());
    await harness.hop(createVersionedCrd('back', { 'v1*': SIZE }));
    const { rollback } = await harness.hop(next);
    await harness.create(next, 'v2', 'a', { replicas: 2 });
    await harness.revert(rollback);
    hook.up = false;
    expect(await harness.shape(next)).toBe('v1*, stored v1, None');
    expect((await harness.serverSideApply(next, 'v1', 'a', { note: 'x' }, 'me')).spec).toEqual({
      size: 2,
      note: 'x',
    });
  });

  test('an injected CA bundle is kept through Cg==, a release without one, and the rollback', async ({
    expect,
  }) => {
    const hook = await startConversionWebhook(harness, 'injected');
    const release = (caBundle, note) =>
      createVersionedCrd(
        'injected',
        { 'v1*': createObjectSchema({ [note]: TEXT }) },
        hook.conversion(caBundle),
      );
    const getCaBundle = async () =>
      (await harness.live(release('', 'a'))).spec.conversion.webhook.clientConfig.caBundle;
    await harness.hop(release('Cg==', 'a'));
    expect(await getCaBundle()).toBeUndefined();
    const { rollback } = await harness.hop(release('Cg==', 'b'));
    await harness.cluster.api.patch(
      '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.injected.example.com',
      {
        spec: { conversion: hook.conversion() },
      },
    );
    for (const next of [release('Cg==', 'c'), release('', 'd')]) await harness.hop(next);
    await harness.revert(rollback);
    expect(await getCaBundle()).toBe(hook.caBundle);
  });

  test('a CRD that the hop created is kept by the rollback, without its webhook', async ({ expect }) => {
    const hook = await startConversionWebhook(harness, 'created');
    const crd = createVersionedCrd('created', { v1: SIZE, 'v2*': REPLICAS }, hook.conversion());
    const { rollback } = await harness.hop(crd);
    await harness.create(crd, 'v1', 'a', { size: 1 });
    hook.up = false;
    await harness.revert(rollback);
    expect(await harness.shape(crd)).toBe('v2*, stored v2, None');
    expect((await harness.serverSideApply(crd, 'v2', 'a', { note: 'x' }, 'me')).spec).toEqual({
      replicas: 1,
      note: 'x',
    });
  });
});
