import { describe, expect, test } from 'vitest';
import { toWritable } from '#objects';
import { defineDriverContractTests, BROKEN, NEW, OLD } from './driver-contract.js';
import {
  buildRoleBinding,
  buildConfigMap,
  buildCoreObject,
  buildCrd,
  buildDeployment,
  buildJob,
  buildRole,
  buildService,
  buildWebhookConfiguration,
  buildWorkload,
} from './fixtures.js';
import { createHop } from './driver-harness.js';
import { getFirstContainer, UPGRADE_HOP, useScenarios, V1, V2, V3 } from './scenario.js';

const scenario = useScenarios();

describe('driver contract', () => {
  /** Between the releases something is updated, added, dropped and replaced. */
  const release = (version: string, image = 'api') => {
    const isNew = version !== OLD;
    const labels = isNew ? { name: 'web' } : { app: 'web' };
    return [
      buildConfigMap(isNew ? 'added' : 'dropped'),
      buildRoleBinding('reader', isNew ? 'new' : 'old', { name: 'default' }),
      buildService('web', labels),
      buildDeployment('web', version, { labels }),
      buildDeployment('api', version, {
        container: { image: `example.com/${image}:${version}`, args: [isNew ? '--new' : '--old'] },
      }),
    ];
  };

  defineDriverContractTests(async () => {
    const subject = await scenario({
      installed: false,
      // Other scenarios run the same software, so each has names of its own.
      releases: (namespace) => {
        const own = (objects: any[]) =>
          JSON.parse(JSON.stringify(objects).replaceAll('example.com/', `example.com/${namespace}-`));
        return {
          [OLD]: own(release(OLD)),
          [NEW]: own(release(NEW)),
          [BROKEN]: own(release(BROKEN, 'pull-error')),
        };
      },
    });
    const { namespace } = subject;
    return {
      ...subject,
      writeCount: async () => (await subject.writes()).length,
      sabotage: async () =>
        subject.sandbox.kubelet.setRule((image) => (image.includes(namespace) ? 'crash-loop' : undefined)),
      async snapshot() {
        const objects = await Promise.all([...release(OLD), ...release(NEW)].map(subject.get));
        const sets = await subject.list('apps/v1', 'ReplicaSet');
        const text = JSON.stringify({
          objects: objects.map((object) => object && toWritable(object)),
          running: sets
            .filter(({ spec }) => spec.replicas > 0)
            .map((set) => getFirstContainer(set).image)
            .sort(),
        });
        return JSON.parse(text.replaceAll(namespace, 'NS'), (key, value) =>
          /^(?:clusterIPs?|annotations)$/.test(key) ? undefined : value,
        );
      },
    };
  });
});

describe.concurrent('order', () => {
  const release = (namespace: string, version: string, entries: string[]) => [
    buildDeployment('controller', version),
    buildWebhookConfiguration(namespace, namespace, entries),
    buildDeployment('hook', version),
    buildService('hook'),
    buildRole('reader', [{ apiGroups: [''], resources: entries, verbs: ['get'] }]),
    buildCrd(`${namespace}.example.com`, ['size', version.replaceAll('.', '')]),
    buildConfigMap(version),
  ];
  const releases = (namespace: string) => ({
    [V1]: release(namespace, V1, ['kept', 'dropped']),
    [V2]: [
      ...release(namespace, V2, ['kept', 'added']),
      buildCrd(`${namespace}.example.com`, ['size'], {}, 'Gadget'),
      { apiVersion: `${namespace}.example.com/v1`, kind: 'Gadget', metadata: { name: 'first' } },
    ],
  });

  test('is CRDs, configuration, servers, objects that refer to them, the rest, and removals', async () => {
    const { run, writes, sandbox, namespace } = await scenario({ releases });
    expect((await run(UPGRADE_HOP)).progress).toEqual({ state: 'healthy', workloads: 'running' });
    const made = await writes();
    const stages = [2, 1, 2, 1, 1, 2, 1].map((size) => made.splice(0, size));
    expect(stages.map((stage) => stage.map(({ what }) => what).sort())).toEqual([
      [
        'create customresourcedefinitions/gadgets.NS.example.com',
        'update customresourcedefinitions/widgets.NS.example.com',
      ],
      ['update validatingwebhookconfigurations/NS'],
      [`create configmaps/${V2}`, 'update roles/reader'],
      ['update deployments/hook'],
      ['update validatingwebhookconfigurations/NS'],
      ['create gadgets/first', 'update deployments/controller'],
      [`delete configmaps/${V1}`],
    ]);
    expect(made).toEqual([]);
    const entriesIn = (stage: number) =>
      stages[stage]![0]!.body.webhooks.map(({ name }: any) => name.split('.')[0]);
    expect([entriesIn(1), entriesIn(4)]).toEqual([['kept'], ['kept', 'added']]);
    const { items } = await sandbox.api.get(`/api/v1/namespaces/${namespace}/pods?labelSelector=app=hook`);
    expect(items.map(({ spec }: any) => spec.containers[0].image)).toContain(`example.com/hook:${V2}`);
  });

  test('shows no local change where there is none', async () => {
    const { plan } = await scenario({ releases });
    const diff = (await plan([UPGRADE_HOP])).diff();
    expect(diff.flatMap(({ kept }) => kept)).toEqual([]);
    expect(diff.find(({ object }) => object.startsWith('Role/'))?.changes).toEqual([
      { path: 'rules[]', from: '{"apiGroups":[""],"resources":["kept","dropped"],"verbs":["get"]}' },
      { path: 'rules[]', to: '{"apiGroups":[""],"resources":["kept","added"],"verbs":["get"]}' },
    ]);
  });

  test('defers new webhook entries and controllers while the new server is not ready', async () => {
    const patches = [
      {
        versionRange: '>=1.1.0',
        patch: JSON.stringify(
          buildDeployment('hook', V2, { container: { image: `example.com/pull-error:${V2}` } }),
        ),
      },
    ];
    const { run, rollback, get, namespace } = await scenario({ releases, product: { patches } });
    const names = async () =>
      (await get(buildWebhookConfiguration(namespace, namespace, []))).webhooks.map(({ name }: any) => name);
    const result = await run(UPGRADE_HOP);
    expect(result.progress).toMatchObject({
      state: 'failed',
      reason: expect.stringContaining('ImagePullBackOff'),
    });
    expect(await names()).toEqual(['kept.example.com']);
    expect(getFirstContainer(await get(buildDeployment('controller', V1))).image).toContain(V1);

    expect((await rollback(result)).state).toBe('healthy');
    expect(await names()).toEqual(['kept.example.com', 'dropped.example.com']);
    expect(await get(buildCrd(`${namespace}.example.com`, [], {}, 'Gadget'))).toBeDefined();
  });

  test('lets a `removalsOnly` part withdraw entries ahead of the part that adds them', async () => {
    const parts = [{ name: 'early', removalsOnly: true }, { name: 'late' }];
    const { using, writes, create } = await scenario({
      product: { parts },
      releases: (namespace) => ({
        [V1]: [buildWebhookConfiguration(namespace, namespace, ['kept', 'dropped'])],
        [V2]: [buildWebhookConfiguration(namespace, namespace, ['kept', 'added'])],
      }),
    });
    await create(buildService('hook'), buildDeployment('hook', V1));
    const [early, late] = [using({ part: 0 }), using({ part: 1 })];
    const results = [await early.run(UPGRADE_HOP), await late.run(UPGRADE_HOP)] as const;
    await late.rollback(results[1]);
    await early.rollback(results[0]);
    expect(
      (await writes()).map(({ body }) => body.webhooks.map(({ name }: any) => name.split('.')[0])),
    ).toEqual([['kept'], ['kept', 'added'], ['kept'], ['kept', 'dropped']]);
  });

  test('runs a Job that creates a Secret concurrently with the server that mounts it', async () => {
    const { run, writes } = await scenario({
      releases: (namespace) => {
        const common = [buildService('hook'), buildWebhookConfiguration(namespace, namespace, ['a'])];
        const pod = { volumes: [{ name: 'tls', secret: { secretName: 'tls' } }] };
        const maker = buildJob('certgen', V2, { container: { args: ['--secret-name=tls'] } });
        return {
          [V1]: [...common, buildDeployment('hook', V1), buildDeployment('other', V1)],
          [V2]: [...common, buildDeployment('hook', V2, { pod }), buildDeployment('other', V2), maker],
        };
      },
    });
    expect((await run(UPGRADE_HOP)).progress.state).toBe('healthy');
    expect((await writes()).at(-1)?.what).toBe('update deployments/other');
  });
});

describe.concurrent('versions', () => {
  const pair = (version: string) => [
    buildDeployment('a', version),
    buildDeployment('b', version, { container: { args: [`--is=${version}`] } }),
  ];
  const releases = () => ({ [V1]: pair(V1), [V2]: pair(V2), [V3]: pair(V3) });

  test.for([
    [`localhost:5000/mirror/a:${V2}@sha256:${'0'.repeat(64)}`, { versions: [V1, V2] }],
    ['example.com/a:latest', { versions: [V1], unreadable: expect.stringContaining('example.com/a:latest') }],
    [`localhost:5000/a@sha256:${'0'.repeat(64)}`, { versions: [V1], unreadable: expect.any(String) }],
  ] as const)('are read from %s', async ([image, expected]) => {
    const { observe, create } = await scenario({ releases, installed: false });
    await create(buildDeployment('a', V1, { container: { image } }), pair(V1)[1]);
    expect(await observe()).toEqual({ installed: true, health: { state: 'healthy' }, ...expected });
  });

  test('a workload that is ahead of a hop is unchanged, and one behind its base is upgraded', async () => {
    const { run, plan, create, writes, observe } = await scenario({ releases, installed: false });
    await create(buildDeployment('a', 'v1.0.7'), pair(V3)[1]);
    const first = { from: 'v1.0.7', base: V1, to: V2 };
    expect((await plan([first, createHop(V2, V3)])).refusals).toEqual([]);
    expect((await run(first)).notes).toEqual([expect.stringContaining(`is at ${V3} already`)]);
    await run(createHop(V2, V3));
    expect((await writes()).map(({ what }) => what)).toEqual([
      'update deployments/a',
      'update deployments/a',
    ]);
    expect((await observe()).versions).toEqual([V3]);
  });

  test('a workload that is not written is still verified', async () => {
    const stuck = buildWorkload('DaemonSet', 'stuck', '7', { container: { image: 'other.io/crash-loop:7' } });
    const { run, create, sandbox, namespace } = await scenario({
      installed: false,
      releases: () => ({ [V1]: [buildDeployment('a', V1), stuck], [V2]: [buildDeployment('a', V2), stuck] }),
    });
    await create(buildDeployment('a', V1));
    await sandbox.api.create(`/apis/apps/v1/namespaces/${namespace}/daemonsets`, stuck);
    expect((await run(UPGRADE_HOP)).progress).toMatchObject({
      state: 'failed',
      reason: expect.stringContaining('stuck'),
    });
  });

  test('a marker identifies the release that ships it, and a dropped CRD does not count', async () => {
    const marked = (namespace: string, marker: string, kind?: string) =>
      buildCrd(`${namespace}.example.com`, ['size'], { annotations: { bundle: marker } }, kind);
    const { run, observe } = await scenario({
      product: { version: { annotation: 'bundle' } },
      releases: (namespace) => ({
        [V1]: [marked(namespace, V1), marked(namespace, V1, 'Gadget')],
        'v1.1.1': [marked(namespace, 'v1.1.0')],
      }),
    });
    expect((await observe()).versions).toEqual([V1]);
    expect((await run(createHop(V1, 'v1.1.1'))).progress).toEqual({ state: 'healthy' });
    for (const hint of [undefined, V1]) expect((await observe(hint)).versions).toEqual(['v1.1.1']);
  });

  test('a product is found by an older release if the newest has renamed everything', async () => {
    const { observe } = await scenario({
      releases: () => ({ [V1]: [buildDeployment('before', V1)], [V2]: [buildDeployment('after', V2)] }),
    });
    expect((await observe()).versions).toEqual([V1]);
  });
});

describe.concurrent('another namespace', () => {
  const release = (name: string, version: string, namespace: string, extra: any[] = []) =>
    [buildDeployment(name, version), buildCoreObject('ServiceAccount', name), ...extra].map((object) => ({
      ...object,
      metadata: { ...object.metadata, namespace },
    }));

  test('is found and upgraded, and references are rewritten', async () => {
    const subject = (name: string, namespace: string) =>
      buildRoleBinding(name, 'view', { name, namespace }, 'ClusterRole');
    const { run, create, get, namespace, observe } = await scenario({
      installed: false,
      product: { namespace: undefined },
      releases: (name) => ({
        [V1]: release(name, V1, 'upstream'),
        [V2]: [
          buildCoreObject('Namespace', 'upstream'),
          ...release(name, V2, 'upstream', [buildConfigMap('new')]),
          subject(name, 'upstream'),
        ],
      }),
    });
    await create(...release(namespace, V1, namespace));
    expect((await observe()).versions).toEqual([V1]);
    expect((await run(UPGRADE_HOP)).progress.state).toBe('healthy');
    expect((await observe()).versions).toEqual([V2]);
    expect(await get(buildConfigMap('new'))).toBeDefined();
    expect((await get(subject(namespace, ''))).subjects[0].namespace).toBe(namespace);
    expect(await get(buildCoreObject('Namespace', 'upstream'))).toBeUndefined();
  });

  test("is not selected just because another product's workload has the same name", async () => {
    const { create, observe, namespace } = await scenario({
      installed: false,
      releases: (name) => ({ [V1]: release(name, V1, 'upstream') }),
    });
    await create(buildDeployment(namespace, V1, { container: { image: `other.io/theirs:${V1}` } }));
    expect((await observe()).installed).toBe(false);
  });

  test('must be named where there are two', async () => {
    const { create, using, namespace } = await scenario({
      installed: false,
      releases: (name) => ({ [V1]: release(name, V1, 'upstream') }),
    });
    await create(...release(namespace, V1, namespace), ...release(namespace, 'v1.0.3', 'default'));
    await expect(using({ product: { namespace: undefined } }).observe()).rejects.toThrow(
      /several namespaces/,
    );
    expect((await using().observe()).versions).toEqual([V1]);
  });
});
