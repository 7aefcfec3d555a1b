import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type SandboxCluster, startCluster } from '#sandbox';
import { startHub, type TestHub } from '#test';

let cluster: SandboxCluster;
let hub: TestHub;
beforeAll(async () => {
  [cluster, hub] = await Promise.all([startCluster({ name: 'eu-1' }), startHub()]);
  await hub.addCluster(cluster);
});
afterAll(() => Promise.all([hub?.stop(), cluster?.stop()]));

const createDeployment = (name: string, version: string) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, namespace: 'default' },
  spec: {
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: { containers: [{ name, image: `example.com/${name}:${version}` }] },
    },
  },
});

/** Writes the releases, installs the first, and returns a function that applies the Product. */
async function installProduct(name: string, releases: Record<string, Record<string, unknown>>) {
  for (const [version, files] of Object.entries(releases)) {
    await mkdir(join(hub.directory, name, version), { recursive: true });
    for (const [path, content] of Object.entries(files)) {
      const text = typeof content === 'string' ? content : JSON.stringify(content);
      await writeFile(join(hub.directory, name, version, path), text);
    }
  }
  await cluster.kubectl(['apply', '-f', join(hub.directory, name, Object.keys(releases)[0])]);
  await cluster.settle();
  return async (spec = {}) => {
    const path = join(hub.directory, `${name}.json`);
    const source = { directory: `./${name}` };
    await writeFile(
      path,
      JSON.stringify({
        apiVersion: 'fleetstep/v1',
        kind: 'Product',
        metadata: { name },
        spec: { source, ...spec },
      }),
    );
    await hub.ok(['apply', '-f', path]);
  };
}

const getPlan = async (args: string) => JSON.parse((await hub.run(`plan ${args} -o json`)).stdout);
const findDeployment = (name: string) =>
  cluster.api.find(`/apis/apps/v1/namespaces/default/deployments/${name}`);

test('a missing file and local changes each block the removal of a workload, until the printed entries are given', async () => {
  const applyProduct = await installProduct('shop', {
    'v1.0.0': {
      'api.yaml': createDeployment('api', 'v1.0.0'),
      'worker.yaml': createDeployment('worker', 'v1.0.0'),
    },
    'v1.1.0': { 'api.yaml': createDeployment('api', 'v1.1.0'), 'worker.yaml': '404: Not Found' },
    'v1.2.0': { 'api.yaml': createDeployment('api', 'v1.2.0') },
  });
  await applyProduct();
  await cluster.kubectl(['label', 'deployment', 'worker', 'team=payments']);
  const { blocked } = await getPlan('shop --to 1.2');
  expect(blocked.map(({ code }) => code).sort()).toEqual(['conflict', 'missing-file']);

  await applyProduct({
    accept: blocked.flatMap(({ accept }) => accept ?? []),
    resolve: [{ object: 'Deployment/worker', prefer: 'local' }],
  });
  await hub.ok('upgrade shop --to 1.2 --yes');
  expect(await findDeployment('worker')).toBeDefined();
  expect((await hub.json('versions shop --refresh')).items).toMatchObject([{ version: 'v1.2.0' }]);
  expect((await getPlan('shop --to 1.2')).steps).toEqual([]);
});

test('a patch is refused only if it matches nothing in any part and any release of the path', async () => {
  const extra = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'extra', namespace: 'default' } };
  const createFiles = (version: string) => ({
    'front.yaml': createDeployment('front', version),
    'back.yaml': createDeployment('back', version),
  });
  const applyProduct = await installProduct('blog', {
    'v1.0.0': createFiles('v1.0.0'),
    'v1.1.0': createFiles('v1.1.0'),
    'v1.2.0': { ...createFiles('v1.2.0'), 'extra.yaml': extra },
  });
  const parts = [
    { name: 'front', files: ['front.yaml'] },
    { name: 'back', files: ['back.yaml', 'extra.yaml'] },
  ];
  const createPatch = (target: object, fields = {}) => ({
    target,
    patch: 'metadata: {labels: {patched: "yes"}}',
    ...fields,
  });
  const valid = [
    createPatch({ kind: 'Deployment', name: 'fro.*' }),
    createPatch({ name: 'extra', labelSelector: '!other' }),
    createPatch({ name: 'later' }, { versionRange: '>=2.0' }),
    createPatch({ name: 'elsewhere' }, { clusterSelector: 'region=us' }),
  ];
  const invalid = [
    createPatch({ kind: 'Deployment', name: 'fron' }),
    createPatch({ name: 'front', namespace: 'other' }),
    createPatch({ name: 'extra' }, { versionRange: '<1.2' }),
  ];
  await applyProduct({ parts, patches: [...valid, ...invalid] });
  const { blocked } = await getPlan('blog --to 1.2');
  expect(blocked.map(({ code, message }) => [code, /\{.*\}/.exec(message)?.[0]])).toEqual([
    ['invalid-object', '{kind: Deployment, name: fron}'],
    ['invalid-object', '{name: front, namespace: other}'],
    ['invalid-object', '{name: extra}'],
  ]);

  await applyProduct({ parts, patches: valid });
  await hub.ok('upgrade blog --to 1.2 --yes');
  expect((await findDeployment('front')).metadata.labels).toEqual({ patched: 'yes' });
});
