import { describe, test } from 'vitest';
import { NEW, OLD } from './driver-contract.js';
import { buildJob, buildWorkload } from './fixtures.js';
import { getFirstContainer, toTemplates, useCharts, createWebDeployment } from './helm-support.js';
import { createHop } from './driver-harness.js';

const createScenario = useCharts();
const UPGRADE = createHop(OLD, NEW);

async function installOld(...objects) {
  const scenario = await createScenario({
    charts: () => ({ [OLD]: toTemplates(createWebDeployment(OLD)), [NEW]: toTemplates(...objects) }),
  });
  await scenario.install(OLD);
  return scenario;
}

describe.concurrent.each([
  ['helm rollback', ({ helm }) => helm('rollback'), /field manager "helm"/i],
  [
    'kubectl rollout undo',
    ({ sandbox, namespace }) => sandbox.kubectl(['rollout', 'undo', 'deployment/web', '-n', namespace]),
    /field manager "kubectl/,
  ],
])('%s', (_name, revert, expected) => {
  test('fails the health wait', async ({ expect }) => {
    const scenario = await installOld(createWebDeployment(NEW, { image: `example.com/never-ready:${NEW}` }));
    const waiting = Promise.withResolvers<void>();
    const result = scenario.run(UPGRADE, {
      report: (line) => line.includes('pods are') && waiting.resolve(),
    });
    await Promise.race([waiting.promise, result]);
    await revert(scenario);
    expect((await result).progress).toEqual({ state: 'failed', reason: expect.stringMatching(expected) });
  });

  test('fails the soak', async ({ expect }) => {
    const scenario = await installOld(createWebDeployment(NEW));
    await scenario.run(UPGRADE);
    expect(await scenario.probe(NEW, Date.now())).toBeUndefined();
    await revert(scenario);
    expect((await scenario.probe(NEW, Date.now()))?.reason).toMatch(expected);
  });
});

const runKubectl = ({ sandbox, namespace }, command: string) =>
  sandbox.kubectl([...command.split(' '), '-n', namespace]);

describe.concurrent('a workload changed without Helm after the upgrade', () => {
  async function installAndUpgrade(upgraded = createWebDeployment(NEW)) {
    const scenario = await installOld(upgraded);
    await scenario.run(UPGRADE);
    return scenario;
  }

  test.for([
    ['rollout undo deployment/web', 'example.com', 'kubectl'],
    [`set image deployment/web web=example.com/web:${OLD}`, 'example.com', 'kubectl-set'],
    [`set image deployment/web web=mirror.example.com/web:${OLD}`, 'mirror.example.com', 'kubectl-set'],
  ])('is degraded until the remedy is run: kubectl %s', async ([command, registry, manager], { expect }) => {
    const scenario = await installAndUpgrade();
    await runKubectl(scenario, command);
    const { health } = await scenario.observe();
    expect(health.state).toBe('degraded');
    expect(health.message).toContain(
      `Deployment/${scenario.namespace}/web: container web runs ${registry}/web:${OLD} of chart version ${OLD}, set by the field manager "${manager}`,
    );

    const [undoCommand, setImageCommand] = health.message.match(/(?<=`kubectl )[^`]+/g);
    await scenario.sandbox.kubectl((command.includes('undo') ? undoCommand : setImageCommand).split(' '));
    expect(getFirstContainer(await scenario.get(createWebDeployment(NEW))).image).toBe(
      `${registry}/web:${NEW}`,
    );
    await expect.poll(async () => (await scenario.observe()).health).toEqual({ state: 'healthy' });
  });

  test('is degraded if the chart renamed the container, and a later revision has the same chart', async ({
    expect,
  }) => {
    const scenario = await installAndUpgrade(createWebDeployment(NEW, { name: 'server' }));
    await scenario.helm('upgrade', scenario.folderOf(NEW), '--disable-openapi-validation');
    await runKubectl(scenario, 'rollout undo deployment/web');
    expect((await scenario.observe()).health).toEqual({
      state: 'degraded',
      message: expect.stringContaining(`container web runs example.com/web:${OLD}`),
    });
  });

  test('is healthy with a mirror, a digest, a sidecar or an image of no earlier release', async ({
    expect,
  }) => {
    const scenario = await installAndUpgrade();
    const digest = `sha256:${'a'.repeat(64)}`;
    for (const container of [
      { name: 'web', image: `mirror.example.com/web:${NEW}` },
      { name: 'proxy', image: `example.com/proxy:${OLD}` },
      { name: 'web', image: `example.com/web:${NEW}@${digest}` },
      { name: 'web', image: `example.com/web@${digest}` },
      { name: 'web', image: 'example.com/web:v1.0.7-hotfix' },
    ]) {
      const patch = { spec: { template: { spec: { containers: [container] } } } };
      await runKubectl(scenario, `patch deployment web -p ${JSON.stringify(patch)}`);
      await expect.poll(async () => (await scenario.observe()).health).toEqual({ state: 'healthy' });
    }
  });

  test('is healthy after helm rollback', async ({ expect }) => {
    const scenario = await installAndUpgrade();
    await scenario.helm('rollback');
    await expect
      .poll(() => scenario.observe())
      .toMatchObject({ versions: [OLD], health: { state: 'healthy' } });
  });
});

test("a chart's DaemonSet is upgraded and rolled back although a node is not Ready", async ({ expect }) => {
  const createDaemonSet = (pool, version) =>
    buildWorkload('DaemonSet', 'agent', version, {
      pod: { nodeSelector: { pool }, tolerations: [{ operator: 'Exists' }] },
    });
  const scenario = await createScenario({
    charts: (pool) => ({
      [OLD]: toTemplates(createDaemonSet(pool, OLD)),
      [NEW]: toTemplates(createDaemonSet(pool, NEW)),
    }),
  });
  const { sandbox, namespace } = scenario;
  const [notReadyNode, ...readyNodes] = ['a', 'b', 'c'].map((suffix) => `${namespace}-${suffix}`);
  for (const node of [notReadyNode, ...readyNodes]) await sandbox.kubelet.addNode(node, { pool: namespace });
  await scenario.install(OLD);
  await expect
    .poll(async () => (await scenario.get(createDaemonSet(namespace, OLD))).status.numberAvailable)
    .toBe(3);
  const getTags = async () =>
    (await scenario.list('v1', 'Pod'))
      .filter(({ metadata, spec }) => !metadata.deletionTimestamp && readyNodes.includes(spec.nodeName))
      .map(({ spec }) => spec.containers[0].image.split(':')[1]);

  await sandbox.kubelet.disconnectNode(notReadyNode);
  const warning = `DaemonSet/${namespace}/agent is not verified on nodes that are not Ready: ${notReadyNode}`;
  await expect
    .poll(async () => (await scenario.observe()).health)
    .toEqual({ state: 'healthy', message: warning });

  const result = await scenario.run(UPGRADE);
  expect(result.progress).toMatchObject({ state: 'healthy', warnings: [warning] });
  expect(await getTags()).toEqual([NEW, NEW]);
  expect(await scenario.rollback(result)).toMatchObject({ state: 'healthy', warnings: [warning] });
  expect(await getTags()).toEqual([OLD, OLD]);
});

test.concurrent("a chart's Job that fails and is cleaned up fails the hop", async ({ expect }) => {
  const shape = { container: { image: 'example.com/crash-loop:v1' }, spec: { ttlSecondsAfterFinished: 0 } };
  const scenario = await installOld(
    createWebDeployment(NEW, {}, { spec: { minReadySeconds: 3 } }),
    buildJob('migrate', NEW, shape),
  );
  expect((await scenario.run(UPGRADE)).progress).toMatchObject({
    state: 'failed',
    reason: expect.stringMatching(/migrate: .*BackoffLimitExceeded/),
  });
});

test("a chart's APIService that is not Available makes the release degraded", async ({ expect }) => {
  const apiService = {
    apiVersion: 'apiregistration.k8s.io/v1',
    kind: 'APIService',
    metadata: { name: 'v1.absent.example.com' },
    spec: {
      group: 'absent.example.com',
      version: 'v1',
      groupPriorityMinimum: 1,
      versionPriority: 1,
      service: { namespace: 'default', name: 'absent' },
    },
  };
  const scenario = await createScenario({
    charts: () => ({ [OLD]: toTemplates(createWebDeployment(OLD), apiService) }),
  });
  await scenario.install(OLD);
  await expect
    .poll(async () => (await scenario.observe()).health)
    .toEqual({ state: 'degraded', message: expect.stringMatching(/^APIService.*Available is False/) });
});
