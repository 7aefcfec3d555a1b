import pMap from 'p-map';
import { expect, it } from 'vitest';
import { installSample, getCommandOutput, startCluster, writeSampleProduct, type Json } from '#sandbox';
import { startHub } from '#test';
import { getCpuSeconds, measureSeconds, printTable } from './resource-usage.js';

const OBJECTS = Number(process.env.BENCH_OBJECTS ?? 20_000);
const CRD = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/signals.beacon.example.com';

/** v1.1 stores Signals as v1beta1. In v1.2 that version is gone. */
function edit(objects: Json[], version: string) {
  const { spec } = objects.find((object) => object.spec?.names?.kind === 'Signal');
  const [v1] = spec.versions;
  if (version === 'v1.1.0')
    spec.versions = [
      { ...v1, name: 'v1beta1' },
      { ...v1, storage: false },
    ];
}

async function startFilledCluster() {
  const cluster = await startCluster();
  await installSample(cluster, 'v1.1.0', edit);
  const create = (_: unknown, index: number) =>
    cluster.api.create('/apis/beacon.example.com/v1beta1/namespaces/beacon/signals', {
      apiVersion: 'beacon.example.com/v1beta1',
      kind: 'Signal',
      metadata: { name: `signal-${index}` },
      spec: { message: `Message ${index}` },
    });
  await pMap(Array.from({ length: OBJECTS }), create, { concurrency: 16 });
  return cluster;
}

async function measureMigration(
  cluster: Awaited<ReturnType<typeof startCluster>>,
  work: () => Promise<unknown>,
) {
  const before = getCpuSeconds([cluster.apiServer().pid]);
  const seconds = await measureSeconds(work);
  return { 'wall, s': seconds, 'API server, s': getCpuSeconds([cluster.apiServer().pid]) - before };
}

it('storage migration', async () => {
  const first = await startFilledCluster();
  await first.api.patch(CRD, [
    { op: 'replace', path: '/spec/versions/0/storage', value: false },
    { op: 'replace', path: '/spec/versions/1/storage', value: true },
  ]);
  const env = { PATH: process.env.PATH, KUBECONFIG: first.kubeconfigPath() };
  const pipeline = 'kubectl get signals --all-namespaces -o json | kubectl replace --validate=false -f -';
  const kubectl = await measureMigration(first, () =>
    getCommandOutput(
      'bash',
      ['-o', 'pipefail', '-c', `kubectl() { command kubectl --cache-dir= "$@"; }; ${pipeline}`],
      { env },
    ),
  );
  await first.stop();

  const second = await startFilledCluster();
  const hub = await startHub();
  await hub.addCluster(second);
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, ['v1.1.0', 'v1.2.0'], { edit })]);
  const fleetstep = await measureMigration(second, () => hub.ok('upgrade beacon --to 1.2 --yes'));
  expect((await second.api.get(CRD)).status.storedVersions).toEqual(['v1']);
  await Promise.all([hub.stop(), second.stop()]);

  const ratio = kubectl['wall, s'] / fleetstep['wall, s'];
  printTable(`Migrating ${OBJECTS} objects`, { kubectl: { ...kubectl, 'over our wall': ratio }, fleetstep });
});
