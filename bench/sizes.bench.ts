import { join } from 'node:path';
import pMap from 'p-map';
import { it } from 'vitest';
import { installSample, startCluster, writeSampleProduct, type Json } from '#sandbox';
import { startHub, type TestHub } from '#test';
import { createPlanFile, startFakeNodes, MID, OLD, createPlan } from '../test/e2e/nodes/fake-nodes.js';
import { getCpuSeconds, measureSeconds, printTable } from './resource-usage.js';

// One real cluster, and ten times as much in it. No figure for one item should grow.

async function timeEach(hub: TestHub, items: number, commands: Record<string, string>) {
  const figures: Record<string, number> = {};
  const before = getCpuSeconds([hub.process().pid]);
  for (const [name, words] of Object.entries(commands))
    figures[`${name}, ms`] = (1000 * (await measureSeconds(() => hub.ok(words)))) / items;
  return { ...figures, "hub's CPU, ms": (1000 * (getCpuSeconds([hub.process().pid]) - before)) / items };
}

async function objects(count: number) {
  const [cluster, hub] = await Promise.all([startCluster(), startHub()]);
  const extras = (version: string) =>
    Array.from({ length: count }, (_, index) => ({
      metadata: { name: `extra-${index}`, namespace: 'beacon', labels: { version } },
      ...[
        { apiVersion: 'v1', kind: 'ConfigMap', data: { version } },
        { apiVersion: 'v1', kind: 'ServiceAccount' },
        { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role' },
      ][index % 3],
    }));
  await installSample(cluster, 'v1.1.0');
  const create = (object: Json) =>
    cluster.api.create(
      `/${object.apiVersion === 'v1' ? 'api' : 'apis'}/${object.apiVersion}/namespaces/beacon/${object.kind.toLowerCase()}s`,
      object,
    );
  await pMap(extras('v1.1.0'), create, { concurrency: 16 });
  await hub.addCluster(cluster);
  const edit = (all: Json[], version: string) => void all.push(...extras(version));
  await writeSampleProduct(hub.directory, ['v1.1.0', 'v1.2.0'], { edit });
  const figures = await timeEach(hub, count, {
    apply: `apply -f ${join(hub.directory, 'beacon.yaml')}`,
    'plan --diff': 'plan beacon --to 1.2 --diff',
    upgrade: 'upgrade beacon --to 1.2 --yes --name up',
    rollback: 'rollout rollback up',
  });
  await Promise.all([hub.stop(), cluster.stop()]);
  return figures;
}

async function nodes(count: number) {
  const [cluster, hub] = await Promise.all([startCluster({ nodes: 0 }), startHub()]);
  const machines = startFakeNodes(cluster);
  await machines.reset(Object.fromEntries(Array.from({ length: count }, (_, index) => [`n${index}`, {}])));
  await hub.addCluster(cluster);
  const plan = createPlan('agents', {
    concurrency: 10,
    drain: { force: true },
    serviceAccountName: 'system-upgrade',
  });
  const spec = { preset: 'k3s', versions: [OLD, MID], nodes: [createPlanFile(plan)] };
  await hub.apply({ kind: 'Product', metadata: { name: 'k3s' }, spec });
  const figures = await timeEach(hub, count, {
    plan: 'plan k3s --to 1.31',
    upgrade: 'upgrade k3s --to 1.31 --yes',
  });
  machines.stop();
  await Promise.all([hub.stop(), cluster.stop()]);
  return figures;
}

it('objects', async () =>
  printTable('For each object of a release', { 300: await objects(300), 3000: await objects(3000) }));

it('nodes', async () =>
  printTable('For each node, 10 at once', { 50: await nodes(50), 500: await nodes(500) }));
