import { describe, expect, test } from 'vitest';
import {
  buildRoleBinding,
  buildConfigMap,
  buildCoreObject,
  buildDeployment,
  withSecretVolume,
  buildRole,
  buildSecret,
  buildService,
  buildWebhookConfiguration,
} from './fixtures.js';
import { createHop } from './driver-harness.js';
import {
  getRefusalCodes,
  getFirstContainer,
  parseResolveEntry,
  UPGRADE_HOP,
  useScenarios,
  V1,
  V2,
  V3,
} from './scenario.js';

const scenario = useScenarios();
const app = (version: string, container?: any, spec?: any) =>
  buildDeployment('app', version, { container, spec });
const APP = app(V1);

describe.concurrent('the merge', () => {
  const releases = () => ({
    [V1]: [
      app(V1, {
        args: ['--v=4', '--old'],
        env: [{ name: 'OLD', value: '1' }],
        resources: { limits: { cpu: 0.5 } },
      }),
    ],
    [V2]: [
      app(
        V2,
        { args: ['--v=4', '--new'], imagePullPolicy: 'Always', resources: { limits: { cpu: 2 } } },
        { strategy: { type: 'Recreate' } },
      ),
    ],
  });

  test.for([['apply'], ['create'], ['apply', '--server-side']])(
    'drops what the release dropped after kubectl %s %s',
    async (verb) => {
      const {
        run,
        get,
        sandbox,
        namespace,
        contents,
        settle: waitUntilHealthy,
      } = await scenario({
        releases,
        installed: false,
      });
      await sandbox.kubectl([...verb, '-n', namespace, '-f', '-'], JSON.stringify(contents[V1][0]));
      await waitUntilHealthy([APP]);
      expect((await run(UPGRADE_HOP)).progress.state).toBe('healthy');
      const upgraded = await get(APP);
      const path = `/apis/apps/v1/namespaces/${namespace}/deployments?dryRun=All`;
      const fresh = await sandbox.api.create(path, { ...contents[V2][0], metadata: { name: 'fresh' } });
      expect(upgraded.spec).toEqual(fresh.spec);
    },
  );

  test('keeps local changes, shows them, and keeps later ones through a rollback', async () => {
    const { run, rollback, get, create, patch, contents } = await scenario({ releases, installed: false });
    const mine = { name: 'MINE', value: '1' };
    const shipped = getFirstContainer(contents[V1][0]);
    const image = `mirror.example.com/app:${V1}@sha256:${'0'.repeat(64)}`;
    await create(
      app(V1, { ...shipped, image, args: ['--v=2', '--old'], env: [...shipped.env, mine] }, { replicas: 2 }),
    );
    const before = await get(APP);

    const result = await run(UPGRADE_HOP);
    const live = await get(APP);
    expect(getFirstContainer(live)).toMatchObject({
      image: `mirror.example.com/app:${V2}`,
      args: ['--v=2', '--new'],
      env: [mine],
    });
    expect(
      result
        .diff()[0]!
        .kept.map(({ path }) => path.replace('spec.template.spec.containers[app]', ''))
        .sort(),
    ).toEqual(['.env[MINE]', '.flags[--v]', '.image', 'spec.replicas']);

    await patch(APP, { spec: { replicas: 3 } });
    expect((await rollback(result)).state).toBe('healthy');
    expect((await get(APP)).spec).toEqual({ ...before.spec, replicas: 3 });
  });

  test('refuses a removed flag that was changed locally, and prints the entry that resolves it', async () => {
    const { plan, using, create, get } = await scenario({
      installed: false,
      releases: () => ({ [V1]: [app(V1, { args: ['--qps=5'] })], [V2]: [app(V2)], [V3]: [app(V3)] }),
    });
    await create(app(V1, { args: ['--qps=private'] }));
    const refused = await plan([UPGRADE_HOP]);
    expect(getRefusalCodes(refused)).toEqual(['conflict']);
    expect(refused.refusals[0]!.message).not.toContain('private');

    const entry = parseResolveEntry(refused.refusals[0]!);
    const codesWith = async (settings: any) => getRefusalCodes(await using(settings).plan([UPGRADE_HOP]));
    expect(await codesWith({ product: { resolve: [{ ...entry, clusterSelector: 'env=prod' }] } })).toEqual([
      'conflict',
    ]);
    expect(await codesWith({ product: { resolve: [{ ...entry, path: 'spec.temp' }] } })).toEqual([
      'conflict',
    ]);
    expect(
      await codesWith({
        product: { resolve: [{ object: 'Deployment/*', path: 'spec.template', prefer: 'local' }] },
      }),
    ).toEqual([]);
    expect(await codesWith({ product: { keep: ['--qps'] } })).toEqual([]);
    await using({ options: { resolve: [entry], prefer: 'local' } }).run(UPGRADE_HOP);
    expect(getFirstContainer(await get(APP)).args).toBeUndefined();
  });

  test('finds a conflict in a later hop before the first hop runs', async () => {
    const { plan, create } = await scenario({
      installed: false,
      releases: () =>
        Object.fromEntries(
          [V1, V2, V3].map((version) => [
            version,
            [app(version, { args: [version === V3 ? '--v=5' : '--v=4'] })],
          ]),
        ),
    });
    await create(app(V1, { args: ['--v=2'] }));
    const { steps } = await plan([UPGRADE_HOP, createHop(V2, V3)]);
    expect(steps.map(getRefusalCodes)).toEqual([[], ['conflict']]);
  });

  test("leaves an autoscaler's replicas to it", async () => {
    const { run, create, patch, get } = await scenario({
      releases: () => ({ [V1]: [app(V1, {}, { replicas: 1 })], [V2]: [app(V2, {}, { replicas: 3 })] }),
    });
    await patch(APP, { spec: { replicas: 2 } });
    const spec = {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'app' },
      minReplicas: 2,
      maxReplicas: 2,
    };
    await create({
      apiVersion: 'autoscaling/v1',
      kind: 'HorizontalPodAutoscaler',
      metadata: { name: 'app' },
      spec,
    });
    await run(UPGRADE_HOP);
    expect((await get(APP)).spec.replicas).toBe(2);
  });

  test("leaves an aggregated role's rules to the controller", async ({ expect }) => {
    const aggregated = (name: string, labels: any) => ({
      ...buildRole(name, [], 'ClusterRole'),
      metadata: { name, labels },
      aggregationRule: {
        clusterRoleSelectors: [{ matchLabels: { 'rbac.authorization.k8s.io/aggregate-to-view': 'true' } }],
      },
    });
    const { run, get, namespace } = await scenario({
      releases: (name) => ({ [V1]: [aggregated(name, {})], [V2]: [aggregated(name, { new: 'yes' })] }),
    });
    const rules = async () => (await get(aggregated(namespace, {}))).rules ?? [];
    await expect.poll(rules).not.toEqual([]);
    expect((await run(UPGRADE_HOP)).diff()).toMatchObject([
      { changes: [{ path: 'metadata.labels.new' }], kept: [] },
    ]);
  });

  test('prefers patches to live values, and never writes what is ignored', async () => {
    const patch = JSON.stringify({ ...APP, spec: { replicas: 2 } });
    const {
      run,
      get,
      writes,
      patch: change,
    } = await scenario({
      product: { patches: [{ patch }], ignore: ['ConfigMap/settings*'] },
      releases: () => ({
        [V1]: [APP, buildConfigMap('settings', { a: '1' })],
        [V2]: [app(V2), buildConfigMap('settings2')],
      }),
    });
    await change(APP, { spec: { replicas: 3 } });
    await run(UPGRADE_HOP);
    expect((await get(APP)).spec.replicas).toBe(2);
    expect((await writes()).map(({ what }) => what)).toEqual(['update deployments/app']);
  });

  test('rewrites added images to the registry mirror in use', async () => {
    const initContainers = [
      { name: 'copy', image: `example.com/app:${V2}` },
      { name: 'shell', image: 'busybox:1' },
    ];
    const { run, create, get } = await scenario({
      installed: false,
      cluster: { mirrors: { 'docker.io': 'mirror.example.com/docker' } },
      releases: () => ({ [V1]: [APP], [V2]: [buildDeployment('app', V2, { pod: { initContainers } })] }),
    });
    await create(app(V1, { image: `own.example.com/app:${V1}` }));
    await run(UPGRADE_HOP);
    expect((await get(APP)).spec.template.spec.initContainers.map(({ image }: any) => image)).toEqual([
      `own.example.com/app:${V2}`,
      'mirror.example.com/docker/library/busybox:1',
    ]);
  });

  test('keeps an injected CA, and copies it to new entries', async () => {
    const { run, create, get, sandbox, namespace } = await scenario({
      installed: false,
      releases: (name) => ({
        [V1]: [buildWebhookConfiguration(name, name, ['a'], 'Cg==')],
        [V2]: [buildWebhookConfiguration(name, name, ['a', 'b'])],
      }),
    });
    const ca = Buffer.from(sandbox.ca).toString('base64');
    const [live] = await create(
      buildWebhookConfiguration(namespace, namespace, ['a'], ca),
      buildService('hook'),
      buildDeployment('hook', V1),
    );
    await run(UPGRADE_HOP);
    const { webhooks: entries } = await get(buildWebhookConfiguration(live.metadata.name, namespace, []));
    expect(entries.map(({ clientConfig }: any) => clientConfig.caBundle)).toEqual([ca, ca]);
  });

  test('is stale if the content changes after it was read, but not if only the status does', async () => {
    const { plan, execute, patch, get, sandbox, namespace } = await scenario({
      releases: () => ({ [V1]: [APP], [V2]: [app(V2)] }),
    });
    const first = await plan([UPGRADE_HOP]);
    await patch(APP, { metadata: { labels: { mine: 'yes' } } });
    expect(await execute(first.change)).toEqual({ state: 'stale' });

    const second = await plan([UPGRADE_HOP]);
    await sandbox.api.patch(`/apis/apps/v1/namespaces/${namespace}/deployments/app/status`, {
      status: { collisionCount: 1 },
    });
    expect((await execute(second.change)).state).toBe('healthy');
    expect((await get(APP)).metadata.labels).toEqual({ mine: 'yes' });
  });
});

describe.concurrent('variables', () => {
  const estimator = (member: string, version: string, args: string[] = []) => ({
    ...buildDeployment('estimator', version, {
      labels: { member },
      container: { args: [`--member=${member}`, ...args] },
    }),
    metadata: { name: `estimator-${member}` },
  });

  test('are recovered for each live object that matches a name', async () => {
    const { run, create, get, observe } = await scenario({
      installed: false,
      releases: () => ({
        [V1]: [estimator('{{member}}', V1)],
        [V2]: [estimator('{{member}}', V2, ['--id={{member}}'])],
      }),
    });
    await create(estimator('eu', V1), estimator('us', V1));
    await run(UPGRADE_HOP);
    expect(getFirstContainer(await get(estimator('us', V1))).args).toEqual(['--member=us', '--id=us']);
    expect((await observe()).versions).toEqual([V2]);
  });

  test('are never written unfilled', async () => {
    const { plan } = await scenario({
      releases: () => ({
        [V1]: [APP],
        [V2]: [app(V2, { args: ['--region={{region}}'] }), buildSecret('new', { key: '{{key}}' })],
      }),
    });
    expect(getRefusalCodes(await plan([UPGRADE_HOP]))).toEqual(['missing-variable', 'missing-variable']);
  });
});

test.concurrent(
  'an omitted component stays omitted, with the objects that the next release adds for it',
  async () => {
    const forComponent = (name: string) => [
      buildCoreObject('ServiceAccount', name),
      buildRole(name),
      buildRoleBinding(name, name, { name }),
      buildService(name),
      buildSecret(name),
    ];
    const component = (name: string, version: string) =>
      buildDeployment(
        name,
        version,
        version === V1 ? {} : { pod: { serviceAccountName: name, ...withSecretVolume(name).pod } },
      );
    const { run, create, writes } = await scenario({
      installed: false,
      releases: () => ({
        [V1]: [component('app', V1), component('dex', V1), buildConfigMap('optional', { a: '1' })],
        [V2]: [
          component('app', V2),
          component('dex', V2),
          buildConfigMap('optional', { a: '2' }),
          ...forComponent('app'),
          ...forComponent('dex'),
        ],
      }),
    });
    await create(component('app', V1));
    const { notes, progress } = await run(UPGRADE_HOP);
    expect(progress.state).toBe('healthy');
    expect((await writes()).map(({ name }) => name)).toEqual(Array(6).fill('app'));
    expect(notes).toEqual([expect.stringContaining('Not added')]);
  },
);
