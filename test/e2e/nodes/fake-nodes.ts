import { stringify } from 'yaml';
import type { Json, SandboxCluster } from '#sandbox';

export const [OLD, MID, NEW] = ['v1.30.4+k3s1', 'v1.31.2+k3s1', 'v1.32.1+k3s1'];
export const SERVER = { 'node-role.kubernetes.io/control-plane': 'true' };
export const CLAIM = 'fleetstep/upgrade';

export interface Upgrade {
  node: string;
  plan: string;
  container: string;
  version: string;
  pod: Json;
  /** Ends the container with this exit code. */
  exit(code: number): Promise<unknown>;
}

/** Simulates the machines behind a sandbox's nodes: a Plan's pod runs until the script ends it. */
export function startFakeNodes(cluster: SandboxCluster) {
  const { api, kubelet } = cluster;
  const stopper = new AbortController();
  const started = new Set();
  const away = new Set();
  const upgrades = async ({ node, version, container, exit }: Upgrade) => {
    if (container === 'upgrade' && version.includes('+')) await kubelet.setNode(node, { version });
    await exit(0);
  };
  const nodes = async (): Promise<Json[]> => (await api.get('/api/v1/nodes')).items;

  const machines = {
    upgrades,
    script: upgrades as (upgrade: Upgrade) => unknown,
    /** Every pod of a Plan that ran, in order. */
    runs: [] as Upgrade[],
    /** The most nodes that were claimed at one time. */
    peak: 0,
    nodes,
    node: (name) => api.get(`/api/v1/nodes/${name}`),
    cordoned: async () => (await nodes()).filter(({ spec }) => spec.unschedulable).map(getName),
    claimed: async () => (await nodes()).filter(({ metadata }) => metadata.annotations?.[CLAIM]).map(getName),
    versions: async () =>
      Object.fromEntries((await nodes()).map((node) => [getName(node), node.status.nodeInfo.kubeletVersion])),
    /** Replaces all nodes with these, each `name: labels`. */
    async reset(expected: Record<string, Record<string, string>>, version = OLD) {
      await api.delete('/api/v1/nodes');
      for (const [name, labels] of Object.entries(expected)) await kubelet.addNode(name, labels, version);
      await api.delete('/apis/batch/v1/namespaces/system-upgrade/jobs', { propagationPolicy: 'Background' });
      Object.assign(machines, { script: upgrades, runs: [], peak: 0 });
      await cluster.clearAudit();
    },
    stop: () => stopper.abort(),
  };

  const isOfPlan = (pod) => 'upgrade.cattle.io/plan' in (pod.metadata.labels ?? {});
  kubelet.setRule((image, pod) =>
    isOfPlan(pod) && !image.includes('pull-error') ? 'never-ready' : undefined,
  );
  const onPod = (pod) => {
    if (!isOfPlan(pod) || pod.status.phase !== 'Running' || started.has(pod.metadata.uid)) return;
    started.add(pod.metadata.uid);
    const [{ name, image, env }] = pod.spec.containers;
    const value = (key) => env.find((each) => each.name === `SYSTEM_UPGRADE_PLAN_${key}`).value;
    const exit = (exitCode) => {
      const terminated = { exitCode, reason: { 0: 'Completed', 255: 'Unknown' }[exitCode] ?? 'Error' };
      const containerStatuses = [
        { name, image, imageID: '', ready: false, restartCount: 0, state: { terminated } },
      ];
      const status = { phase: exitCode ? 'Failed' : 'Succeeded', containerStatuses };
      return api.patch(`/api/v1/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}/status`, {
        status,
      });
    };
    const version = value('LATEST_VERSION').replace(/-(k3s|rke2)/, '+$1');
    const upgrade = { node: pod.spec.nodeName, plan: value('NAME'), container: name, version, pod, exit };
    machines.runs.push(upgrade);
    void machines.script(upgrade);
  };
  const onNode = (node, gone) => {
    if (!gone && node.metadata.annotations?.[CLAIM]) away.add(getName(node));
    else away.delete(getName(node));
    machines.peak = Math.max(machines.peak, away.size);
  };
  void api.follow('/api/v1/pods', onPod, stopper.signal);
  void api.follow('/api/v1/nodes', onNode, stopper.signal);
  return machines;
}

const getName = ({ metadata }) => metadata.name;

export const createPlan = (name, spec = {}, metadata = {}) => ({
  apiVersion: 'upgrade.cattle.io/v1',
  kind: 'Plan',
  metadata: { name, namespace: 'system-upgrade', ...metadata },
  spec: {
    concurrency: 1,
    nodeSelector: {},
    cordon: true,
    upgrade: { image: 'example.com/upgrade' },
    ...spec,
  },
});

export const createPlanFile = (...objects) => ({
  file: 'plans.yaml',
  text: objects.map((object) => stringify(object, { version: '1.1' })).join('---\n'),
});
