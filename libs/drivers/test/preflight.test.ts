import { describe, expect, test } from 'vitest';
import {
  buildRoleBinding,
  buildConfigMap,
  buildCoreObject,
  buildCrd,
  buildDeployment,
  withSecretVolume,
  buildRole,
  buildSecret,
} from './fixtures.js';
import { createHop } from './driver-harness.js';
import { getRefusalCodes, UPGRADE_HOP, useScenarios, V1, V2, V3 } from './scenario.js';

const scenario = useScenarios();
/** No pods: these tests finish before anything would run. */
const app = (version: string, shape: any = {}) =>
  buildDeployment('app', version, { ...shape, spec: { replicas: 0 } });
const MANAGED_BY = 'app.kubernetes.io/managed-by';

describe.concurrent('other owners', () => {
  const releases = () => ({
    [V1]: [app(V1), buildConfigMap('same')],
    [V2]: [app(V2), buildConfigMap('same')],
  });

  test.for([
    ['Argo CD', { annotations: { 'argocd.argoproj.io/tracking-id': 'app:apps/Deployment:x/app' } }],
    ['Flux', { labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } }],
    [
      'Flux',
      {
        labels: { 'helm.toolkit.fluxcd.io/name': 'app' },
        annotations: { 'meta.helm.sh/release-name': 'app' },
      },
    ],
    ['the Helm release app', { annotations: { 'meta.helm.sh/release-name': 'app' } }],
    ['some-operator', { labels: { [MANAGED_BY]: 'some-operator' } }],
  ] as const)('%s is refused', async ([owner, metadata]) => {
    const { plan, patch } = await scenario({ releases });
    await patch(app(V1), { metadata });
    expect((await plan([UPGRADE_HOP])).refusals).toEqual([
      { code: 'managed-elsewhere', message: expect.stringContaining(`managed by ${owner}`) },
    ]);
  });

  test('a controller that owns the object is refused', async () => {
    const { plan, patch, get } = await scenario({ releases });
    const { uid } = (await get(buildConfigMap('same'))).metadata;
    await patch(app(V1), {
      metadata: {
        ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'same', uid, controller: true }],
      },
    });
    expect(getRefusalCodes(await plan([UPGRADE_HOP]))).toEqual(['managed-elsewhere']);
  });

  test('Argo CD is detected by its writes, where it tracks by a common label', async () => {
    const { plan, sandbox, namespace } = await scenario({ releases });
    const label = { metadata: { labels: { 'app.kubernetes.io/instance': 'app' } } };
    await sandbox.api.patch(
      `/apis/apps/v1/namespaces/${namespace}/deployments/app?fieldManager=argocd-controller`,
      label,
    );
    expect(getRefusalCodes(await plan([UPGRADE_HOP]))).toEqual(['managed-elsewhere']);
  });

  test('a label that the release ships proves nothing, nor does an owner of what is not written', async () => {
    const metadata = { labels: { [MANAGED_BY]: 'Helm' } };
    const { plan, patch } = await scenario({
      releases: () => ({
        [V1]: [app(V1, { metadata }), buildConfigMap('same')],
        [V2]: [app(V2), buildConfigMap('same')],
      }),
    });
    await patch(buildConfigMap('same'), {
      metadata: { annotations: { 'meta.helm.sh/release-name': 'other' } },
    });
    expect((await plan([UPGRADE_HOP])).refusals).toEqual([]);
  });
});

describe.concurrent('dependencies', () => {
  test('that are missing are named, in any hop', async () => {
    const container = {
      envFrom: [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'extra', optional: true } }],
    };
    const needy = app(V3, {
      container,
      pod: { serviceAccountName: 'runner', ...withSecretVolume('tls').pod },
    });
    const { plan, create } = await scenario({
      releases: () => ({ [V1]: [app(V1)], [V2]: [app(V2)], [V3]: [needy] }),
    });
    const path = [UPGRADE_HOP, createHop(V2, V3)];
    expect((await plan(path)).refusals).toEqual(
      ['ServiceAccount/.*/runner', 'Secret/.*/tls', 'ConfigMap/.*/settings'].map((name) => ({
        code: 'missing-dependency',
        message: expect.stringMatching(`^${name} is needed from ${V3}`),
      })),
    );
    await create(buildCoreObject('ServiceAccount', 'runner'), buildSecret('tls'), buildConfigMap('settings'));
    expect((await plan(path)).refusals).toEqual([]);
  });

  test('include the namespace of a new object, which only an install creates', async () => {
    const { plan, run, get, namespace } = await scenario({
      releases: (name) => ({
        [V1]: [app(V1)],
        [V2]: [app(V2), buildCoreObject('ConfigMap', 'far', { metadata: { namespace: `${name}-far` } })],
      }),
    });
    expect(getRefusalCodes(await plan([UPGRADE_HOP]))).toEqual(['missing-dependency']);
    expect((await run({ to: V2 })).progress.state).toBe('healthy');
    expect(await get(buildCoreObject('Namespace', `${namespace}-far`))).toBeDefined();
  });

  test('may come from a Certificate, once its kind is served', async ({ expect }) => {
    const certificate = {
      apiVersion: 'cert-manager.io/v1',
      kind: 'Certificate',
      metadata: { name: 'serving' },
      spec: { secretName: 'tls' },
    };
    const { plan, run, create, writes } = await scenario({
      releases: () => ({ [V1]: [app(V1)], [V2]: [app(V2, withSecretVolume('tls')), certificate] }),
    });
    expect((await plan([UPGRADE_HOP])).refusals).toEqual([
      { code: 'missing-dependency', message: expect.stringContaining('provides cert-manager.io') },
    ]);
    await create(buildCrd('cert-manager.io', ['secretName'], {}, 'Certificate'));
    await expect.poll(async () => (await plan([UPGRADE_HOP])).refusals).toEqual([]);
    expect((await run(UPGRADE_HOP)).progress).toEqual({ state: 'healthy', workloads: 'idle' });
    expect((await writes()).map(({ resource }) => resource)).toEqual(['certificates', 'deployments']);
  });

  test('may come from an earlier part, but not from a later one', async () => {
    const parts = ['apis', 'app'].map((name) => ({ name, files: [`${name}.yaml`] }));
    const { using } = await scenario({
      product: { parts },
      releases: (name) => ({
        [V1]: { 'apis.yaml': [buildConfigMap('apis')], 'app.yaml': [app(V1)] },
        [V2]: {
          'apis.yaml': [buildSecret('tls'), buildCrd(`${name}.example.com`)],
          'app.yaml': [
            app(V2, withSecretVolume('tls')),
            { apiVersion: `${name}.example.com/v1`, kind: 'Widget', metadata: { name: 'one' } },
          ],
        },
      }),
    });
    expect((await using({ part: 1 }).plan([UPGRADE_HOP])).refusals).toEqual([]);
    expect(
      getRefusalCodes(await using({ product: { parts: parts.toReversed() } }).plan([UPGRADE_HOP])),
    ).toEqual(['missing-dependency', 'missing-dependency']);
  });
});

describe.concurrent('the API server', () => {
  const budget = (apiVersion: string, minAvailable = 1) => ({
    apiVersion,
    kind: 'PodDisruptionBudget',
    metadata: { name: 'app' },
    spec: { minAvailable, selector: { matchLabels: { app: 'app' } } },
  });

  test('must serve the API of what a release adds', async () => {
    const { plan } = await scenario({
      releases: () => ({ [V1]: [app(V1)], [V2]: [app(V2), budget('policy/v1beta1')] }),
    });
    expect(getRefusalCodes(await plan([UPGRADE_HOP]))).toEqual(['incompatible']);
  });

  test('need not serve that of an object which it already has', async () => {
    const { run, create, get } = await scenario({
      installed: false,
      releases: () => ({
        [V1]: [budget('policy/v1beta1')],
        [V2]: [budget('policy/v1beta1', 2)],
        [V3]: [budget('policy/v1', 3)],
      }),
    });
    await create(budget('policy/v1'));
    await run(UPGRADE_HOP);
    await run(createHop(V2, V3));
    expect((await get(budget('policy/v1'))).spec.minAvailable).toBe(3);
  });

  test('dry-runs every hop', async () => {
    const invalid = app(V3, { container: { ports: [{ containerPort: 70_000 }] } });
    const { plan, writes } = await scenario({
      releases: () => ({ [V1]: [app(V1)], [V2]: [app(V2)], [V3]: [invalid] }),
    });
    expect((await plan([UPGRADE_HOP, createHop(V2, V3)])).refusals).toEqual([
      { code: 'invalid-object', message: expect.stringContaining('containerPort') },
    ]);
    expect(await writes()).toEqual([]);
  });

  test('repeats the dry run if the object changes concurrently', async () => {
    const invalid = app(V2, { container: { ports: [{ containerPort: 70_000 }] } });
    const { plan, check, patch } = await scenario({ releases: () => ({ [V1]: [app(V1)], [V2]: [invalid] }) });
    const { change } = await plan([UPGRADE_HOP]);
    await patch(app(V1), { metadata: { labels: { moved: 'yes' } } });
    expect(getRefusalCodes({ refusals: await check([change]) })).toEqual(['invalid-object']);
  });

  test('validates a hop after a replacement against the new object', async () => {
    const labels = { name: 'app' };
    const { plan } = await scenario({
      releases: () => ({ [V1]: [app(V1)], [V2]: [app(V2, { labels })], [V3]: [app(V3, { labels })] }),
    });
    expect((await plan([UPGRADE_HOP, createHop(V2, V3)])).refusals).toEqual([]);
  });

  test('reports missing permissions, and accepts a namespace-scoped credential', async ({ expect }) => {
    const { using, create, patch } = await scenario({
      releases: () => ({ [V1]: [app(V1), buildConfigMap('old')], [V2]: [app(V2)] }),
    });
    const granting = (verbs: string[]) => [{ apiGroups: ['*'], resources: ['*'], verbs }];
    await create(
      buildRole('hub', granting(['get', 'list', 'watch'])),
      buildRoleBinding('hub', 'hub', { kind: 'User', name: 'restricted' }),
    );
    const { plan, run } = using({ isRestricted: true });
    await expect
      .poll(async () =>
        (await plan([UPGRADE_HOP])).refusals.map(
          ({ code, message }) => `${code}: ${/may not (.*?) in /.exec(message)?.[1]}`,
        ),
      )
      .toEqual(['forbidden: update deployments.apps', 'forbidden: delete, create configmaps']);
    await patch(buildRole('hub'), { rules: granting(['*']) });
    await expect.poll(async () => (await plan([UPGRADE_HOP])).refusals).toEqual([]);
    expect((await run(UPGRADE_HOP)).progress.state).toBe('healthy');
  });

  test('that forbids reading the objects causes a refusal', async () => {
    const { using } = await scenario({ releases: () => ({ [V1]: [app(V1)], [V2]: [app(V2)] }) });
    const { observe, plan } = using({ isRestricted: true });
    for (const call of [observe, () => plan([UPGRADE_HOP])])
      await expect(call()).rejects.toMatchObject({ refusal: { code: 'forbidden' } });
  });
});
