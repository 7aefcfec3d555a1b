import { describe, expect, test } from 'vitest';
import { ApiError, UnreachableError } from '#kube';
import { type Refusal, RefusalError } from '#model';
import { collectRefusals } from '../../apply/src/validation/collect.js';
import {
  buildRoleBinding,
  buildConfigMap,
  buildCoreObject,
  buildCrd,
  buildDeployment,
  buildRole,
  buildService,
  buildWebhookConfiguration,
  buildWorkload,
} from './fixtures.js';
import { createHop } from './driver-harness.js';
import { getRefusalCodes, UPGRADE_HOP, useScenarios, V1, V2, V3 } from './scenario.js';

const scenario = useScenarios();
const PATH = [UPGRADE_HOP, createHop(V2, V3)];
const createIdleApp = (version: string, shape: any = {}) =>
  buildDeployment('app', version, { ...shape, spec: { replicas: 0 } });
const withMetadata = (object: any, metadata: any) => ({
  ...object,
  metadata: { ...object.metadata, ...metadata },
});
const getMessages = ({ refusals }: { refusals: Refusal[] }) => refusals.map(({ message }) => message);

/** `versions` maps each name to its spec's fields, or to false if it is not served. */
function createCrd(namespace: string, storage: string, versions: Record<string, string[] | false>) {
  const definition = buildCrd(`${namespace}.example.com`);
  definition.spec.versions = Object.entries(versions).map(([name, fields]) => ({
    ...buildCrd('', fields || undefined).spec.versions[0]!,
    name,
    served: fields !== false,
    storage: name === storage,
  }));
  return definition;
}

const createWidget = (namespace: string, version: string, name: string, spec: any = { size: 's' }) => ({
  apiVersion: `${namespace}.example.com/${version}`,
  kind: 'Widget',
  metadata: { name, namespace },
  spec,
});

describe.concurrent('CRD data loss', () => {
  test('is accepted field by field, also when the storage version is switched', async () => {
    const { plan, using, create, get, namespace } = await scenario({
      releases: (name) => ({
        [V1]: [createCrd(name, 'v1', { v1: ['size', 'color', 'shape'] })],
        [V2]: [createCrd(name, 'v2', { v1: ['size', 'color', 'shape'], v2: ['size'] })],
      }),
    });
    await create(createWidget(namespace, 'v1', 'one', { size: 's', color: 'red', shape: 'round' }));
    const { refusals } = await plan([UPGRADE_HOP]);
    const object = `CustomResourceDefinition/widgets.${namespace}.example.com`;
    const entries = ['spec.color', 'spec.shape'].map((path) => ({ code: 'data-loss', object, path }));
    expect(refusals.map(({ accept }) => accept)).toEqual(entries);

    const runHop = async (accept: unknown[]) => {
      const driver = using({ options: { accept } });
      return driver.execute((await driver.plan([UPGRADE_HOP])).change);
    };
    expect(await runHop(entries.slice(0, 1))).toMatchObject({
      state: 'failed',
      reason: expect.stringContaining(`schema of ${V2} lacks spec.shape`),
    });
    expect(await runHop(entries)).toMatchObject({ state: 'healthy' });
    expect((await get(buildCrd(`${namespace}.example.com`))).status.storedVersions).toContain('v2');
  });

  test('beyond the listed fields is not accepted with them', async () => {
    const fields = Array.from({ length: 102 }, (_, index) => `field${index}`);
    const { plan, create, namespace } = await scenario({
      releases: (name) => ({
        [V1]: [createCrd(name, 'v1', { v1: fields })],
        [V2]: [createCrd(name, 'v1', { v1: ['size'] })],
      }),
    });
    await create(
      createWidget(namespace, 'v1', 'one', Object.fromEntries(fields.map((field) => [field, 'x']))),
    );
    const { refusals } = await plan([UPGRADE_HOP]);
    expect(refusals).toHaveLength(101);
    expect(refusals.at(-1)!.accept).not.toHaveProperty('path');
  });
});

describe.concurrent('an API version that is no longer served', () => {
  const size = ['size'];

  test.for([
    ['served: false', { v1beta1: false, v1: size }],
    ['removal', { v1: size }],
  ] as const)('by %s names the clients that still write it', async ([, lastVersions]) => {
    const { plan, sandbox, namespace } = await scenario({
      releases: (name) => ({
        [V1]: [
          createCrd(name, 'v1', { v1beta1: size, v1: size }),
          createWidget(name, 'v1beta1', 'shipped'),
          createIdleApp(V1),
        ],
        [V2]: [
          createCrd(name, 'v1', { v1beta1: size, v1: size }),
          createWidget(name, 'v1', 'shipped'),
          createIdleApp(V2),
        ],
        [V3]: [
          createCrd(name, 'v1', lastVersions as any),
          createWidget(name, 'v1', 'shipped'),
          createIdleApp(V3),
        ],
      }),
    });
    const getPath = (version: string) =>
      `/apis/${namespace}.example.com/${version}/namespaces/${namespace}/widgets`;
    const managers = {
      ci: 'v1beta1',
      portal: 'v1beta1',
      current: 'v1',
      fleetstep: 'v1beta1',
      app: 'v1beta1',
    };
    for (const [manager, version] of Object.entries(managers))
      await sandbox.api.create(
        `${getPath(version)}?fieldManager=${manager}`,
        createWidget(namespace, version, manager),
      );

    expect((await plan(PATH)).refusals).toEqual([
      {
        code: 'unserved-version',
        message: expect.stringContaining(
          `${V3} stops serving ${namespace}.example.com/v1beta1, which these clients (field managers) still write: ci (Widget/${namespace}/ci), portal (Widget/${namespace}/portal). `,
        ),
        accept: {
          code: 'unserved-version',
          object: `CustomResourceDefinition/widgets.${namespace}.example.com`,
          path: 'v1beta1',
        },
      },
    ]);
    for (const manager of ['ci', 'portal'])
      await sandbox.api.patch(`${getPath('v1')}/${manager}?fieldManager=${manager}`, {
        metadata: { labels: { a: 'b' } },
      });
    expect((await plan(PATH)).refusals).toEqual([]);
  });
});

describe.concurrent('a second installation', () => {
  const grant = (...verbs: string[]) => [{ apiGroups: [''], resources: ['pods'], verbs }];
  const bind = (name: string, roleName: string, namespace: string, account = 'app') =>
    buildRoleBinding(name, roleName, { name: account, namespace }, 'ClusterRole');
  const runAsApp = { pod: { serviceAccountName: 'app' } };
  const createRelease = (name: string, version: string, rules: any[]) => [
    buildCoreObject('ServiceAccount', 'app'),
    buildRole(name, rules, 'ClusterRole'),
    bind(name, name, name),
    createIdleApp(version, runAsApp),
  ];
  async function installSecond({ create, namespace }: any, version = V1) {
    const second = `${namespace}-second`;
    await create(
      buildCoreObject('Namespace', second),
      ...[buildCoreObject('ServiceAccount', 'app'), createIdleApp(version, runAsApp)].map((object) =>
        withMetadata(object, { namespace: second }),
      ),
    );
    return second;
  }
  const narrowing = (name: string) => ({
    [V1]: createRelease(name, V1, grant('get', 'list')),
    [V2]: createRelease(name, V2, grant('get', 'list', 'watch')),
    [V3]: createRelease(name, V3, grant('get')),
  });

  test('keeps a ClusterRole from being narrowed, until it has a copy', async ({ expect }) => {
    const first = await scenario({ releases: narrowing });
    const { plan, create, run, namespace } = first;
    const second = await installSecond(first);
    await create(bind(second, namespace, second));
    expect((await plan(PATH)).refusals).toEqual([
      {
        code: 'conflict',
        message: expect.stringContaining(
          `ClusterRole/${namespace}: ${V3} narrows it, and ServiceAccount/${second}/app of another installation would lose: list pods, watch pods. `,
        ),
      },
    ]);
    await create(
      buildRole(`${namespace}-copy`, grant('get', 'list'), 'ClusterRole'),
      bind(`${second}-copy`, `${namespace}-copy`, second),
    );
    expect((await plan(PATH)).refusals).toEqual([]);
    await run(UPGRADE_HOP);
    // The permission that only v1.1.0 grants is not one that v1.0.0 needs.
    expect(getMessages(await plan([createHop(V2, V3)]))).toEqual([]);
  });

  test('that has reached the release needs nothing that it drops', async () => {
    const first = await scenario({ releases: narrowing });
    const second = await installSecond(first, V3);
    await first.create(bind(second, first.namespace, second));
    expect((await first.plan(PATH)).refusals).toEqual([]);
  });

  test('keeps a ClusterRole and a shared binding from being deleted', async () => {
    const first = await scenario({
      releases: (name) => ({
        [V1]: [
          ...createRelease(name, V1, grant('get')),
          buildRole(`${name}-old`, grant('list'), 'ClusterRole'),
        ],
        [V2]: [
          buildCoreObject('ServiceAccount', 'app'),
          buildRole(name, grant('get'), 'ClusterRole'),
          createIdleApp(V2, runAsApp),
        ],
      }),
    });
    const { namespace } = first;
    const second = await installSecond(first);
    const shared = bind(namespace, namespace, namespace);
    await first.create(bind(second, `${namespace}-old`, second));
    await first.patch(shared, {
      subjects: [...shared.subjects, { kind: 'ServiceAccount', name: 'app', namespace: second }],
    });
    expect(
      getMessages({ refusals: await first.check([(await first.plan([UPGRADE_HOP])).change]) }).sort(),
    ).toEqual([
      expect.stringContaining(`ClusterRole/${namespace}-old: ${V2} deletes it`),
      expect.stringContaining(`ClusterRoleBinding/${namespace}: ${V2} deletes it`),
    ]);
  });

  test('is not a human user, a user of a user-facing role, an operand or a deleted account', async () => {
    const viewer = (name: string, rules: any[]) => buildRole(`${name}-view`, rules, 'ClusterRole');
    const { plan, create, namespace } = await scenario({
      releases: (name) => ({
        [V1]: [...createRelease(name, V1, grant('get', 'list')), viewer(name, grant('get', 'list'))],
        [V2]: [...createRelease(name, V2, grant('get')), viewer(name, grant('get'))],
      }),
    });
    const [owner] = await create(buildConfigMap('owner'));
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid }];
    await create(
      buildCoreObject('ServiceAccount', 'ci'),
      buildCoreObject('ServiceAccount', 'operand', { metadata: { ownerReferences } }),
      buildRoleBinding(`${namespace}-person`, namespace, { kind: 'User', name: 'ada' }, 'ClusterRole'),
      bind(`${namespace}-ci`, `${namespace}-view`, namespace, 'ci'),
      bind(`${namespace}-operand`, namespace, namespace, 'operand'),
      bind(`${namespace}-deleted`, namespace, 'deleted'),
    );
    expect((await plan([UPGRADE_HOP])).refusals).toEqual([]);
  });

  test('keeps its PriorityClass and its webhooks', async () => {
    const first = await scenario({
      releases: (name) => ({
        [V1]: [
          createIdleApp(V1),
          { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name }, value: 5 },
          buildWebhookConfiguration(name, name, ['check']),
        ],
        [V2]: [createIdleApp(V2)],
      }),
    });
    const { namespace } = first;
    const second = await installSecond(first);
    await first.create(withMetadata(buildService('hook'), { namespace: second }));
    await first.patch(withMetadata(createIdleApp(V1), { namespace: second }), {
      spec: { template: { spec: { priorityClassName: namespace } } },
    });
    await first.patch(
      buildWebhookConfiguration(namespace, second, ['check']),
      buildWebhookConfiguration(namespace, second, ['check']),
    );
    expect(getMessages({ refusals: await first.check([(await first.plan([UPGRADE_HOP])).change]) })).toEqual([
      expect.stringContaining(`deletes it, and it is still used by Deployment/${second}/app`),
      expect.stringContaining(`it calls Service/${second}/hook of another installation`),
    ]);
  });
});

describe.concurrent('other owners', () => {
  test.for([
    ['Rancher Fleet', { labels: { 'objectset.rio.cattle.io/hash': 'abc' } }],
    [
      'the k3s or RKE2 add-on coredns',
      {
        annotations: {
          'objectset.rio.cattle.io/owner-gvk': 'k3s.cattle.io/v1, Kind=Addon',
          'objectset.rio.cattle.io/owner-name': 'coredns',
        },
      },
    ],
  ] as const)('include %s', async ([owner, metadata]) => {
    const { plan, patch } = await scenario({
      releases: () => ({ [V1]: [createIdleApp(V1)], [V2]: [createIdleApp(V2)] }),
    });
    await patch(createIdleApp(V1), { metadata });
    expect((await plan([UPGRADE_HOP])).refusals).toEqual([
      { code: 'managed-elsewhere', message: expect.stringContaining(`managed by ${owner}`) },
    ]);
  });
});

describe.concurrent('one refusal', () => {
  test('neither hides another nor causes one', async () => {
    const invalid = (version: string) =>
      buildDeployment('invalid', version, { container: { ports: [{ containerPort: 70_000 }] } });
    const createTemplated = (version: string) =>
      buildWorkload('DaemonSet', 'templated', version, { pod: { serviceAccountName: '{{account}}' } });
    const { plan } = await scenario({
      releases: () => ({
        [V1]: [createIdleApp(V1)],
        [V2]: [createIdleApp(V2), createTemplated(V2), invalid(V2)],
        [V3]: [createIdleApp(V3), createTemplated(V3), invalid(V3)],
      }),
    });
    const planned = await plan(PATH);
    expect(new Set(getRefusalCodes(planned))).toEqual(new Set(['missing-variable', 'invalid-object']));
    expect(planned.refusals.filter(({ code }) => code === 'invalid-object')).toMatchObject([
      { message: expect.stringMatching(/invalid of v1\.1\.0, v1\.2\.0: .*containerPort/) },
    ]);
  });

  test('is not hidden by a check that throws', async () => {
    const conflict: Refusal = { code: 'conflict', message: 'Conflict.' };
    const acceptable: Refusal = { code: 'data-loss', message: 'Loss.', accept: { code: 'data-loss' } };
    const throwError = (error: Error) => () => Promise.reject(error);
    const unreachable = throwError(new UnreachableError('No response'));
    const refusals = await collectRefusals([
      throwError(new ApiError(403, { message: 'Denied' })),
      throwError(new RefusalError(conflict)),
      unreachable,
      async () => [acceptable, conflict],
    ]);
    expect(getRefusalCodes({ refusals })).toEqual(['forbidden', 'conflict', 'data-loss', 'unhealthy']);
    await expect(collectRefusals([unreachable, async () => [acceptable]])).rejects.toThrow('No response');
  });
});
