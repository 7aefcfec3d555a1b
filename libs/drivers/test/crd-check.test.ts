import { afterAll, beforeAll, describe, test } from 'vitest';
import { createKubeClient } from '#kube';
import { checkCrd, listCrdPermissions } from '../../apply/src/crd/index.js';
import { createVersionedCrd, createObjectSchema, NUMBER, startCrdHarness, TEXT } from './crd-support.js';

let harness;
beforeAll(async () => void (harness = await startCrdHarness()));
afterAll(() => harness.stop());

const ANY = { 'x-kubernetes-preserve-unknown-fields': true };
const list = (items, rest = {}) => ({ type: 'array', items, ...rest });
const map = (additionalProperties) => ({ type: 'object', additionalProperties });
const rule = (text) => ({ 'x-kubernetes-validations': [{ rule: text }] });
const [A, AB] = [createObjectSchema({ a: TEXT }), createObjectSchema({ a: TEXT, b: TEXT })];
const RANGE = { min: NUMBER, 'max-size': { ...NUMBER, default: 5 } };

/** Old schema, new schema, a value that survives, and one that does not. */
const NARROWINGS = {
  'data-loss': {
    field: [AB, A, { a: 'x' }, { b: 'x' }],
    inList: [list(AB), list(A), [{ a: 'x' }], [{ a: 'x' }, { b: 'x' }]],
    inMap: [map(AB), map(A), { k: { a: 'x' } }, { k: { b: 'x' } }],
    mapToFields: [map(TEXT), A, { a: 'x' }, { z: 'x' }],
    noLongerPreserved: [{ type: 'object', ...ANY }, A, { a: 'x' }, { z: { deep: 1 } }],
    declaredInsidePreserved: [
      { type: 'object', ...ANY },
      createObjectSchema({ a: A }, ANY),
      { z: 1, a: { a: 'x' } },
      { a: { z: 1 } },
    ],
    inheritedName: [createObjectSchema({ a: TEXT, constructor: TEXT }), A, { a: 'x' }, { constructor: 'x' }],
  },
  'invalid-object': {
    type: [ANY, NUMBER, 1, 'one'],
    integer: [{ type: 'number' }, NUMBER, 2, 2.5],
    intOrString: [{ 'x-kubernetes-int-or-string': true }, TEXT, '1%', 1],
    enum: [{ ...TEXT, enum: ['a', 'b'] }, { ...TEXT, enum: ['a', 'c'] }, 'a', 'b'],
    pattern: [TEXT, { ...TEXT, pattern: '^(?i)[[:alpha:]]+\\z' }, 'Ab', 'a1'],
    format: [TEXT, { ...TEXT, format: 'date-time' }, '2024-01-01T00:00:00Z', 'noon'],
    maxLength: [TEXT, { ...TEXT, maxLength: 2 }, '😀😀', 'abc'],
    minimum: [{ ...NUMBER, minimum: 0 }, { ...NUMBER, minimum: 1 }, 1, 0],
    exclusive: [{ ...NUMBER, maximum: 5 }, { ...NUMBER, maximum: 5, exclusiveMaximum: true }, 4, 5],
    maxItems: [list(TEXT), list(TEXT, { maxItems: 1 }), ['a'], ['a', 'b']],
    set: [list(TEXT), list(TEXT, { 'x-kubernetes-list-type': 'set' }), ['a', 'b'], ['a', 'a']],
    required: [
      AB,
      createObjectSchema({ a: TEXT, b: TEXT, c: { ...TEXT, default: 'c' } }, { required: ['b', 'c'] }),
      { b: 'x' },
      { a: 'x' },
    ],
    oneOf: [AB, { ...AB, oneOf: [{ required: ['a'] }, { required: ['b'] }] }, { a: 'x' }, { a: 'x', b: 'x' }],
    cel: [
      createObjectSchema({ min: NUMBER }),
      createObjectSchema(RANGE, rule('self.min + 1 <= self.max__dash__size')),
      { min: 4 },
      { min: 5 },
    ],
    celMatches: [
      TEXT,
      { ...TEXT, maxLength: 9, ...rule('self.matches(r"""^[[:digit:]]+\\.$""")') },
      '1.',
      'a.',
    ],
  },
};

describe.concurrent('objects under a narrower schema', () => {
  // The server is queried too, to confirm each result.
  test.for(Object.entries(NARROWINGS))(
    '%s is reported for exactly the objects that the server would prune or reject',
    async ([code, cases], { expect }) => {
      const column = (index) =>
        Object.fromEntries(Object.entries(cases).map(([name, row]) => [name, row[index]]));
      const [old, next] = [0, 1].map((index) =>
        createVersionedCrd(code, { 'v1*': createObjectSchema(column(index)) }),
      );
      await harness.hop(old);
      await harness.create(old, 'v1', 'fine', column(2));
      expect(await harness.check(next)).toEqual([]);

      const violating = Object.entries(column(3));
      for (const [name, value] of violating)
        await harness.create(old, 'v1', name.toLowerCase(), { [name]: value });
      const refusals = await harness.check(next);
      expect(refusals.map((refusal) => refusal.code)).toEqual(violating.map(() => code));
      for (const [name] of violating) {
        const message = expect.stringMatching(
          new RegExp(`spec\\.${name}\\b.* Thing/${name.toLowerCase()}\\. `),
        );
        expect(refusals).toContainEqual(expect.objectContaining({ code, message }));
      }

      await harness.hop(next);
      const createOnServer = (spec) =>
        harness.cluster.api.create(`/apis/${next.spec.group}/v1/things?dryRun=All`, {
          apiVersion: `${next.spec.group}/v1`,
          kind: 'Thing',
          metadata: { name: 'trial' },
          spec,
        });
      for (const [name, value] of violating) {
        const kept = () =>
          createOnServer({ [name]: value }).then(
            ({ spec }) => spec[name],
            ({ status }) => status,
          );
        if (code === 'data-loss') await expect.poll(kept).not.toEqual(value);
        else await expect.poll(kept).toBe(422);
      }
      expect((await createOnServer(column(2))).spec).toMatchObject(column(2));
    },
  );

  test('lists no objects if the schema is only widened', async ({ expect }) => {
    const old = createVersionedCrd('grew', {
      'v1*': createObjectSchema(
        { a: { ...TEXT, maxLength: 5, enum: ['a'] }, n: NUMBER },
        { required: ['a'] },
      ),
    });
    const wider = createObjectSchema({
      a: { ...TEXT, maxLength: 9, enum: ['a', 'b'] },
      n: { type: 'number' },
      b: { ...TEXT, pattern: '^b' },
    });
    await harness.hop(old);
    const next = createVersionedCrd('grew', { v1: wider, 'v2*': wider });
    expect(await harness.check(next)).toEqual([]);
    await harness.hop(next);
    expect(await harness.requestsFor(old)).toEqual([]);
  });

  test('a dropped field that has only its default value is not data loss', async ({ expect }) => {
    const old = createVersionedCrd('default', {
      'v1*': createObjectSchema({ a: TEXT, mode: { ...TEXT, default: 'auto' } }),
    });
    await harness.hop(old);
    await harness.create(old, 'v1', 'plain', { a: 'x' });
    expect(await harness.check(createVersionedCrd('default', { 'v1*': A }))).toEqual([]);
    await harness.create(old, 'v1', 'chosen', { mode: 'manual' });
    expect(await harness.check(createVersionedCrd('default', { 'v1*': A }))).toEqual([
      {
        code: 'data-loss',
        message: expect.stringContaining('lacks spec.mode, which would be dropped from Thing/chosen. '),
        accept: {
          code: 'data-loss',
          object: `CustomResourceDefinition/${old.metadata.name}`,
          path: 'spec.mode',
        },
      },
    ]);
  });

  test('a loss in a later hop, or in a new storage version, is found before the first', async ({
    expect,
  }) => {
    const old = createVersionedCrd('later', { 'v1*': AB });
    await harness.hop(old);
    for (let count = 0; count < 7; count++) await harness.create(old, 'v1', `t${count}`, { b: 'secret' });
    const refusals = await harness.check(
      createVersionedCrd('later', { 'v1*': AB, v2: A }),
      createVersionedCrd('later', { v1: AB, 'v2*': A }),
    );
    expect(refusals).toMatchObject([
      {
        code: 'data-loss',
        message: expect.stringMatching(/schema of v1\.2\.0 lacks .*Thing\/t4 and 2 more/),
      },
    ]);
    expect(refusals[0].message).not.toContain('secret');
  });

  test('a field that exists only in the dropped version is data loss', async ({ expect }) => {
    const old = createVersionedCrd('hidden', { 'v1*': AB, v2: A });
    await harness.hop(old);
    await harness.create(old, 'v1', 'old', { b: 'x' });
    await harness.cluster.apply([createVersionedCrd('hidden', { v1: AB, 'v2*': A })]);
    expect(await harness.check(createVersionedCrd('hidden', { 'v2*': A }))).toMatchObject([
      { code: 'data-loss' },
    ]);
  });

  test('objects that cannot be listed are not assumed to be safe', async ({ expect }) => {
    const old = createVersionedCrd('locked', { 'v1*': AB, v2: AB });
    await harness.hop(old);
    const restricted = createKubeClient(harness.cluster.kubeconfig('restricted'));
    const [live, targets] = [await harness.live(old), [createVersionedCrd('locked', { 'v2*': A })]];
    expect(await checkCrd(restricted.reader, live, targets, ['v1.1.0'])).toMatchObject([
      { code: 'forbidden', message: expect.stringContaining('before v1.1.0') },
    ]);
    const denied = await restricted.reader.findDeniedAccess(listCrdPermissions(live, targets));
    expect(denied.map(({ verb, resource }) => `${verb} ${resource}`)).toContain('patch things');
    await restricted.close();
  });
});

describe.concurrent('the CRD itself', () => {
  test('is refused in any hop if the server rejects it, and is dry-run once if valid', async ({ expect }) => {
    const old = createVersionedCrd('trial', { 'v1*': createObjectSchema({ a: TEXT, inner: AB }) });
    const good = createVersionedCrd('trial', {
      'v1*': createObjectSchema({ a: TEXT, inner: { ...AB, ...rule('self.a != self.b') } }),
    });
    const bad = createVersionedCrd('trial', {
      'v1*': createObjectSchema({ a: TEXT, inner: { ...AB, ...rule('self.missing') } }),
    });
    await harness.hop(old);
    expect(await harness.check(good, bad)).toEqual([
      { code: 'invalid-object', message: expect.stringMatching(/in v1\.2\.0: .*undefined field 'missing'/s) },
    ]);
    await Promise.all([harness.check(good), harness.check(good)]);
    const dryRuns = (await harness.cluster.requests()).filter(
      ({ name, dryRun }) => dryRun && name === old.metadata.name,
    );
    expect(dryRuns.length).toBeLessThanOrEqual(2);
    expect(dryRuns.length).toBeGreaterThan(0);
    expect((await harness.live(old)).metadata.generation).toBe(1);
  });

  test('an object that is written immediately after it keeps the new fields', async ({ expect }) => {
    // The larger the schema, the longer the server takes to load it.
    const padding = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`p${index}`, TEXT]));
    const release = (field) =>
      createVersionedCrd('lag', { 'v1*': createObjectSchema({ ...padding, [field]: TEXT }) });
    const writer = harness.connection.writer(() => {});
    await harness.hop(release('first'));
    let object = await harness.create(release('first'), 'v1', 'a', {});
    for (const field of ['a', 'b', 'c', 'd', 'e', 'f']) {
      await harness.apply(release(field));
      object = await writer.update({ ...object, spec: { [field]: 'x' } });
      expect(object.spec).toEqual({ [field]: 'x' });
    }
  });

  test('is written if larger than 256 KiB, and loses the client-side annotation', async ({ expect }) => {
    await harness.cluster.apply([createVersionedCrd('large', { 'v1*': A })]);
    const next = createVersionedCrd('large', { 'v1*': { ...A, description: 'x'.repeat(300_000) } });
    next.metadata = (await harness.live(next)).metadata;
    await harness.hop(next);
    expect((await harness.live(next)).metadata).not.toHaveProperty('annotations');
  });
});
