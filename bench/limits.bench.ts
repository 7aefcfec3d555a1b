import { appendFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pMap from 'p-map';
import { afterAll, expect, it } from 'vitest';
import { LIMITS } from '#model';
import { installSample, buildSampleObjects, startCluster, startValkey, writeSampleProduct } from '#sandbox';
import { Store } from '#store';
import { startHub } from '#test';
import { getPeakMemory, measureSeconds, printTable } from './resource-usage.js';

// Each limit from just under and just over. No process may have more than 1 GiB of heap.
const env = { NODE_OPTIONS: '--max-old-space-size=1024' };
const [cluster, valkey] = await Promise.all([startCluster(), startValkey()]);
const hub = await startHub({ redis: valkey.url, env });
await installSample(cluster, 'v1.1.0');
await hub.addCluster(cluster);

const rows: Record<string, Record<string, number>> = {};
afterAll(async () => {
  printTable('Limits', rows);
  await Promise.all([hub.stop(), cluster.stop()]).then(valkey.stop);
});

/** Runs the commands until one fails. With `refusal`, one must, and say that. */
async function attempt(name: string, commands: string[], refusal?: RegExp) {
  let said = '';
  const seconds = await measureSeconds(async () => {
    for (const words of commands) {
      const { code, stdout, stderr } = await hub.run(words, { env });
      if (code !== 0) return void (said = `${code} ${stdout}${stderr}`);
    }
  });
  rows[name] = { seconds, "hub's peak so far, MiB": getPeakMemory(hub.process().pid) };
  expect(said.slice(0, 2000)).toMatch(refusal ?? /^$/);
}

async function release(name: string, extra: string, refusal?: RegExp) {
  const file = await writeSampleProduct(hub.directory, ['v1.1.0', 'v1.2.0']);
  await appendFile(join(hub.directory, 'beacon/v1.2.0/install.yaml'), extra);
  await attempt(name, [`apply -f ${file}`, 'plan beacon --to 1.2'], refusal);
}

const configMap = (name: string, rest: string) =>
  `---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}, namespace: beacon}\n${rest}\n`;
const configMaps = (count: number, bytes: number) =>
  Array.from({ length: count }, (_, index) => configMap(`m${index}`, `data: {a: ${'x'.repeat(bytes)}}`)).join(
    '',
  );

it('a kubeconfig, and a resource', async () => {
  const file = join(hub.directory, 'padded');
  const window = 'apiVersion: fleetstep/v1\nkind: Window\nmetadata: {name: w}\nspec: {freeze: true}\n';
  for (const [name, text, words] of [
    ['kubeconfig', cluster.kubeconfig(), `cluster add ${cluster.name} --kubeconfig ${file}`],
    ['resource', window, `apply --dry-run -f ${file}`],
  ]) {
    await writeFile(file, text.padEnd(LIMITS.resourceBytes, '#'));
    await attempt(`${name} of 4 MiB`, [words]);
    await appendFile(file, '#');
    await attempt(`${name} of a byte more`, [words], /^2 .*4 MiB/);
  }
});

it('depth', async () => {
  const nested = (levels: number) =>
    configMap('deep', `extra: ${'['.repeat(levels - 1)}${']'.repeat(levels - 1)}`);
  await release('200 levels', nested(LIMITS.yamlDepth));
  await release('201 levels', nested(LIMITS.yamlDepth + 1), /^3 .*200 levels/s);
});

it('a release', async () => {
  const room = LIMITS.releaseObjects - buildSampleObjects('v1.2.0').length;
  await release('20,001 objects', configMaps(room + 1, 1), /^3 .*20,000 objects/s);
  await release('129 MiB', configMaps(room, 6680), /^2 .*128 MiB/);
  await release('20,000 objects, of 127 MiB', configMaps(room, 6550));
});

it('clusters', async () => {
  const key = Buffer.from(await readFile(join(hub.data, 'key'), 'utf8'), 'base64');
  const store = await Store.open({ url: valkey.url, key });
  const [view, secrets] = [
    await store.clusters.get(cluster.name),
    await store.clusters.getSecrets(cluster.name),
  ];
  const register = (_: unknown, index: number) =>
    store.clusters.register({ ...view!, metadata: { name: `c${index}` } }, secrets!);
  await pMap(Array.from({ length: LIMITS.clusters - 2 }), register, { concurrency: 200 });
  await store.close();
  const add = (name: string) => `cluster add ${name} --kubeconfig ${cluster.kubeconfigPath()}`;
  await attempt('cluster 100,000, and a list of all', [add('last'), 'get clusters']);
  await attempt('cluster 100,001', [add('more')], /^2 .*at most 100000/);
});
