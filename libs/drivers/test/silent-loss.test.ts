import { describe, expect, test } from 'vitest';
import { isAccepted } from '#objects';
import {
  buildVolumeClaim,
  buildConfigMap,
  buildDeployment,
  buildSecret,
  buildService,
  buildWebhookConfiguration,
  buildWorkload,
} from './fixtures.js';
import { useCharts } from './helm-support.js';
import { createHop, toStoredForm } from './driver-harness.js';
import { getRefusalCodes, parseResolveEntry, UPGRADE_HOP, useScenarios, V1, V2 } from './scenario.js';
import { createApi, withEnvFrom, getPodNames } from './silent-loss-support.js';

const createManifestsScenario = useScenarios();
const createChartScenario = useCharts();

type Files = Record<string, string | any[]>;

/** Installs V1 of `releases` with `driver`. Each file becomes a chart template for Helm. */
async function install(driver: string, releases: Record<string, Files>): Promise<any> {
  if (driver === 'manifests') return createManifestsScenario({ releases: () => releases });
  const toTemplate = ([path, content]: any) => [
    `templates/${path}`,
    typeof content === 'string' ? content : content.map((object) => JSON.stringify(object)).join('\n---\n'),
  ];
  const charts = Object.entries(releases).map(([version, files]) => [
    version,
    Object.fromEntries(Object.entries(files).map(toTemplate)),
  ]);
  const s = await createChartScenario({ charts: () => Object.fromEntries(charts) });
  await s.install(V1);
  const runKubectl = (args: string[], input?: string) =>
    s.sandbox.kubectl([...args, '-n', s.namespace], input);
  return {
    ...s,
    using: ({ product = {}, options = {} }) => s.using(product, options),
    create: (...items: any[]) =>
      runKubectl(['create', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items })),
    patch: ({ kind, metadata }: any, patch: any) =>
      runKubectl(['patch', kind, metadata.name, '--type=merge', '-p', JSON.stringify(patch)]),
  };
}

const installObjects = (driver: string, before: any[], after: any[]) =>
  install(driver, { [V1]: { 'all.yaml': before }, [V2]: { 'all.yaml': after } });

describe.concurrent.for(['manifests', 'helm'])('with %s', (driver) => {
  test('a workload whose file is absent or empty is refused, unless it has moved or is renamed', async () => {
    const worker = buildDeployment('worker', V1);
    const renamed = { ...buildDeployment('worker', V2), metadata: { name: 'renamed' } };
    const s = await install(driver, {
      [V1]: { 'api.yaml': [createApi(V1)], 'worker.yaml': [worker] },
      'v1.1.0': { 'api.yaml': [createApi(V2)] },
      'v1.1.1': { 'api.yaml': [createApi(V2)], 'worker.yaml': '' },
      'v1.1.2': { 'api.yaml': [createApi(V2)], 'moved.yaml': [worker] },
      'v1.1.3': { 'api.yaml': [createApi(V2)], 'renamed.yaml': [renamed] },
      'v1.1.4': { 'api.yaml': [createApi(V2)], 'worker.yaml': [buildConfigMap('rest')] },
      'v1.1.5': { 'api.yaml': [createApi(V2)], 'worker.yaml': '404: Not Found' },
    });
    const plans = await Promise.all([0, 1, 2, 3, 4].map((patch) => s.plan([createHop(V1, `v1.1.${patch}`)])));
    expect(plans.map(getRefusalCodes)).toEqual([['missing-file'], ['missing-file'], [], [], []]);

    // Helm cannot render such a chart at all.
    const errorPageCodes = await s
      .plan([createHop(V1, 'v1.1.5')])
      .then(getRefusalCodes, ({ refusal }) => [refusal.code]);
    expect(errorPageCodes).toEqual(['missing-file']);

    const [{ refusals, removals }] = plans;
    expect(refusals[0].message).toMatch(/worker comes from .*worker\.yaml, which is absent/);
    expect(removals).toEqual([`Deployment/${s.namespace}/worker`]);
    expect(
      isAccepted(refusals[0], s.using({ options: { accept: [refusals[0].accept] } }).driverContext),
    ).toBe(true);
  });

  test('a renamed ConfigMap and Secret inherit local changes, also if the hop is prepared again', async () => {
    const withInputs = (name: string) => ({
      container: { envFrom: [{ configMapRef: { name } }, { secretRef: { name } }] },
    });
    const [before, after] = [
      buildConfigMap('old', { a: '1', b: '1' }),
      buildConfigMap('new', { a: '1', b: '2' }),
    ];
    const s = await installObjects(
      driver,
      [createApi(V1, withInputs('old')), before, buildSecret('old', { password: 'default' })],
      [createApi(V2, withInputs('new')), after, buildSecret('new', { password: 'default' })],
    );
    await s.patch(before, { data: { a: 'local', c: 'added' } });
    await s.patch(buildSecret('old'), { stringData: { password: 'local' } });

    const result = await s.run(UPGRADE_HOP, { phase: 'apply' });
    expect((await s.run(UPGRADE_HOP, {}, toStoredForm(result.checkpoint))).progress.state).toBe('healthy');
    expect((await s.get(after)).data).toEqual({ a: 'local', b: '2', c: 'added' });
    expect((await s.get(buildSecret('new'))).data).toEqual({ password: btoa('local') });
    expect(await s.get(before)).toBeUndefined();

    expect((await s.rollback(result)).state).toBe('healthy');
    expect((await s.get(before)).data).toEqual({ a: 'local', b: '1', c: 'added' });
  });

  test('a dropped object with local changes is a conflict that either preference resolves', async () => {
    const [oldService, settings] = [
      buildService('old', { app: 'api' }),
      buildConfigMap('settings', { a: '1' }),
    ];
    const hooks = buildWebhookConfiguration(`${driver}-hooks`, 'default', ['one']);
    const s = await installObjects(
      driver,
      [createApi(V1), oldService, settings, hooks],
      [createApi(V2), buildService('new', { app: 'api' })],
    );
    await s.patch(oldService, { spec: { type: 'LoadBalancer' } });
    await s.patch(settings, { data: { a: 'confidential' } });
    await s.patch(hooks, { metadata: { labels: { team: 'a' } } });

    const { refusals } = await s.plan([UPGRADE_HOP]);
    expect(getRefusalCodes({ refusals })).toEqual(['conflict', 'conflict', 'conflict']);
    const messages = refusals.map(({ message }) => message).join('\n');
    expect(messages).toMatch(/Service.*old: .*spec\.type/);
    expect(messages).not.toContain('confidential');

    const resolve = refusals
      .map(parseResolveEntry)
      .map((entry) => (entry.object.startsWith('ConfigMap') ? entry : { ...entry, prefer: 'local' }));
    const result = await s.using({ options: { resolve } }).run(UPGRADE_HOP);
    expect(result.progress.state).toBe('healthy');
    expect(result.removals).toEqual([`ConfigMap/${s.namespace}/settings`]);
    expect(await s.get(settings)).toBeUndefined();
    expect((await s.get(oldService)).spec.type).toBe('LoadBalancer');
    expect(await s.sandbox.kubectl(['get', hooks.kind, hooks.metadata.name, '-o', 'json'])).toContain(
      'one.example.com',
    );
  });

  test('a workload that would start on a new claim is data loss', async () => {
    const createDatabase = (name: string, version: string, template = 'data', image = 'db') =>
      buildWorkload('StatefulSet', name, version, {
        container: {
          image: `example.com/${image}:${version}`,
          volumeMounts: [{ name: template, mountPath: '/data' }],
        },
        spec: { volumeClaimTemplates: [buildVolumeClaim(template)] },
      });
    const createCache = (claimName?: string) =>
      buildDeployment(
        'cache',
        V1,
        claimName ? { pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] } } : {},
      );
    const unchanged = [createCache('cache'), buildVolumeClaim('cache')];
    const s = await install(driver, {
      [V1]: { 'all.yaml': [createDatabase('db', V1), ...unchanged] },
      'v1.1.0': { 'all.yaml': [createDatabase('renamed', V2), ...unchanged] },
      'v1.1.1': { 'all.yaml': [createDatabase('renamed', V2, 'data', 'other'), ...unchanged] },
      'v1.1.2': { 'all.yaml': [createDatabase('db', V2, 'renamed'), ...unchanged] },
      'v1.1.3': {
        'all.yaml': [createDatabase('db', V2), createCache('renamed'), buildVolumeClaim('renamed')],
      },
      'v1.1.4': { 'all.yaml': [createDatabase('db', V2), createCache()] },
    });
    const plans = await Promise.all([0, 1, 2, 3, 4].map((patch) => s.plan([createHop(V1, `v1.1.${patch}`)])));
    const [set, cacheName] = [`StatefulSet/${s.namespace}/db`, `Deployment/${s.namespace}/cache`];
    expect(plans.map(({ refusals }) => refusals.flatMap(({ accept }) => accept ?? []))).toEqual([
      ...[set, set, set, cacheName].map((object) => [{ code: 'data-loss', object }]),
      [],
    ]);
  });

  test('an autoscaler or a disruption budget that is left without its workload is a warning', async () => {
    const renamed = buildDeployment('renamed', V2, { container: { image: `example.com/worker:${V2}` } });
    const s = await installObjects(
      driver,
      [createApi(V1), buildDeployment('worker', V1)],
      [createApi(V2), renamed],
    );
    await s.create(
      ...['api', 'worker'].flatMap((name) => [
        {
          apiVersion: 'autoscaling/v1',
          kind: 'HorizontalPodAutoscaler',
          metadata: { name },
          spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name } },
        },
        {
          apiVersion: 'policy/v1',
          kind: 'PodDisruptionBudget',
          metadata: { name },
          spec: { minAvailable: 1, selector: { matchLabels: { app: name } } },
        },
      ]),
    );
    const { refusals, warnings } = await s.plan([UPGRADE_HOP]);
    expect(refusals).toEqual([]);
    expect(warnings).toEqual(
      ['HorizontalPodAutoscaler', 'PodDisruptionBudget'].map((kind) => ({
        code: 'dangling-reference',
        message: expect.stringMatching(`^${kind}/.*/worker applies to .* Point it at Deployment/.*/renamed`),
      })),
    );
  });

  test('a workload is rolled if what it reads at startup changes, and again by the rollback', async () => {
    const withMount = (subPath?: string) => ({
      container: { volumeMounts: [{ name: 'config', mountPath: '/config', subPath }] },
      pod: { volumes: [{ name: 'config', configMap: { name: 'env' } }] },
    });
    const withEnvKey = (reference: string, key: string) => ({
      container: { env: [{ name: 'VALUE', valueFrom: { [reference]: { name: 'env', key } } }] },
    });
    const shapes = {
      all: withEnvFrom('env'),
      secret: withEnvKey('secretKeyRef', 'changed'),
      subpath: withMount('changed'),
      constant: withEnvKey('configMapKeyRef', 'constant'),
      volume: withMount(),
    };
    const createRelease = (version: string) => [
      createApi(version, withEnvFrom('env')),
      buildConfigMap('env', { constant: '1', changed: version }),
      buildSecret('env', { changed: version }),
      ...Object.entries(shapes).map(([name, shape]) => buildDeployment(name, 'stable', shape)),
    ];
    const s = await installObjects(driver, createRelease(V1), createRelease(V2));
    const listRolled = async (action: () => Promise<unknown>) => {
      const listPods = () => Promise.all(Object.keys(shapes).map((name) => getPodNames(s, name)));
      const before = await listPods();
      await action();
      const after = await listPods();
      return Object.keys(shapes).filter(
        (_, index) => !after[index].some((pod) => before[index].includes(pod)),
      );
    };

    let result;
    expect(await listRolled(async () => (result = await s.run(UPGRADE_HOP)))).toEqual([
      'all',
      'secret',
      'subpath',
    ]);
    expect(result.notes.filter((note) => note.includes('is restarted'))).toHaveLength(3);
    expect((await s.get(createApi(V2))).spec.template.metadata.annotations).toBeUndefined();

    const repeated = await s.plan([UPGRADE_HOP], toStoredForm(result.checkpoint));
    expect(await listRolled(() => s.execute(repeated.change))).toEqual([]);
    expect(repeated.diff().flatMap(({ kept }) => kept)).toEqual([]);
    expect(await listRolled(() => s.rollback(result))).toEqual(['all', 'secret', 'subpath']);
  });
});
