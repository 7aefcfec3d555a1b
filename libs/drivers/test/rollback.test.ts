import { expect, test } from 'vitest';
import { waitFor } from '#sandbox';
import { buildConfigMap, buildCrd, buildDeployment, buildRole } from './fixtures.js';
import { getFirstContainer, UPGRADE_HOP, useScenarios, V1, V2 } from './scenario.js';
import { createConfigMapWebhook, createWidget, runKubectl } from './rollback-support.js';

const createScenario = useScenarios();
const ADMISSION = 'admissionregistration.k8s.io/v1';
const web = buildDeployment('web', V1);
const setContainer = (s: any, name: string, fields: object) =>
  s.sandbox.kubectl([
    ...`patch deployment ${name} -n ${s.namespace} -p`.split(' '),
    JSON.stringify({ spec: { template: { spec: { containers: [{ name, ...fields }] } } } }),
  ]);

async function upgrade(s: any) {
  // The status of a CRD that was just created still changes, which would make the hop stale.
  await s.sandbox.served();
  const result = await s.run(UPGRADE_HOP);
  expect(result.progress.state).toBe('healthy');
  return result;
}

test.concurrent('keeps what was edited, deleted or re-created after the upgrade', async () => {
  const release = (namespace: string, v: string, ...added: string[]) => [
    buildDeployment('web', v, { container: { args: [`--a=${v}`, `--b=${v}`] } }),
    buildConfigMap('edited', { a: v, b: v }),
    buildConfigMap('deleted', { a: v }),
    buildCrd(`${namespace}.example.com`, ['size'], { labels: { a: v, b: v } }),
    ...added.map((name) => buildConfigMap(name, { a: v })),
  ];
  const s = await createScenario({
    releases: (ns) => ({ [V1]: release(ns, V1), [V2]: release(ns, V2, 'added', 'tuned', 'recreated') }),
  });
  const widgets = buildCrd(`${s.namespace}.example.com`);
  const result = await upgrade(s);
  for (const name of ['edited', 'tuned']) await s.patch(buildConfigMap(name), { data: { a: 'later' } });
  await s.patch(widgets, { metadata: { labels: { a: 'later' } } });
  await setContainer(s, 'web', { args: ['--a=later', `--b=${V2}`] });
  await runKubectl(s, 'delete configmap deleted recreated');
  await s.create(buildConfigMap('recreated', { a: V2 }));

  // The second rollback simulates one that resumes after a crash.
  const [progress] = [await s.rollback(result), await s.rollback(result)];
  expect(progress).toMatchObject({
    state: 'healthy',
    notes: [
      /web keeps .*--a/,
      /edited keeps .*data\.a/,
      /deleted was deleted/,
      /tuned was changed/,
      /recreated was changed/,
    ].map((pattern) => expect.stringMatching(pattern)),
  });
  const names = ['edited', 'deleted', 'added', 'tuned', 'recreated'];
  expect(await Promise.all(names.map(async (name) => (await s.get(buildConfigMap(name)))?.data))).toEqual([
    { a: 'later', b: V1 },
    undefined,
    undefined,
    { a: 'later' },
    { a: V2 },
  ]);
  expect((await s.get(widgets)).metadata.labels).toEqual({ a: 'later', b: V1 });
  expect(getFirstContainer(await s.get(web))).toMatchObject({
    image: `example.com/web:${V1}`,
    args: ['--a=later', `--b=${V1}`],
  });
});

test.concurrent('writes nothing once someone has applied a later version', async () => {
  const release = (v: string) => [buildDeployment('web', v), buildConfigMap('settings', { a: v })];
  const s = await createScenario({ releases: () => ({ [V1]: release(V1), [V2]: release(V2) }) });
  const result = await upgrade(s);
  await setContainer(s, 'web', { image: 'example.com/web:v1.3.0' });
  const writeCount = (await s.writes()).length;
  expect(await s.rollback(result)).toMatchObject({
    state: 'failed',
    reason: expect.stringContaining('runs v1.3.0'),
  });
  expect(await s.writes()).toHaveLength(writeCount);
});

test.concurrent('fails while an edited workload keeps the new image running', async () => {
  const s = await createScenario({
    releases: () => ({ [V1]: [web], [V2]: [buildDeployment('web', V2), buildDeployment('extra', V2)] }),
  });
  const result = await upgrade(s);
  await setContainer(s, 'extra', { args: ['--later'] });
  expect(await s.rollback(result)).toMatchObject({
    state: 'failed',
    reason: expect.stringContaining('extra'),
  });
  expect(getFirstContainer(await s.get(web)).image).toBe(`example.com/web:${V1}`);
  await runKubectl(s, 'delete deployment extra');
  expect((await s.rollback(result)).state).toBe('healthy');
});

test.concurrent(
  'rolls back an interrupted hop whose workloads were scaled, restarted or reverted',
  async () => {
    const spec = { strategy: { type: 'Recreate' } };
    const createBroken = (name: string) =>
      buildDeployment(name, V2, { spec, container: { image: `example.com/never-ready:${V2}` } });
    const s = await createScenario({
      releases: () => ({
        [V1]: [buildDeployment('web', V1, { spec }), buildDeployment('api', V1, { spec })],
        [V2]: ['web', 'api', 'extra'].map(createBroken),
      }),
    });
    const planned = await s.plan([UPGRADE_HOP]);
    const interruption = new AbortController();
    const report = (activity: string) =>
      activity.startsWith('Waiting') && interruption.abort(new Error('rollback'));
    await expect(s.execute(planned.change, { signal: interruption.signal, report })).rejects.toThrow(
      'rollback',
    );
    await runKubectl(s, 'scale deployment web extra --replicas=2');
    await runKubectl(s, 'rollout restart deployment web extra');
    await runKubectl(s, 'rollout undo deployment api');

    expect(await s.rollback(planned)).toEqual({ state: 'healthy', workloads: 'running' });
    const deployments = await s.list('apps/v1', 'Deployment');
    expect(deployments.map((live) => [getFirstContainer(live).image, live.spec.replicas])).toEqual([
      [`example.com/api:${V1}`, 1],
      [`example.com/web:${V1}`, 2],
    ]);
  },
);

test.concurrent('reverts an admission policy before the CRD that it protects', async ({ expect }) => {
  const createCrd = (ns: string, version: string) =>
    buildCrd(`${ns}.example.com`, ['size'], { labels: { [ns]: version } });
  const createPolicy = (name: string) => [
    {
      apiVersion: ADMISSION,
      kind: 'ValidatingAdmissionPolicy',
      metadata: { name },
      spec: {
        matchConstraints: {
          objectSelector: { matchLabels: { [name]: V1 } },
          resourceRules: [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['UPDATE'], resources: ['*'] }],
        },
        validations: [{ expression: 'false' }],
      },
    },
    {
      apiVersion: ADMISSION,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata: { name },
      spec: { policyName: name, validationActions: ['Deny'] },
    },
  ];
  const s = await createScenario({
    releases: (ns) => ({ [V1]: [createCrd(ns, V1)], [V2]: [createCrd(ns, V2), ...createPolicy(ns)] }),
  });
  const result = await upgrade(s);
  const downgrade = `label crd widgets.${s.namespace}.example.com ${s.namespace}=${V1} --overwrite --dry-run=server`;
  await expect.poll(() => runKubectl(s, downgrade).catch(String)).toContain('denied');
  expect((await s.rollback(result)).state).toBe('healthy');
  expect((await s.get(createCrd(s.namespace, V1))).metadata.labels).toEqual({ [s.namespace]: V1 });
});

test.concurrent('retries a failed webhook call, and reverts a broken webhook first', async ({ expect }) => {
  const { sandbox } = await createScenario({ releases: () => ({ [V1]: [] }) });
  let failureCount = 0;
  const webhook = await sandbox.serveWebhook('faulty.example.com', {
    deny() {
      if (failureCount-- > 0) throw new Error('The webhook is down.');
      return undefined;
    },
  });
  const brokenWebhook = await sandbox.serveWebhook('broken.example.com', {
    deny() {
      throw new Error('The webhook is broken.');
    },
  });
  const release = (ns: string, version: string, server: typeof webhook) => [
    buildConfigMap('settings', { version }),
    createConfigMapWebhook(ns, server),
  ];
  const s = await createScenario({
    releases: (ns) => ({
      [V1]: release(ns, V1, webhook),
      [V2]: release(ns, V2, brokenWebhook),
    }),
  });
  const probe = () => runKubectl(s, 'label configmap settings a=b --dry-run=server').catch(String);
  await expect.poll(() => probe().then(() => webhook.reviews.length)).toBeGreaterThan(0);
  const planned = await s.plan([UPGRADE_HOP]);
  failureCount = 5;
  expect([(await s.execute(planned.change)).state, failureCount < 0]).toEqual(['healthy', true]);

  await expect.poll(probe).toContain('failed calling webhook');
  expect((await s.rollback(planned)).state).toBe('healthy');
  expect((await s.get(buildConfigMap('settings'))).data).toEqual({ version: V1 });
});

/** Runs `action`, and finalizes the Widget once the driver waits for that. Returns the writes made until then. */
async function finalizeDuring(s: any, action: () => Promise<{ state: string }>): Promise<string[]> {
  const widget = createWidget(s.namespace);
  await s.patch(widget, { metadata: { finalizers: ['example.com/cleanup'] } });
  const writeCount = (await s.writes()).length;
  const running = action();
  await waitFor('the driver to watch the Widget', async () =>
    (await s.sandbox.requests()).some(
      ({ verb, namespace, resource, uri }) =>
        ['list', 'watch'].includes(verb) &&
        namespace === s.namespace &&
        resource === 'widgets' &&
        uri.includes('fieldSelector'),
    ),
  );
  const writes = (await s.writes()).slice(writeCount).map(({ what }) => what);
  await s.patch(widget, { metadata: { finalizers: null } });
  expect([(await running).state, await s.get(widget)]).toEqual(['healthy', undefined]);
  return writes;
}

const createRole = (namespace: string, resource: string) =>
  buildRole('controller', [
    { apiGroups: [`${namespace}.example.com`], resources: [resource], verbs: ['update'] },
  ]);

test.concurrent.for([
  ['pruned', () => []],
  ['changed', (ns: string) => [createRole(ns, 'gadgets'), buildDeployment('controller', V2)]],
] as const)('a dropped resource is finalized before its controller is %s', async ([, getNext]) => {
  const s = await createScenario({
    releases: (ns) => ({
      [V1]: [
        buildCrd(`${ns}.example.com`),
        createRole(ns, 'widgets'),
        buildDeployment('controller', V1),
        createWidget(ns),
      ],
      [V2]: [buildCrd(`${ns}.example.com`), ...getNext(ns)],
    }),
  });
  expect(await finalizeDuring(s, async () => (await upgrade(s)).progress)).toEqual(['delete widgets/one']);
});

test.concurrent('a rollback finalizes an added resource before it reverts the controller', async () => {
  const s = await createScenario({
    releases: (ns) => ({
      [V1]: [createRole(ns, 'gadgets'), buildDeployment('controller', V1)],
      [V2]: [
        buildCrd(`${ns}.example.com`),
        createRole(ns, 'widgets'),
        buildDeployment('controller', V2),
        createWidget(ns),
      ],
    }),
  });
  const result = await upgrade(s);
  expect(await finalizeDuring(s, () => s.rollback(result))).toEqual(['delete widgets/one']);
});

test.concurrent('a finalizer that never completes fails the hop, and keeps its controller', async () => {
  const s = await createScenario({
    releases: (ns) => ({
      [V1]: [buildCrd(`${ns}.example.com`), web, createWidget(ns)],
      [V2]: [buildCrd(`${ns}.example.com`)],
    }),
  });
  await s.patch(createWidget(s.namespace), { metadata: { finalizers: ['example.com/cleanup'] } });
  const { progress } = await s.run(UPGRADE_HOP, { timeout: 200 });
  expect(progress).toMatchObject({ state: 'failed', reason: expect.stringContaining('finalizers') });
  expect(await s.get(web)).toBeDefined();
});

test.concurrent('writes nothing if it would remove a CRD version that someone added', async () => {
  const { sandbox } = await createScenario({ releases: () => ({ [V1]: [] }) });
  const { url, caBundle } = await sandbox.serveWebhook('conversion.example.com');
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: { url, caBundle } };
  const createCrd = (ns: string, version: string) => {
    const widgets = buildCrd(`${ns}.example.com`, ['size'], { labels: { version } });
    return { ...widgets, spec: { ...widgets.spec, conversion: { strategy: 'Webhook', webhook } } };
  };
  const s = await createScenario({
    releases: (ns) => ({ [V1]: [createCrd(ns, V1)], [V2]: [createCrd(ns, V2)] }),
  });
  const result = await upgrade(s);
  const widgets = createCrd(s.namespace, V2);
  const [first] = widgets.spec.versions;
  await s.patch(widgets, { spec: { versions: [first, { ...first, name: 'v2', storage: false }] } });
  expect(await s.rollback(result)).toMatchObject({
    state: 'failed',
    reason: expect.stringContaining('added v2'),
  });
  expect((await s.get(widgets)).metadata.labels).toEqual({ version: V2 });
});
