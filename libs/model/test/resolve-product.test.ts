import { expect, it } from 'vitest';
import { resolveProduct } from '#model';

const source = { directory: './mesh', releases: { 'v1.0.0': 'a'.repeat(64) } };
const presets = new Map([
  ['single', { kustomize: 'config', namespace: 'mesh', skip: ['v1.0.1'], defaults: { a: '1', b: '2' } }],
  ['split', { parts: [{ name: 'host', ignore: ['StatefulSet/etcd'] }] }],
]);
const resolveSpec = (spec) => resolveProduct({ metadata: { name: 'mesh' }, spec }, presets);

it('creates one part named main for a Product without parts', () => {
  expect(resolveSpec({ source, files: ['a.yaml'] })).toEqual({
    name: 'mesh',
    skip: [],
    stops: [],
    variables: {},
    defaults: {},
    parts: [{ name: 'main', source, files: ['a.yaml'], requires: [], maxSkew: 1 }],
  });
});

it('gives parts the top-level scalars as defaults, and the lists before their own', () => {
  const partFields = { ...source, directory: './agent' };
  const { parts } = resolveSpec({
    source,
    namespace: 'mesh',
    keep: ['--a'],
    requires: { kubernetes: '>=1.29' },
    parts: [
      { name: 'host' },
      {
        name: 'agent',
        source: partFields,
        namespace: 'agents',
        keep: ['--b'],
        requires: [{ x: '1.x' }],
        maxSkew: 2,
      },
    ],
  });
  expect(parts).toEqual([
    {
      name: 'host',
      source,
      namespace: 'mesh',
      keep: ['--a'],
      requires: [{ kubernetes: '>=1.29' }],
      maxSkew: 1,
    },
    {
      name: 'agent',
      source: partFields,
      namespace: 'agents',
      keep: ['--a', '--b'],
      requires: [{ kubernetes: '>=1.29' }, { x: '1.x' }],
      maxSkew: 2,
    },
  ]);
});

it('lets fields beside a preset override it, and variables key by key', () => {
  const product = resolveSpec({
    preset: 'single',
    source,
    skip: [],
    files: ['ha.yaml'],
    defaults: { b: '3' },
  });
  expect(product).toMatchObject({ skip: [], defaults: { a: '1', b: '3' } });
  expect(product.parts).toEqual([
    { name: 'main', source, namespace: 'mesh', files: ['ha.yaml'], requires: [], maxSkew: 1 },
  ]);
});

it("keeps what a preset's parts ignore when the user ignores more", () => {
  const { parts } = resolveSpec({ preset: 'split', source, ignore: ['Job/x'] });
  expect(parts[0].ignore).toEqual(['Job/x', 'StatefulSet/etcd']);
});

it.each([
  [{ preset: 'singel', source }, 'spec.preset: no preset is named "singel"; did you mean "single"?'],
  [{ preset: 'constructor', source }, 'the presets are single, split'],
  [{ preset: 'single' }, 'spec.source: is required'],
  [{ source: { directory: './mesh' } }, '"./mesh" contains no release. The hub opens no path'],
  [{ source, parts: [{ name: 'a' }, { name: 'a' }] }, 'spec.parts[1].name: an earlier part has this name'],
  [
    { source, parts: [{ name: 'a', patches: [{ path: 'p.yaml' }] }] },
    'spec.parts[0].patches[0]: needs its text',
  ],
])('refuses %j', (spec, message) => {
  expect(() => resolveSpec(spec)).toThrow(message);
});
