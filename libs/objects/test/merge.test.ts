import { describe, expect, test } from 'vitest';
import { diffObjects, findImmutableChanges, LAST_APPLIED, mergeObject } from '#objects';
import { APP, buildDeployment, mergeSides, buildObject, POD } from './merge-support.js';

describe('containers', () => {
  const buildProbe = (fields: any) => ({ livenessProbe: fields });
  const buildEnv = (...entries: any[]) => ({ env: entries });
  const [A, B, C] = ['A', 'B', 'C'].map((name) => ({ name, value: '1' }));
  const ref = { name: 'A', valueFrom: { secretKeyRef: { name: 's', key: 'k' } } };

  test.each([
    [
      'env by name',
      buildEnv(A, B),
      buildEnv(B, C),
      buildEnv(A, B, { name: 'D' }),
      buildEnv(B, { name: 'D' }, C),
    ],
    ['a local order', buildEnv(A, B), buildEnv(A, B, C), buildEnv(B, A), buildEnv(B, C, A)],
    ['local env where the release drops its own', buildEnv(A), {}, buildEnv(A, B), buildEnv(B)],
    [
      'a default is not a local change',
      { image: 'x:1' },
      { image: 'x:1', imagePullPolicy: 'Always' },
      { image: 'x:1', imagePullPolicy: 'IfNotPresent' },
      { image: 'x:1', imagePullPolicy: 'Always' },
    ],
    [
      'a normalized quantity is not a local change',
      { resources: { limits: { cpu: 0.5, memory: '1024Mi' } } },
      { resources: { limits: { cpu: 1 } } },
      { resources: { limits: { cpu: '500m', memory: '1Gi' } } },
      { resources: { limits: { cpu: 1 } } },
    ],
    ['an omitted empty value is not a local change', { tty: false }, { tty: true }, {}, { tty: true }],
    [
      'a dropped false is removed',
      { securityContext: { privileged: false } },
      {},
      { securityContext: { privileged: false } },
      {},
    ],
    [
      'a dropped probe is removed with its defaults',
      buildProbe({ tcpSocket: { port: 1 } }),
      {},
      buildProbe({ tcpSocket: { port: 1 }, periodSeconds: 10 }),
      {},
    ],
    [
      'a new handler keeps local timing',
      buildProbe({ tcpSocket: { port: 1 } }),
      buildProbe({ grpc: { port: 1 } }),
      buildProbe({ tcpSocket: { port: 1 }, periodSeconds: 3 }),
      buildProbe({ grpc: { port: 1 }, periodSeconds: 3 }),
    ],
    [
      'a renamed port is the same port',
      { ports: [{ name: 'a', containerPort: 1 }] },
      { ports: [{ name: 'b', containerPort: 1 }] },
      { ports: [{ name: 'a', containerPort: 1, hostPort: 2 }] },
      { ports: [{ name: 'b', containerPort: 1, hostPort: 2 }] },
    ],
    ['a value becomes a reference', buildEnv(A), buildEnv(ref), buildEnv(A), buildEnv(ref)],
  ])('%s', (_name, base, next, live, expected) => {
    const merged = mergeSides(buildDeployment, [base, next, live]);
    expect(merged.paths).toEqual([]);
    expect(merged.object).toEqual(buildDeployment(expected));
  });

  test.each([
    ['env[A]', buildEnv(A), buildEnv({ name: 'A', value: '2' }), buildEnv(ref)],
    ['env[A]', buildEnv({ name: 'A' }), buildEnv(ref), buildEnv(A)],
    [
      'livenessProbe',
      buildProbe({ tcpSocket: { port: 1 } }),
      {},
      buildProbe({ tcpSocket: { port: 1 }, periodSeconds: 3 }),
    ],
    [
      'livenessProbe',
      buildProbe({ tcpSocket: { port: 1 } }),
      buildProbe({ grpc: { port: 1 } }),
      buildProbe({ httpGet: { port: 1 } }),
    ],
    [
      'securityContext.privileged',
      {},
      { securityContext: { privileged: true } },
      { securityContext: { privileged: false } },
    ],
  ])('a conflict at %s keeps one side whole', (path, base, next, live) => {
    expect(mergeSides(buildDeployment, [base, next, live])).toMatchObject({
      paths: [`${APP}.${path}`],
      changed: false,
    });
    expect(mergeSides(buildDeployment, [base, next, live], { prefer: () => 'release' }).object).toEqual(
      buildDeployment(next),
    );
  });

  test('a renamed container is a conflict', () => {
    const merged = mergeSides(buildDeployment, [
      { image: 'x:1' },
      { image: 'x:2' },
      { name: 'mine', image: 'x:1' },
    ]);
    expect(merged.paths).toEqual([APP]);
  });

  test('a locally removed container is not restored', () => {
    const buildPod = (images: string[]) =>
      buildDeployment({}, { initContainers: images.map((image) => ({ name: 'init', image })) });
    expect(mergeSides(buildPod, [['x:1'], ['x:2'], []])).toMatchObject({ changed: false, paths: [] });
  });
});

describe('other kinds', () => {
  test('a new strategy drops the server defaults of the old one', () => {
    const rolling = { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%', maxUnavailable: '25%' } };
    const merged = mergeSides(
      (strategy: any) => buildDeployment({}, {}, strategy && { strategy }),
      [undefined, { type: 'Recreate' }, rolling],
    );
    expect([merged.object.spec.strategy, merged.paths]).toEqual([{ type: 'Recreate' }, []]);
  });

  test('a dropped service account is not restored from the deprecated field', () => {
    const sides = [{ serviceAccountName: 'a' }, {}, { serviceAccountName: 'a', serviceAccount: 'a' }];
    expect(mergeSides((pod) => buildDeployment({}, pod), sides).object).toEqual(buildDeployment({}));
  });

  test('a defaulted targetPort follows its port, and nodePort is kept', () => {
    const sides = [{ port: 80 }, { port: 81 }, { port: 80, targetPort: 80, nodePort: 30_001 }];
    const merged = mergeSides(
      (port) => buildObject('Service', { spec: { ports: [{ name: 'web', ...port }] } }),
      sides,
    );
    expect(merged.object.spec.ports).toEqual([{ name: 'web', port: 81, targetPort: 81, nodePort: 30_001 }]);
  });

  test('a role is merged by what it grants', () => {
    const buildRule = (resources: string[], verbs: string[]) => ({ apiGroups: [''], resources, verbs });
    const merged = mergeSides(
      (rules) => buildObject('ClusterRole', { rules }, 'rbac.authorization.k8s.io/v1'),
      [
        [buildRule(['pods', 'secrets'], ['get']), buildRule(['nodes'], ['get'])],
        [buildRule(['pods', 'secrets'], ['get', 'list'])],
        [buildRule(['pods'], ['get']), buildRule(['nodes', 'events'], ['get'])],
      ],
    );
    expect(merged.object.rules).toEqual([
      buildRule(['pods'], ['get', 'list']),
      buildRule(['secrets'], ['list']),
      buildRule(['events'], ['get']),
    ]);
  });

  test('an injected CA stays, and a new entry for the same server gets it', () => {
    const buildWebhook = (name: string, caBundle?: string) => ({
      name,
      clientConfig: { url: `https://hook/${name}`, caBundle },
    });
    const merged = mergeSides(
      (webhooks) => buildObject('ValidatingWebhookConfiguration', { webhooks }),
      [
        [buildWebhook('a', 'Cg==')],
        [buildWebhook('a'), buildWebhook('b', 'Cg==')],
        [buildWebhook('a', 'real')],
      ],
    );
    expect(merged.object.webhooks).toEqual([buildWebhook('a', 'real'), buildWebhook('b', 'real')]);

    const dropped = mergeSides(
      (webhooks) => buildObject('ValidatingWebhookConfiguration', { webhooks }),
      [
        [buildWebhook('a'), buildWebhook('b'), buildWebhook('c', 'Cg==')],
        [buildWebhook('a')],
        ['a', 'b', 'c'].map((name) => buildWebhook(name, 'real')),
      ],
    );
    expect([dropped.object.webhooks, dropped.conflicts]).toEqual([[buildWebhook('a', 'real')], []]);
  });

  test("a Secret's live data is never emptied, dropped or overwritten", () => {
    const merged = mergeSides(
      (fields: any) => buildObject('Secret', fields),
      [
        { stringData: { mine: 'change me', emptied: 'a', dropped: 'a', shipped: 'a' } },
        { stringData: { mine: 'CHANGE ME', emptied: '', shipped: 'b', added: 'b' } },
        { data: { mine: 'cw==', emptied: 'YQ==', dropped: 'YQ==', shipped: 'YQ==' } },
      ],
    );
    expect(merged.paths).toEqual([]);
    expect(merged.object.data).toEqual({
      mine: 'cw==',
      emptied: 'YQ==',
      dropped: 'YQ==',
      shipped: 'Yg==',
      added: 'Yg==',
    });
  });

  test("a custom resource's schema gives its defaults and list keys", () => {
    const list = { 'x-kubernetes-list-map-keys': ['id'], items: {} };
    const schema = { properties: { spec: { properties: { size: { default: 1 }, list } } } };
    const sides = [
      { list: [{ id: 1 }] },
      { size: 2, list: [{ id: 2 }] },
      { size: 1, list: [{ id: 1 }, { id: 3 }] },
    ];
    const buildWidget = (spec: any) => buildObject('Widget', { spec }, 'example.com/v1');
    expect(mergeSides(buildWidget, sides).paths).toEqual(['spec.size', 'spec.list']);
    expect(mergeSides(buildWidget, sides, { schema }).object.spec).toEqual({
      size: 2,
      list: [{ id: 2 }, { id: 3 }],
    });
  });

  test('the last-applied annotation follows the release', () => {
    const buildConfigMap = (data: any) => buildObject('ConfigMap', { data });
    const annotations = { [LAST_APPLIED]: JSON.stringify(buildConfigMap({ old: '1', mine: '1' })) };
    const live = buildObject('ConfigMap', { data: { old: '1', mine: '1' }, metadata: { annotations } });
    const merged = mergeObject({
      base: buildConfigMap({ old: '1' }),
      next: buildConfigMap({ new: '1' }),
      live,
    });
    expect(JSON.parse(merged.object.metadata.annotations![LAST_APPLIED]!).data).toEqual({
      mine: '1',
      new: '1',
    });
  });

  test('keys such as __proto__ are data', () => {
    const buildConfigMap = (text: string) => buildObject('ConfigMap', { data: JSON.parse(text) });
    const merged = mergeSides(buildConfigMap, ['{}', '{"__proto__":"a"}', '{"constructor":"b"}']);
    expect(JSON.stringify(merged.object.data)).toBe('{"constructor":"b","__proto__":"a"}');
  });
});

describe('diffs', () => {
  test('use the paths of conflicts, and omit defaults', () => {
    const from = buildDeployment({ image: 'x:1', args: ['--v=1'], imagePullPolicy: 'IfNotPresent' });
    const to = buildDeployment(
      { image: 'x:1', args: ['--v=2'], env: [{ name: 'A' }] },
      { automountServiceAccountToken: false },
    );
    expect(diffObjects(from, to)).toEqual([
      { path: `${APP}.flags[--v]`, from: '--v=1', to: '--v=2' },
      { path: `${APP}.env[A]`, to: '{"name":"A"}' },
      { path: `${POD}.automountServiceAccountToken`, to: 'false' },
    ]);
  });

  test('hide Secret data', () => {
    const annotations = { [LAST_APPLIED]: 'hunter2' };
    const to = buildObject('Secret', {
      stringData: { a: 'hunter2', 'b.c': 'hunter2' },
      metadata: { annotations },
    });
    expect(diffObjects(buildObject('Secret', { data: { a: 'YQ==' } }), to)).toEqual([
      { path: 'data.a', from: '(hidden)', to: '(hidden)' },
      { path: 'data[b.c]', to: '(hidden)' },
    ]);
  });
});

test.each([
  [{ clusterIP: '10.0.0.1' }, { clusterIP: 'None' }, true],
  [{ clusterIP: 'None' }, {}, true],
  [{ clusterIP: '10.0.0.1' }, {}, false],
  [{ clusterIP: 'None' }, { type: 'ExternalName' }, false],
])("a Service's address going from %j to %j is immutable: %s", (from, to, expected) => {
  const paths = findImmutableChanges(
    buildObject('Service', { spec: from }),
    buildObject('Service', { spec: to }),
  );
  expect(paths).toEqual(expected ? ['spec.clusterIP'] : []);
});
