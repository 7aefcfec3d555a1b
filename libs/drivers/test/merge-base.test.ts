import { describe, expect, test } from 'vitest';
import { createManifestsDriver } from '#drivers/manifests';
import { packRelease, UserError } from '#model';
import { ReleaseRenderer } from '#releases';
import {
  buildConfigMap,
  buildCoreObject,
  buildCrd,
  buildDeployment,
  buildRole,
  buildSecret,
  buildService,
} from './fixtures.js';
import { toStoredForm } from './driver-harness.js';
import { getFirstContainer, parseResolveEntry, useScenarios, V1, V2 } from './scenario.js';

const scenario = useScenarios();
const PATCH = 'v1.0.5';
const FROM_STAND_IN = { from: V1, base: PATCH, to: V2 };
const CONTAINER = 'spec.template.spec.containers[web]';

const createWeb = (version: string, container: any = {}) =>
  buildDeployment('web', version, {
    metadata: { labels: { 'app.kubernetes.io/version': version.slice(1) } },
    container: { env: [{ name: 'HELPER', value: `example.com/helper:${version}` }], ...container },
    spec: { replicas: 1, minReadySeconds: 0 },
  });
const policy = {
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  metadata: { name: 'web' },
  spec: { podSelector: { matchLabels: { app: 'web' } } },
};
const listEntries = ({ refusals }: any) => refusals.map(parseResolveEntry);
const listSubjects = (plan: any) =>
  listEntries(plan)
    .map(({ object, path }: any) => `${object.replace(/\/.*\//, '/')} ${path}`)
    .sort();

/** v1.0.5 adds to v1.0.0 and removes from it, and v1.1.0 changes nothing more. */
function createReleases(namespace: string) {
  const group = `${namespace}.example.com`;
  const createPatched = (version: string) => [
    buildCrd(group, ['size', 'color']),
    createWeb(version, { args: ['--a', '--secure'], securityContext: { allowPrivilegeEscalation: false } }),
    policy,
    buildRole('web', [{ apiGroups: [''], resources: ['pods'], verbs: ['get', 'list'] }]),
    buildDeployment('audit', version, { pod: { serviceAccountName: 'audit' } }),
    buildCoreObject('ServiceAccount', 'audit'),
  ];
  return {
    [V1]: [
      buildCrd(group, ['size']),
      createWeb(V1, { args: ['--a', '--legacy'] }),
      buildRole('web', [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }]),
      buildDeployment('retired', V1),
    ],
    [PATCH]: createPatched(PATCH),
    [V2]: createPatched(V2),
  };
}

async function expectTarget(s: any) {
  const web = getFirstContainer(await s.get(createWeb(V2)));
  expect(web).toMatchObject({
    args: ['--a', '--secure'],
    securityContext: { allowPrivilegeEscalation: false },
  });
  expect((await s.get(buildRole('web'))).rules[0].verbs).toEqual(['get', 'list']);
  expect(await s.get(policy)).toBeDefined();
  expect(await s.get(buildCoreObject('ServiceAccount', 'audit'))).toBeDefined();
  expect((await s.list('apps/v1', 'Deployment')).map(({ metadata }: any) => metadata.name)).toEqual([
    'audit',
    'web',
  ]);
  expect(JSON.stringify((await s.get(s.contents[V2][0])).spec)).toContain('color');
}

describe.concurrent('a substitute base', () => {
  test('makes a conflict of each difference that the installed release may explain', async () => {
    const s = await scenario({ releases: createReleases });
    const plan = await s.plan([FROM_STAND_IN]);
    expect(listSubjects(plan)).toEqual([
      'Deployment/audit metadata.name',
      'Deployment/retired metadata.name',
      `Deployment/web ${CONTAINER}.flags[--legacy]`,
      `Deployment/web ${CONTAINER}.flags[--secure]`,
      `Deployment/web ${CONTAINER}.securityContext.allowPrivilegeEscalation`,
      'NetworkPolicy/web metadata.name',
      'Role/web rules',
    ]);
    const resolve = listEntries(plan);
    const local = s.using({
      options: { resolve: resolve.map((entry: any) => ({ ...entry, prefer: 'local' })) },
    });
    const kept = await local.plan([FROM_STAND_IN]);
    expect(kept.refusals).toEqual([]);
    expect(kept.diff().filter(({ action }) => ['create', 'remove'].includes(action))).toEqual([]);

    const release = s.using({ options: { resolve } });
    const first = await release.plan([FROM_STAND_IN]);
    await expect(release.execute(first.change, { writer: release.dyingWriter(4) })).rejects.toThrow('killed');
    expect((await release.run(FROM_STAND_IN, {}, toStoredForm(first.checkpoint))).progress.state).toBe(
      'healthy',
    );
    await expectTarget(s);
  });

  test.for(['create', 'apply'])(
    'refuses nothing that is certainly a local change, after kubectl %s',
    async (verb) => {
      const createRelease = (version: string) => [
        createWeb(version, { args: ['--a'] }),
        buildService('web'),
        buildSecret('token', { token: 'default' }),
        buildConfigMap('settings', { level: 'info' }),
      ];
      const s = await scenario({
        releases: () =>
          Object.fromEntries([V1, PATCH, V2].map((version) => [version, createRelease(version)])),
        installed: false,
      });
      const kubectl = (command: string, input?: string) =>
        s.sandbox.kubectl([...command.split(' '), '-n', s.namespace], input);
      const manifest = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: createRelease(V1) });
      await kubectl(
        `${verb} -f -`,
        manifest.replaceAll('example.com', 'mirror.test').replace('"replicas":1', '"replicas":2'),
      );
      await kubectl('set env deployment/web REGION=eu');
      await kubectl('patch configmap settings -p {"data":{"level":"debug"}}');
      await s.patch(buildSecret('token'), { stringData: { token: 'generated' } });
      const addFlag = [{ op: 'add', path: '/spec/template/spec/containers/0/args/-', value: '--mine' }];
      await kubectl(`patch deployment web --type=json -p ${JSON.stringify(addFlag)}`);

      await s.settle([createWeb(V1)]);
      expect((await s.run(FROM_STAND_IN)).progress.state).toBe('healthy');
      const web = await s.get(createWeb(V2));
      expect([web.spec.replicas, web.metadata.labels]).toEqual([2, createWeb(V2).metadata.labels]);
      expect(getFirstContainer(web)).toMatchObject({
        image: `mirror.test/web:${V2}`,
        args: ['--a', '--mine'],
        env: [{ value: `mirror.test/helper:${V2}` }, { name: 'REGION' }],
      });
    },
  );

  test('that precedes the installed release does not explain objects that are missing from the cluster', async () => {
    const createRelease = (version: string) => [createWeb(version, { args: ['--a', '--b'] }), policy];
    const s = await scenario({
      releases: () => ({ [V1]: createRelease(V1), [V2]: createRelease(V2) }),
      installed: false,
    });
    await s.create(createWeb(PATCH, { args: ['--a'] }));
    expect((await s.plan([{ from: PATCH, base: V1, to: V2 }])).refusals).toEqual([]);
  });
});

describe.concurrent('a recorded digest', () => {
  test('is the base, though the source no longer lists it', async () => {
    const s = await scenario({ releases: createReleases });
    const { [V1]: baseDigest, ...releases } = s.driverContext.part.source.releases;
    await s
      .using({ product: { source: { directory: '.', releases } } })
      .run({ ...FROM_STAND_IN, baseDigest });
    await expectTarget(s);
  });

  test('whose content is unavailable makes the republished release a substitute base', async () => {
    const s = await scenario({ releases: createReleases });
    const { digest, bundle } = packRelease(
      new Map([
        [
          'all.yaml',
          Buffer.from(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: s.contents[PATCH] })),
        ],
      ]),
    );
    const releases = new ReleaseRenderer((requested) =>
      requested === digest ? bundle() : Promise.reject(new UserError('not-found', 'It has expired.')),
    );
    const { driverContext } = s.using({
      product: { source: { directory: '.', releases: { [V1]: digest, [V2]: digest } } },
    });
    const upgrade = { from: V1, base: V1, to: V2, baseDigest: s.driverContext.part.source.releases[V1] };
    const driver = createManifestsDriver(releases);
    const plan = driver.prepare(driverContext, upgrade, await driver.read(driverContext, [upgrade]));
    expect(listSubjects(plan)).toContain('NetworkPolicy/web metadata.name');
    expect(plan.refusals[0]!.message).toContain('v1.0.0 was republished');
  });
});

test.concurrent('values that kubectl never applied are a warning where no digest is recorded', async () => {
  const createRelease = (version: string) => [createWeb(version, { args: ['--a', '--secure'] })];
  const s = await scenario({
    releases: () => ({ [V1]: createRelease(V1), [V2]: createRelease(V2) }),
    installed: false,
  });
  await s.sandbox.apply([createWeb(V1, { args: ['--a'] })], '-n', s.namespace);
  const { refusals, warnings } = await s.plan([{ from: V1, base: V1, to: V2 }]);
  expect(refusals).toEqual([]);
  expect(warnings).toMatchObject([
    { code: 'unapplied-values', message: expect.stringContaining('flags[--secure]') },
  ]);
});
