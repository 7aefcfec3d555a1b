import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  hasConversionWebhook,
  ViolationCollector,
  planObjectValidations,
  describeNewerCrd,
  planCrd,
  buildRevertedCrd,
  planCrdMigration,
  planReversibleMigration,
  getStorageVersion,
  getStoredVersions,
  buildDryRunCrd,
} from '#objects';

const TEXT = { type: 'string' };
const WEBHOOK = { strategy: 'Webhook', webhook: { clientConfig: { url: 'https://hook.example' } } };

const buildSchema = (properties, rest = {}) => ({ type: 'object', properties, ...rest });
const buildNamedSchema = (...names) => buildSchema(Object.fromEntries(names.map((name) => [name, TEXT])));

function buildCrd({
  versions = ['v1'],
  storage = versions[0],
  spec = buildNamedSchema('a'),
  root = { spec },
  annotations,
  ...rest
}) {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'things.example.com', annotations },
    spec: {
      group: 'example.com',
      scope: 'Cluster',
      names: { kind: 'Thing', plural: 'things' },
      versions: versions.map((name) => ({
        name,
        served: true,
        storage: name === storage,
        schema: { openAPIV3Schema: buildSchema(root) },
      })),
      ...rest,
    },
  };
}

function getRefusalCodes(live, target, content) {
  const collector = new ViolationCollector();
  collector.validateObject(
    { kind: 'Thing', metadata: { name: 't' }, ...content },
    planObjectValidations(live, [target]),
    new Set(),
  );
  return collector.getRefusals(live).map(({ code }) => code);
}

describe('migration plans', () => {
  const anyCrd = fc
    .tuple(fc.shuffledSubarray(['v1', 'v2', 'v3'], { minLength: 1 }), fc.boolean(), fc.nat(2))
    .map(([versions, webhook, stored]) => ({
      ...buildCrd({ versions, conversion: webhook ? WEBHOOK : undefined }),
      status: { storedVersions: versions.slice(0, stored + 1) },
    }));
  const listVersions = (crd) => crd.spec.versions.map(({ name }) => name).sort();

  /** Applies the plan, and asserts that every stored version stays readable. */
  function applyMigration(live, { migrateTo, swap, result }) {
    const stored = migrateTo ? [migrateTo] : getStoredVersions(live);
    expect(listVersions(result)).toEqual(expect.arrayContaining(stored));
    if (migrateTo && !swap) expect(listVersions(live)).toContain(migrateTo);
    if (hasConversionWebhook(live) && !hasConversionWebhook(result)) expect(stored).toHaveLength(1);
    expect(result.spec.versions.filter(({ storage }) => storage)).toHaveLength(1);
    return { ...result, status: { storedVersions: [...new Set([...stored, getStorageVersion(result)])] } };
  }

  test('any hop reaches its target, and its rollback serves the old versions, after either phase', () => {
    const property = fc.property(anyCrd, anyCrd, (live, target) => {
      const { needsFinalize, rollback } = planCrd(live, target);
      const applied = applyMigration(live, planReversibleMigration(live, target));
      if (!planCrdMigration(live, target).swap)
        expect(listVersions(live)).toContain(getStorageVersion(applied));
      const finalized = needsFinalize ? applyMigration(applied, planCrdMigration(applied, target)) : applied;
      expect(finalized.spec.versions).toEqual(target.spec.versions);
      expect(planCrd(applied, target)).toMatchObject({ writes: false, needsFinalize });
      expect(planCrd(finalized, target)).toMatchObject({ writes: false, needsFinalize: false });

      for (const state of [live, applied, finalized]) {
        const rolledBack = applyMigration(state, planCrdMigration(state, buildRevertedCrd(state, rollback)));
        expect(listVersions(rolledBack)).toEqual(
          hasConversionWebhook(live) || hasConversionWebhook(state)
            ? listVersions(live)
            : expect.arrayContaining(listVersions(live)),
        );
        expect(hasConversionWebhook(rolledBack)).toBe(hasConversionWebhook(live));
      }
    });
    return fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test('a changed scope, and a CRD with no storage version, are refused', () => {
    expect(planCrd(buildCrd({}), buildCrd({ scope: 'Namespaced' })).refusals).toMatchObject([
      { code: 'conflict' },
    ]);
    for (const broken of [buildCrd({ storage: 'none' }), { ...buildCrd({}), spec: null }]) {
      expect(planCrd(buildCrd({}), broken).refusals).toMatchObject([{ code: 'invalid-object' }]);
    }
  });
});

describe('stored objects', () => {
  test('status is left to the controller', () => {
    const [live, target] = [buildNamedSchema('a'), buildNamedSchema()].map((status) =>
      buildCrd({ root: { status } }),
    );
    expect(getRefusalCodes(live, target, { status: { a: 'x' } })).toEqual([]);
  });

  test('fields that a legacy CRD preserved are lost when pruning begins', () => {
    const legacy = buildCrd({ preserveUnknownFields: true });
    expect(getRefusalCodes(legacy, buildCrd({}), { spec: { a: 'x', extra: 1 } })).toEqual(['data-loss']);
    expect(
      getRefusalCodes(legacy, buildCrd({ spec: buildNamedSchema(), preserveUnknownFields: true }), {
        spec: { a: 'x' },
      }),
    ).toEqual([]);
  });

  test.each(['self.a == oldSelf.a', 'isURL(self.a)', 'self.a < self.b', 'not CEL at all'])(
    'the rule %s gives no verdict',
    (rule) => {
      const times = { a: { ...TEXT, format: 'duration' }, b: { ...TEXT, format: 'duration' } };
      const target = buildCrd({ spec: buildSchema(times, { 'x-kubernetes-validations': [{ rule }] }) });
      expect(
        getRefusalCodes(buildCrd({ spec: buildSchema(times) }), target, { spec: { a: '5s', b: '10s' } }),
      ).toEqual([]);
    },
  );

  test('a pattern that would backtrack exponentially is evaluated', () => {
    const target = buildCrd({ spec: buildSchema({ a: { ...TEXT, pattern: '^(a+)+$' } }) });
    expect(getRefusalCodes(buildCrd({}), target, { spec: { a: `${'a'.repeat(5000)}!` } })).toEqual([
      'invalid-object',
    ]);
  });
});

describe('a CRD that another product shares', () => {
  const buildAnnotatedCrd = (version, key = 'example.com/bundle-version') =>
    buildCrd({ annotations: { [key]: version } });
  const buildGeneratedCrd = (version) => buildAnnotatedCrd(version, 'controller-gen.kubebuilder.io/version');
  const buildCrdWithFields = (...names) => buildCrd({ spec: buildNamedSchema(...names) });
  const buildCrdWithVersions = (...versions) => buildCrd({ versions });

  test.each([
    [
      'a later version annotation',
      buildAnnotatedCrd('v1.10.0'),
      buildAnnotatedCrd('v1.8.0'),
      buildAnnotatedCrd('v1.9.0'),
    ],
    [
      'a later API version',
      buildCrdWithVersions('v1beta1', 'v1'),
      buildCrdWithVersions('v1alpha1'),
      buildCrdWithVersions('v1beta1'),
    ],
    [
      'all the new fields and more',
      buildCrdWithFields('a', 'b', 'c'),
      buildCrdWithFields('a'),
      buildCrdWithFields('a', 'b'),
    ],
    [
      'more fields than a release that first adds it',
      buildCrdWithFields('a', 'b'),
      undefined,
      buildCrdWithFields('a'),
    ],
  ])('is newer if it has %s', (_, live, base, next) => {
    expect(describeNewerCrd(live, base, next)).toContain('stays as it is');
  });

  test.each([
    [
      'the version annotation of the installed release',
      buildAnnotatedCrd('v2.0.0'),
      buildAnnotatedCrd('v2.0.0'),
      buildAnnotatedCrd('v1.9.0'),
    ],
    [
      'a later controller-gen',
      buildGeneratedCrd('v0.19.0'),
      buildGeneratedCrd('v0.1.0'),
      buildGeneratedCrd('v0.2.0'),
    ],
    [
      'a version that the release drops',
      buildCrdWithVersions('v1', 'v2'),
      buildCrdWithVersions('v1', 'v2'),
      buildCrdWithVersions('v1'),
    ],
    [
      'an older version left over',
      buildCrdWithVersions('v1alpha1', 'v1'),
      buildCrdWithVersions('v1'),
      buildCrdWithVersions('v1', 'v2'),
    ],
    [
      'a field that the release drops',
      buildCrdWithFields('a', 'b'),
      buildCrdWithFields('a', 'b'),
      buildCrdWithFields('a'),
    ],
    [
      'a local field, and is missing a new one',
      buildCrdWithFields('a', 'local'),
      buildCrdWithFields('a'),
      buildCrdWithFields('a', 'b'),
    ],
  ])('is not newer if it has %s', (_, live, base, next) => {
    expect(describeNewerCrd(live, base, next)).toBeUndefined();
  });
});

test('a dry run sends only the fields that changed, with all that their rules refer to', () => {
  const buildRuleSchema = (...names) => ({
    ...buildNamedSchema(...names),
    'x-kubernetes-validations': [{ rule: 'has(self.a)' }],
  });
  const known = buildCrd({
    spec: buildSchema({
      same: buildNamedSchema('a'),
      plain: buildNamedSchema('a'),
      ruled: buildRuleSchema('a'),
    }),
  });
  const target = buildCrd({
    spec: buildSchema({
      same: buildNamedSchema('a'),
      plain: buildNamedSchema('a', 'b'),
      ruled: buildRuleSchema('a', 'b'),
    }),
  });
  expect(buildDryRunCrd(known, target).spec.versions[0].schema.openAPIV3Schema).toEqual(
    buildSchema({ spec: buildSchema({ plain: buildNamedSchema('b'), ruled: buildRuleSchema('a', 'b') }) }),
  );
});
