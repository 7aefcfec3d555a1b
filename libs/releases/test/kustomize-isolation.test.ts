import { expect, it } from 'vitest';
import { collectBuildInputs } from '../src/kustomize/references.js';

const collectInputs = (kustomization, others = {}) =>
  collectBuildInputs(
    new Map(
      Object.entries({ 'app/kustomization.yaml': kustomization, ...others }).map(([path, text]) => [
        path,
        Buffer.from(text),
      ]),
    ),
    'app',
    false,
  );
const URL = 'https://example.invalid/a.yaml';

it.each([
  `resources: [${URL}]`,
  `Resources: [${URL}]`,
  'bases: [github.com/example/app//config]',
  'components: [git@example.invalid:app.git]',
  'resources: [../../other]',
  'resources: [/srv/app]',
  `patches: [{path: "${URL}"}]`,
  `patchesStrategicMerge: [${URL}]`,
  `configMapGenerator: [{name: a, files: [key=${URL}]}]`,
  'secretGenerator: [{name: a, envs: [../../.env]}]',
  `openapi: {path: "${URL}"}`,
  `transformers: ["apiVersion: builtin\\nkind: PatchTransformer\\npath: ${URL}"]`,
  'transformers: [plugin.yaml]',
  'resources: [../base]',
])('refuses %s', (kustomization) => {
  const others = {
    'app/plugin.yaml': `apiVersion: builtin\nkind: PatchTransformer\npath: ${URL}`,
    'base/kustomization.yaml': `resources: [${URL}]`,
  };
  expect(() => collectInputs(kustomization, others)).toThrow(/which is outside the release\. Copy it/);
});

it('refuses Helm charts and files that are missing', () => {
  expect(() => collectInputs('helmCharts: [{name: a}]')).toThrow(/inflates a Helm chart/);
  expect(() => collectInputs('resources: [gone.yaml]')).toThrow(
    /app\/kustomization\.yaml refers to gone\.yaml, which is not a file/,
  );
});

it('collects only the referenced files', () => {
  const inputs = collectInputs(`resources: [../base]\ncommonAnnotations: {docs: "${URL}"}`, {
    'base/kustomization.yaml': 'resources: [a.yaml, ../app]',
    'base/a.yaml': '',
    'base/b.yaml': '',
  });
  expect([...inputs.keys()]).toEqual(['app/kustomization.yaml', 'base/kustomization.yaml', 'base/a.yaml']);
});
