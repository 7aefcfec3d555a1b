import { describe, expect, test } from 'vitest';
import { buildWorkload } from './fixtures.js';
import { toStoredForm } from './driver-harness.js';
import { getFirstContainer, UPGRADE_HOP, useScenarios, V1, V2 } from './scenario.js';

const createScenario = useScenarios();

const NEVER_READY = { image: `example.com/never-ready:${V2}` };

describe('a DaemonSet with a node that is not Ready', () => {
  const TOLERANT = { tolerations: [{ operator: 'Exists' }] };
  const SURGE = { updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } };

  /** The DaemonSet runs on four nodes of its own. */
  async function createNodeScenario({ pod = {}, spec = {}, container = {}, isBrokenBeforeHop = false }) {
    const createDaemonSet = (pool, version, own = {}) =>
      buildWorkload('DaemonSet', 'agent', version, {
        pod: { ...pod, nodeSelector: { pool } },
        spec,
        container: own,
      });
    const scenario = await createScenario({
      installed: false,
      releases: (pool) => ({
        [V1]: [
          createDaemonSet(pool, V1, isBrokenBeforeHop ? { image: `example.com/never-ready:${V1}` } : {}),
        ],
        [V2]: [createDaemonSet(pool, V2, container)],
      }),
    });
    const { sandbox, namespace } = scenario;
    const nodes = ['a', 'b', 'c', 'd'].map((suffix) => `${namespace}-${suffix}`);
    for (const node of nodes) await sandbox.kubelet.addNode(node, { pool: namespace });
    await sandbox.api.create(`/apis/apps/v1/namespaces/${namespace}/daemonsets`, scenario.contents[V1][0]);
    const listPods = async () =>
      (await scenario.list('v1', 'Pod')).filter((each) => !each.metadata.deletionTimestamp);
    const [daemonSet] = scenario.contents[V1];
    const getStatus = async () => (await scenario.get(daemonSet)).status;
    await expect
      .poll(getStatus)
      .toMatchObject({ currentNumberScheduled: 4, numberReady: isBrokenBeforeHop ? 0 : 4 });
    const getTags = async () =>
      (await listPods())
        .filter((each) => nodes.slice(1).includes(each.spec.nodeName))
        .map((each) => each.spec.containers[0].image.split(':')[1]);
    return { ...scenario, nodes, listPods, getTags };
  }

  test.concurrent.for([
    ['does not tolerate its taint', {}],
    ['tolerates its taint', { pod: TOLERANT }],
    ['surges', { pod: TOLERANT, spec: SURGE }],
    ['rolls out slowly', { pod: TOLERANT, spec: { minReadySeconds: 2 } }],
  ])('is upgraded and rolled back on the other nodes if it %s', async ([, shape], { expect }) => {
    const scenario = await createNodeScenario(shape);
    await scenario.sandbox.kubelet.disconnectNode(scenario.nodes[0]);
    const warning = `DaemonSet/${scenario.namespace}/agent is not verified on nodes that are not Ready: ${scenario.nodes[0]}`;
    await expect
      .poll(async () => (await scenario.observe()).health)
      .toEqual({ state: 'healthy', message: warning });

    const result = await scenario.run(UPGRADE_HOP);
    expect(result.progress).toEqual({ state: 'healthy', workloads: 'running', warnings: [warning] });
    expect(await scenario.getTags()).toEqual([V2, V2, V2]);
    expect(await scenario.probe(V2, Date.now())).toBeUndefined();

    expect(await scenario.rollback(result)).toMatchObject({ state: 'healthy', warnings: [warning] });
    expect(await scenario.getTags()).toEqual([V1, V1, V1]);
  });

  test.concurrent.for([{}, TOLERANT])(
    'is not awaited by a rollback if it was already broken: %j',
    async (pod, { expect }) => {
      const scenario = await createNodeScenario({ pod, isBrokenBeforeHop: true });
      await scenario.sandbox.kubelet.disconnectNode(scenario.nodes[0]);
      const result = await scenario.run(UPGRADE_HOP);
      expect(result.progress.state).toBe('healthy');
      const warnings = [expect.stringMatching(/agent is not healthy, as before the hop.*not Ready/)];
      expect(await scenario.rollback(result, { timeout: 20_000 })).toEqual({ state: 'healthy', warnings });
      expect(getFirstContainer(await scenario.get(scenario.contents[V1][0])).image).toContain(V1);
    },
  );

  test.concurrent('loses no more pods than maxUnavailable to a broken release', async ({ expect }) => {
    const scenario = await createNodeScenario({ pod: TOLERANT, container: NEVER_READY });
    await scenario.sandbox.kubelet.disconnectNode(scenario.nodes[0]);
    expect((await scenario.run(UPGRADE_HOP, { timeout: 4000 })).progress.state).toBe('failed');
    expect((await scenario.getTags()).filter((tag) => tag === V1)).toHaveLength(2);
  });

  test.concurrent(
    'stops at a node that fails after it got the new pod, also when resumed',
    async ({ expect }) => {
      const scenario = await createNodeScenario({ pod: TOLERANT, container: NEVER_READY });
      const { checkpoint } = await scenario.run(UPGRADE_HOP, { timeout: 0 });
      const findStartedPod = async () =>
        (await scenario.listPods()).find(
          ({ spec, status }) => spec.containers[0].image.endsWith(V2) && status.startTime,
        );
      await expect.poll(findStartedPod).toBeDefined();
      await scenario.sandbox.kubelet.disconnectNode((await findStartedPod()).spec.nodeName);
      expect(
        (await scenario.run(UPGRADE_HOP, { timeout: 2500 }, toStoredForm(checkpoint))).progress.state,
      ).toBe('failed');
      expect((await scenario.writes()).filter(({ resource }) => resource === 'pods')).toEqual([]);
    },
  );
});
