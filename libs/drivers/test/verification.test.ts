import { describe, expect, test } from 'vitest';
import {
  buildConfigMap,
  buildCrd,
  buildDeployment,
  buildJob,
  buildService,
  buildWebhookConfiguration,
  buildWorkload,
} from './fixtures.js';
import { toStoredForm } from './driver-harness.js';
import { getFirstContainer, UPGRADE_HOP, useScenarios, V1, V2 } from './scenario.js';

const createScenario = useScenarios();

/** Keeps new pods from becoming ready, without changing the image. */
const NEVER_READY = { image: `example.com/never-ready:${V2}` };

/** Starts the hop, and resolves once it waits for an object whose name contains `name`. */
async function startHop(scenario, name, options = {}) {
  const waiting = Promise.withResolvers<void>();
  const report = (activity) => activity.startsWith('Waiting') && activity.includes(name) && waiting.resolve();
  const result = scenario.run(UPGRADE_HOP, { ...options, report });
  await Promise.race([waiting.promise, result]);
  return { result };
}

const runKubectl = ({ sandbox, namespace }, command, input?) =>
  sandbox.kubectl([...command.split(' '), '-n', namespace], input && JSON.stringify(input));

const createWidget = (group) => ({ apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name: 'main' } });

function createWidgetCrd(group, metadata = {}) {
  const definition: any = buildCrd(group, [], metadata);
  definition.spec.versions[0].schema.openAPIV3Schema['x-kubernetes-preserve-unknown-fields'] = true;
  return definition;
}

describe.concurrent('a revert during the health wait', () => {
  test.for([
    ['Deployment', 'rollout undo deployment/app', /^kubectl(-rollout)?$/],
    ['StatefulSet', 'rollout undo statefulset/app', /^kubectl(-rollout)?$/],
    ['DaemonSet', 'set image daemonset/app app=example.com/app:v7.0.0', /^kubectl-set$/],
    ['Deployment', 'apply -f -', /^kubectl-client-side-apply$/],
    ['Deployment', 'replace --force -f -', /^kubectl(-replace)?$/],
  ])('fails the hop and names the manager: %s, kubectl %s', async ([kind, command, manager], { expect }) => {
    const old = buildWorkload(kind, 'app', V1);
    const scenario = await createScenario({
      releases: () => ({ [V1]: [old], [V2]: [buildWorkload(kind, 'app', V2, { container: NEVER_READY })] }),
    });
    const { result } = await startHop(scenario, 'pods are');
    await runKubectl(scenario, command, command.endsWith('-') ? old : undefined);
    const { progress } = await result;
    expect(progress).toMatchObject({ state: 'failed', reason: expect.stringContaining(`expected ${V2}`) });
    expect(/field manager "(.*?)"/.exec(progress.reason)[1]).toMatch(manager);
  });

  test('is detected where the hop changes no image', async ({ expect }) => {
    const createRelease = (version, shape) => [
      buildDeployment('app', version),
      buildDeployment('cache', 'stable', shape),
    ];
    const scenario = await createScenario({
      releases: () => ({
        [V1]: createRelease(V1, { container: { args: ['--old'] } }),
        [V2]: createRelease(V2, { container: { args: ['--new'] }, spec: { minReadySeconds: 300 } }),
      }),
    });
    const { result } = await startHop(scenario, 'cache: 1 of');
    await runKubectl(scenario, 'rollout undo deployment/cache');
    expect((await result).progress.reason).toMatch(/cache: reverted by the field manager "kubectl/);
  });

  test.for([
    ['Deployment', { spec: { template: buildDeployment('hook', V1).spec.template } }],
    ['ConfigMap', { data: { format: V1 } }],
  ])('is detected in a %s of an earlier stage', async ([kind, patch], { expect }) => {
    const createRelease = (namespace, version, container?) => [
      buildDeployment('hook', version),
      buildConfigMap('hook', { format: version }),
      buildService('hook'),
      buildWebhookConfiguration(namespace, namespace, ['a']),
      buildDeployment('app', version, { container }),
    ];
    const scenario = await createScenario({
      releases: (namespace) => ({
        [V1]: createRelease(namespace, V1),
        [V2]: createRelease(namespace, V2, NEVER_READY),
      }),
    });
    const { result } = await startHop(scenario, '/app:');
    await runKubectl(scenario, `patch ${kind} hook --field-manager=sync -p ${JSON.stringify(patch)}`);
    expect((await result).progress.reason).toMatch(RegExp(`^${kind}/.*/hook: reverted.* manager "sync"`));
  });

  test("is detected in a CRD's version annotation, also afterwards", async ({ expect }) => {
    const annotation = 'example.com/bundle-version';
    const createCrd = (namespace, version) =>
      buildCrd(`${namespace}.example.com`, [], { annotations: { [annotation]: version } });
    const scenario = await createScenario({
      product: { version: { annotation } },
      releases: (namespace) => ({
        [V1]: [createCrd(namespace, V1), buildDeployment('app', V1)],
        [V2]: [createCrd(namespace, V2), buildDeployment('app', V2, { container: NEVER_READY })],
      }),
    });
    const { result } = await startHop(scenario, '/app:');
    await runKubectl(
      scenario,
      `annotate crd widgets.${scenario.namespace}.example.com --overwrite ${annotation}=${V1}`,
    );
    const expected = /^CustomResourceDefinition\/.* manager "kubectl-annotate"/;
    expect((await result).progress.reason).toMatch(expected);
    await expect.poll(async () => (await scenario.probe(V2, Date.now()))?.reason).toMatch(expected);
  });

  test('is not an edit that leaves the version alone', async ({ expect }) => {
    const scenario = await createScenario({
      releases: () => ({
        [V1]: [buildDeployment('app', V1)],
        [V2]: [buildDeployment('app', V2, { container: NEVER_READY, spec: { replicas: 2 } })],
      }),
    });
    const sinceMs = Date.now();
    const { result } = await startHop(scenario, 'pods are');
    await runKubectl(scenario, 'scale deployment/app --replicas=1');
    await runKubectl(scenario, 'rollout restart deployment/app');
    const containers = [
      { name: 'app', image: `mirror.example.com/app:${V2}` },
      { name: 'proxy', image: 'example.com/proxy:v0.1.0' },
    ];
    const patch = { metadata: { annotations: { team: 'a' } }, spec: { template: { spec: { containers } } } };
    await scenario.patch(buildDeployment('app', V2), patch);
    expect((await result).progress).toEqual({ state: 'healthy', workloads: 'running' });
    expect(await scenario.probe(V2, sinceMs)).toBeUndefined();
  });
});

describe.concurrent('a revert after the health wait', () => {
  test('fails the soak, and the second half of the hop removes nothing', async ({ expect }) => {
    const scenario = await createScenario({
      releases: () => ({
        [V1]: [buildDeployment('app', V1), buildConfigMap('old')],
        [V2]: [buildDeployment('app', V2)],
      }),
    });
    const { checkpoint } = await scenario.run(UPGRADE_HOP, { phase: 'apply' });
    const sinceMs = Date.now();
    await runKubectl(scenario, 'rollout undo deployment/app');
    const reason = expect.stringMatching(/field manager "kubectl.*is at v1.0.0, expected v1.1.0/);
    expect(await scenario.probe(V2, sinceMs)).toEqual({ reason });
    expect((await scenario.run(UPGRADE_HOP, { phase: 'settle' }, toStoredForm(checkpoint))).progress).toEqual(
      {
        state: 'failed',
        reason,
      },
    );
    expect(await scenario.get(buildConfigMap('old'))).toBeDefined();

    await runKubectl(scenario, 'set image deployment/app app=example.com/app:latest');
    expect((await scenario.probe(V2, sinceMs)).reason).toMatch(/"kubectl-set".*is at latest/);
  });
});

describe.concurrent('an object that is unhealthy before the hop', () => {
  test('makes the product degraded and the hop unverified, until it recovers', async ({ expect }) => {
    const createRelease = (group, version) => [
      createWidgetCrd(group),
      createWidget(group),
      buildDeployment('app', version),
    ];
    const scenario = await createScenario({
      releases: (namespace) => ({
        [V1]: [...createRelease(`${namespace}.example.com`, V1), buildConfigMap('old')],
        [V2]: createRelease(`${namespace}.example.com`, V2),
      }),
    });
    const widget = createWidget(`${scenario.namespace}.example.com`);
    const setReady = (status) =>
      scenario.patch(widget, { status: { conditions: [{ type: 'Ready', status }] } });
    await setReady('False');
    const message = `Widget/${scenario.namespace}/main: Ready is False`;
    expect((await scenario.observe()).health).toEqual({ state: 'degraded', message });

    await scenario.run(UPGRADE_HOP, {
      phase: 'apply',
      timeout: 15_000,
      report: (line) => line.includes(message) && setReady('True'),
    });
    expect((await scenario.observe()).health).toEqual({ state: 'healthy' });

    await setReady('False');
    const { progress } = await scenario.run(UPGRADE_HOP, { timeout: 500 });
    expect(progress).toEqual({ state: 'unverified', reason: expect.stringContaining(message) });
    expect(await scenario.get(buildConfigMap('old'))).toBeDefined();
  });

  test('is not waited for by a rollback', async ({ expect }) => {
    const scenario = await createScenario({
      installed: false,
      releases: () => ({
        [V1]: [buildDeployment('app', V1, { container: { image: `example.com/never-ready:${V1}` } })],
        [V2]: [buildDeployment('app', V2)],
      }),
    });
    const [old] = scenario.contents[V1];
    await runKubectl(scenario, 'create -f -', old);
    await expect.poll(async () => (await scenario.get(old)).status.updatedReplicas).toBe(1);
    const result = await scenario.run(UPGRADE_HOP);
    expect(result.progress.state).toBe('healthy');
    const warnings = [expect.stringMatching(/app is not healthy, as before the hop/)];
    expect(await scenario.rollback(result)).toEqual({ state: 'healthy', warnings });
    expect(getFirstContainer(await scenario.get(old)).image).toBe(getFirstContainer(old).image);
  });

  test('does not count if it is a Job that failed earlier', async ({ expect }) => {
    const failed = buildJob('setup', 'v1', { container: { image: 'example.com/crash-loop:v1' } });
    const scenario = await createScenario({
      releases: () => ({
        [V1]: [buildDeployment('app', V1), failed],
        [V2]: [buildDeployment('app', V2), failed],
      }),
    });
    await expect.poll(async () => JSON.stringify((await scenario.get(failed)).status)).toContain('"Failed"');
    expect((await scenario.observe()).health).toEqual({ state: 'healthy' });
    expect((await scenario.run(UPGRADE_HOP)).progress).toEqual({ state: 'healthy', workloads: 'running' });
  });
});

describe.concurrent('a Job with ttlSecondsAfterFinished: 0', () => {
  const createJob = (image) =>
    buildJob('migrate', V2, { container: { image }, spec: { ttlSecondsAfterFinished: 0 } });
  const createJobScenario = (image) =>
    createScenario({
      releases: () => ({
        [V1]: [buildDeployment('app', V1)],
        [V2]: [buildDeployment('app', V2), createJob(image)],
      }),
    });
  const RESULTS = [
    ['example.com/migrate:v1', { state: 'healthy' }],
    [
      'example.com/crash-loop:v1',
      { state: 'failed', reason: expect.stringContaining('BackoffLimitExceeded') },
    ],
  ] as const;

  /** A writer that returns a created Job only once the TTL controller has deleted it. */
  function createSlowWriter(scenario, edit = (created) => created) {
    const writer = scenario.dyingWriter(Infinity);
    const create = async (object, options) => {
      const created = await writer.create(object, options);
      await scenario.driverContext.reader.waitForDeletion(created, { timeout: 60_000 });
      return edit(created);
    };
    return { ...writer, create };
  }

  test.for(RESULTS)('is judged by the watch history: %s', async ([image, expected], { expect }) => {
    const scenario = await createJobScenario(image);
    expect((await scenario.run(UPGRADE_HOP, { writer: createSlowWriter(scenario) })).progress).toMatchObject(
      expected,
    );
  });

  test.for(RESULTS)(
    'is judged by its Events once the history has expired: %s',
    async ([image, expected], { expect }) => {
      const scenario = await createJobScenario(image);
      const writer = createSlowWriter(scenario, (created) => ({
        ...created,
        metadata: { ...created.metadata, resourceVersion: '1' },
      }));
      expect((await scenario.run(UPGRADE_HOP, { writer })).progress).toMatchObject(expected);
    },
  );

  test('is awaited by the worker that resumes the hop', async ({ expect }) => {
    const scenario = await createJobScenario('example.com/never-ready:v1');
    const { checkpoint } = await scenario.run(UPGRADE_HOP, { timeout: 0 });
    await scenario.settle(scenario.contents[V2]);
    const resumed = await scenario.plan([UPGRADE_HOP], toStoredForm(checkpoint));
    await scenario.patch(createJob(''), { spec: { activeDeadlineSeconds: 1 } });
    await expect.poll(() => scenario.get(createJob(''))).toBeUndefined();
    expect((await scenario.execute(resumed.change)).reason).toContain('DeadlineExceeded');
  });
});
