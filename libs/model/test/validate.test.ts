import { expect, it } from 'vitest';
import { clusterSchema, findClosestMatch, productSchema, rolloutSchema, validateSchema } from '#model';

const buildResource = (kind, spec, metadata = { name: 'a' }) => ({
  apiVersion: 'fleetstep/v1',
  kind,
  metadata,
  spec,
});

function getValidationError(schema, value) {
  try {
    validateSchema(schema, value);
  } catch (error) {
    return error;
  }
  throw new Error('It was accepted');
}

it.each([
  [{ clusterSelecter: 'a=b' }, 'spec.clusterSelecter: unknown field; did you mean "clusterSelector"?'],
  [{ selector: 'a=b' }, 'spec.selector: unknown field; did you mean "clusterSelector"?'],
  [{ stages: [{ name: 'a', sock: '1m' }] }, 'spec.stages[0].sock: unknown field; did you mean "soak"?'],
  [
    { stages: [{ name: 'a', zzzzzz: 1 }] },
    'spec.stages[0].zzzzzz: unknown field; the fields here are name, ',
  ],
  [{ to: 1.1 }, 'spec.to: must be text; put it in quotes'],
  [{ product: undefined }, 'spec.product: is required'],
  [{ to: '' }, 'spec.to: must not be empty'],
  [{ onFailure: 'stop' }, 'spec.onFailure: must be rollback or halt'],
  [{ canary: 'no' }, 'spec.canary: must be true or false'],
  [{ maxFailures: -1 }, 'spec.maxFailures: must be at least 0'],
  [{ concurrency: true }, 'spec.concurrency: must be a count such as 5, or a percentage such as 20%'],
  [{ concurrency: '120%' }, 'spec.concurrency: must be a count such as 5, or a percentage such as 20%'],
  [{ concurrency: 0 }, 'spec.concurrency: must be at least 1'],
  [{ hopTimeout: '10' }, 'spec.hopTimeout: must be a duration such as 90s'],
  [{ clusterSelector: 'a:b' }, 'spec.clusterSelector: "a:b" in the selector'],
])('explains %j', (fields, message) => {
  const rollout = buildResource('Rollout', { product: 'p', to: '1.2', ...fields });
  expect(getValidationError(rolloutSchema, rollout).message).toContain(message);
});

it('reports a misspelled field before the missing field', () => {
  expect(
    getValidationError(rolloutSchema, buildResource('Rollout', { prodcut: 'p', to: '1' })).issues,
  ).toEqual([
    { path: ['spec', 'prodcut'], message: 'unknown field; did you mean "product"?' },
    { path: ['spec', 'product'], message: 'is required' },
  ]);
});

it('reports the issues of the branch of a union that has the right type', () => {
  const getMessage = (requires) =>
    getValidationError(productSchema, buildResource('Product', { requires })).message;
  expect(getMessage([{ kubernetes: 'recent' }])).toMatch(
    /^spec.requires\[0\].kubernetes: must be a version range/,
  );
  expect(getMessage('1.2')).toBe('spec.requires: must be a mapping or a list');
});

it('explains an invalid label key', () => {
  const cluster = buildResource('Cluster', { kubeconfig: 'x' }, { name: 'a', labels: { 'a b': 'c' } });
  expect(getValidationError(clusterSchema, cluster).message).toMatch(
    /^metadata.labels.a b: must be a Kubernetes label key/,
  );
});

it('quotes no value, and reports at most 20 issues', () => {
  const variables = Object.fromEntries(Array.from({ length: 500 }, (_, n) => [`v${n}`, ['hunter2']]));
  const error = getValidationError(clusterSchema, buildResource('Cluster', { kubeconfig: 'x', variables }));
  expect(error.issues).toHaveLength(20);
  expect(error.message).not.toContain('hunter2');
});

it('suggests only close matches', () => {
  expect(findClosestMatch('Files', ['name', 'files'])).toBe('files');
  expect(findClosestMatch('replicas', ['name', 'files'])).toBeUndefined();
  expect(findClosestMatch('id', ['to'])).toBeUndefined();
});
