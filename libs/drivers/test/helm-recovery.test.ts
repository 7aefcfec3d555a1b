import { expect, test } from 'vitest';
import { waitFor } from '#sandbox';
import { BROKEN, NEW, OLD } from './driver-contract.js';
import { buildConfigMap, buildCrd, buildJob, buildSecret } from './fixtures.js';
import {
  withAnnotations,
  getFirstContainer,
  toTemplates,
  useCharts,
  createWebDeployment,
} from './helm-support.js';
import { createHop, toStoredForm } from './driver-harness.js';

const scenario = useCharts();
const UP = createHop(OLD, NEW);

test.concurrent('refuses before it writes', async () => {
  const s = await scenario({
    charts: (ns) => ({
      [OLD]: toTemplates(createWebDeployment(OLD), buildCrd(`${ns}.example.com`, ['size', 'colour'])),
      'v1.1.0': toTemplates(createWebDeployment(NEW), buildCrd(`${ns}.example.com`, ['size'])),
      'v1.1.1': toTemplates(createWebDeployment(NEW), buildConfigMap('mine')),
      'v1.1.2': toTemplates('{{ fail (print "bad " .Values.password) }}'),
      'v1.1.3': {
        'Chart.yaml': { apiVersion: 'v2', name: 'app', version: 'v1.1.3', kubeVersion: '<1.20.0' },
      },
      'v1.1.4': { 'Chart.yaml': { apiVersion: 'v2', name: 'other', version: 'v1.1.4' } },
      'v1.1.5': { 'Chart.yaml': { apiVersion: 'v2', name: 'app', version: '7.0.0' } },
      'v1.1.6': toTemplates(createWebDeployment(NEW, { ports: [{ containerPort: 0 }] })),
    }),
  });
  await s.install(OLD, '--set', 'password=hunter22');
  await s.sandbox.apply([
    { ...buildConfigMap('mine'), metadata: { name: 'mine', namespace: s.namespace } },
    {
      apiVersion: `${s.namespace}.example.com/v1`,
      kind: 'Widget',
      metadata: { name: 'one', namespace: s.namespace },
      spec: { colour: 'red' },
    },
  ]);
  const refusalsTo = (to: string) =>
    s.plan([createHop(OLD, to)]).then(
      ({ refusals }) => refusals,
      ({ refusal }) => [refusal],
    );
  const refusals = (
    await Promise.all([0, 1, 2, 3, 4, 5, 6].map((patch) => refusalsTo(`v1.1.${patch}`)))
  ).flat();
  expect(refusals.map(({ code, message }) => `${code}: ${message}`)).toEqual(
    [
      /^data-loss: .*colour/,
      /^conflict: ConfigMap\/\S+\/mine: .*not owned by the Helm release/,
      /^invalid-object: Helm cannot render .*bad \(a value\)/,
      /^incompatible: .*kubeVersion/,
      /^conflict: .*is of the chart app/,
      /^invalid-object: .*has version "7.0.0"/,
      /^invalid-object: The API server refuses Deployment/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(await s.writes()).toEqual([]);
});

test.concurrent("recovers a revision that it left pending, and waits for anyone else's", async () => {
  const hook = (image: string) =>
    withAnnotations(buildJob('migrate', NEW, { container: { image } }), { 'helm.sh/hook': 'pre-upgrade' });
  const s = await scenario({
    charts: () => ({
      [OLD]: toTemplates(createWebDeployment(OLD)),
      [NEW]: toTemplates(createWebDeployment(NEW), hook('example.com/migrate:v1')),
      [BROKEN]: toTemplates(createWebDeployment(NEW), hook('example.com/crash-loop:v1')),
      'v1.1.2': toTemplates(createWebDeployment(NEW), hook('example.com/never-ready:v1')),
    }),
  });
  await s.install(OLD);
  const lease = new AbortController();
  const stuck = s.run(createHop(OLD, 'v1.1.2'), { signal: lease.signal }).catch((error) => error);
  await waitFor('the hook', () => s.get(hook('')));
  lease.abort(new Error('The lease is lost.'));
  expect((await stuck).message).toBe('The lease is lost.');
  expect(await s.history()).toEqual([`app-${OLD} deployed`, 'app-v1.1.2 pending-upgrade']);

  expect((await s.run(createHop(OLD, BROKEN))).progress).toMatchObject({
    reason: expect.stringContaining('Job/'),
    detail: expect.stringContaining('panic'),
  });
  expect((await s.run(UP)).progress.state).toBe('healthy');
  expect(await s.history()).toEqual([
    `app-${OLD} superseded`,
    'app-v1.1.2 failed',
    `app-${BROKEN} failed`,
    `app-${NEW} deployed`,
  ]);

  const theirs = s.helm('upgrade', s.folderOf('v1.1.2')).catch(() => {});
  await waitFor('their hook', async () =>
    getFirstContainer((await s.get(hook(''))) ?? hook('')).image.includes('never-ready'),
  );
  await expect(s.plan([createHop(NEW, BROKEN)])).rejects.toMatchObject({ refusal: { code: 'busy' } });
  await s.sandbox.api.patch(`/apis/batch/v1/namespaces/${s.namespace}/jobs/migrate`, {
    spec: { activeDeadlineSeconds: 1 },
  });
  await theirs;
});

test.concurrent('rolls back an install without deleting its data, and installs again', async () => {
  const s = await scenario({
    charts: () => ({ [NEW]: toTemplates(createWebDeployment(NEW), buildSecret('key', { a: 'b' })) }),
  });
  const elsewhere = s.using({ namespace: `${s.namespace}-new` });
  const find = (object: any) =>
    s.get({ ...object, metadata: { ...object.metadata, namespace: `${s.namespace}-new` } });
  const result = await elsewhere.run({ to: NEW });
  expect(result.progress.state).toBe('healthy');
  expect((await s.observe()).versions).toEqual([NEW]);
  expect((await elsewhere.rollback(result)).state).toBe('healthy');
  expect([await find(createWebDeployment(NEW)), (await find(buildSecret('key'))).data]).toEqual([
    undefined,
    { a: btoa('b') },
  ]);
  expect((await s.observe()).installed).toBe(false);
  expect((await elsewhere.run({ to: NEW })).progress.state).toBe('healthy');
});

test.concurrent('replaces a workload whose selector changes, and never writes what is ignored', async () => {
  const s = await scenario({
    charts: () => ({
      [OLD]: toTemplates(createWebDeployment(OLD), buildConfigMap('mine', { a: '1' })),
      [NEW]: toTemplates(
        createWebDeployment(NEW, {}, { labels: { name: 'web' } }),
        buildConfigMap('mine', { a: '2' }),
        buildConfigMap('mine-too'),
      ),
    }),
    product: { ignore: ['ConfigMap/mine*'] },
  });
  await s.install(OLD);
  expect((await s.run(UP)).progress.state).toBe('healthy');
  expect((await s.list('apps/v1', 'ReplicaSet')).map(({ metadata }) => metadata.labels.name)).toEqual([
    'web',
  ]);
  expect([(await s.get(buildConfigMap('mine'))).data, await s.get(buildConfigMap('mine-too'))]).toEqual([
    { a: '1' },
    undefined,
  ]);
});

test.concurrent(
  'ends with one set of random values, despite an interruption, and rolls back to the first',
  async () => {
    const chart = (version: string, ns: string) => {
      const stamp = { stamp: '{{ $random }}' };
      const objects = [
        buildSecret('key', stamp),
        withAnnotations(createWebDeployment(version), stamp),
        withAnnotations(buildCrd(`${ns}.example.com`), stamp),
      ];
      return toTemplates(
        `{{ $random := randAlpha 9 }}\n${objects.map((object) => JSON.stringify(object)).join('\n---\n')}`,
      );
    };
    const s = await scenario({ charts: (ns) => ({ [OLD]: chart(OLD, ns), [NEW]: chart(NEW, ns) }) });
    await s.install(OLD, '--set', 'image.tag=old');
    const stamps = async () => {
      const [key, ...rest] = await Promise.all(
        [buildSecret('key'), createWebDeployment(OLD), buildCrd(`${s.namespace}.example.com`)].map(s.get),
      );
      return new Set([atob(key.data.stamp), ...rest.map(({ metadata }) => metadata.annotations.stamp)]);
    };
    const before = await stamps();
    const first = await s.plan([UP]);
    expect(first.notes).toEqual([expect.stringContaining('image.tag')]);
    // The CRD, the revision, the Secret and the Deployment are written.
    await expect(s.execute(first.change, { writer: s.dyingWriter(4) })).rejects.toThrow('killed');
    expect((await s.run(UP, {}, toStoredForm(first.checkpoint))).progress.state).toBe('stale');
    expect((await s.run(UP, {}, toStoredForm(first.checkpoint))).progress.state).toBe('healthy');
    expect((await stamps()).size).toBe(1);
    expect((await s.rollback(first)).state).toBe('healthy');
    expect(await stamps()).toEqual(before);
  },
);
