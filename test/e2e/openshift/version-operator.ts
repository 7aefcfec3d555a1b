import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster } from '#sandbox';
import { RELEASES } from '#test';

const CONFIG = '/apis/config.openshift.io/v1';
export const VERSION = `${CONFIG}/clusterversions/version`;
export const KCM = '/apis/operator.openshift.io/v1/kubecontrollermanagers/cluster';
export const POOLS = '/apis/machineconfiguration.openshift.io/v1/machineconfigpools';
const OPERATORS = ['etcd', 'kube-controller-manager', 'ingress'];

function listFiles(directory: string) {
  const entries = readdirSync(join(RELEASES!, 'openshift', directory), {
    recursive: true,
    withFileTypes: true,
  });
  return entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
}

/** That of the channel stable-4.7. */
export const getGraphPath = () => listFiles('cincinnati')[0];

const createCondition = (type: string, status: string, more = {}) => ({
  type,
  status,
  lastTransitionTime: '2027-01-01T00:00:00Z',
  ...more,
});

/** What a cluster on this version and channel is offered. The channel of 4.6 has no release of 4.7. */
function getAvailableUpdates(
  { nodes, edges, conditionalEdges },
  version: string,
  channel = '',
  inapplicableRisks: string[] = [],
) {
  const isInChannel = (to: string) => channel.endsWith('4.7') || to.startsWith('4.6.');
  const release = (to: string) => ({ version: to, image: nodes.find((node) => node.version === to).payload });
  const conditionalUpdates = conditionalEdges.flatMap(({ edges: own, risks }) =>
    own
      .filter(({ from, to }) => from === version && isInChannel(to))
      .map(({ to }) => ({ release: release(to), risks })),
  );
  // A conditional update to which no risk applies is listed in both fields.
  const recommended = conditionalUpdates.filter(({ risks }) =>
    risks.every(({ name }) => inapplicableRisks.includes(name)),
  );
  return {
    availableUpdates: [
      ...edges
        .filter(([from, to]) => nodes[from].version === version && isInChannel(nodes[to].version))
        .map(([, to]) => release(nodes[to].version)),
      ...recommended.map((update) => update.release),
    ],
    conditionalUpdates,
  };
}

/** A real API server with OpenShift's CRDs, and a stand-in for its version operator that updates one operator in each iteration. */
export async function startOpenShift(name: string) {
  const cluster = await startCluster({ name, controllers: false });
  const { api } = cluster;
  const graph = JSON.parse(readFileSync(getGraphPath(), 'utf8'));
  await cluster.kubectl([
    'create',
    ...['api', 'machine-config-operator'].flatMap(listFiles).flatMap((path) => ['-f', path]),
  ]);
  await cluster.served();
  const named = (kind, own, spec, group = 'config') => ({
    apiVersion: `${group}.openshift.io/v1`,
    kind,
    metadata: { name: own },
    spec,
  });
  await cluster.apply([
    named('ClusterVersion', 'version', { clusterID: name }),
    named('KubeControllerManager', 'cluster', { managementState: 'Managed' }, 'operator'),
    ...OPERATORS.map((operator) => named('ClusterOperator', operator, {})),
  ]);

  const fresh = (version: string) => ({
    history: [{ version, state: 'Completed' }],
    versions: Object.fromEntries(OPERATORS.map((operator) => [operator, version])),
    /** Each update that was accepted: its request, and the channel. */
    requests: [] as object[],
    /** Why an operator is Degraded once it runs that version, by NAME@VERSION. */
    degraded: {} as Record<string, string>,
    unmanaged: '',
    notUpgradeable: '',
    notUpgradeableReason: undefined as string | undefined,
    inapplicableRisks: [] as string[],
    rejection: '',
    isHeld: false,
  });
  const state = fresh('4.6.1');

  function progress({ desiredUpdate, channel }) {
    const [latest] = state.history;
    if (latest.state === 'Partial') {
      const isBroken = OPERATORS.some((each) => state.degraded[`${each}@${state.versions[each]}`]);
      const next = OPERATORS.find((each) => state.versions[each] !== latest.version);
      if (isBroken || (state.isHeld && next !== OPERATORS[0])) return;
      if (next) state.versions[next] = latest.version;
      else latest.state = 'Completed';
    } else if (desiredUpdate && desiredUpdate.version !== latest.version && !state.rejection) {
      const { availableUpdates } = getAvailableUpdates(
        graph,
        latest.version,
        channel,
        state.inapplicableRisks,
      );
      if (!desiredUpdate.image && !availableUpdates.some(({ version }) => version === desiredUpdate.version))
        return;
      state.requests.push({ ...desiredUpdate, channel });
      state.history.unshift({ version: desiredUpdate.version, state: 'Partial' });
    }
  }

  async function reconcile() {
    const live = await api.get(VERSION);
    progress(live.spec);
    for (const operator of OPERATORS) {
      const message = state.degraded[`${operator}@${state.versions[operator]}`];
      const conditions =
        operator === state.unmanaged
          ? ['Available', 'Degraded'].map((type) => createCondition(type, 'Unknown', { reason: 'Unmanaged' }))
          : [
              createCondition('Available', 'True'),
              createCondition('Degraded', message ? 'True' : 'False', { message }),
            ];
      const versions = [{ name: 'operator', version: state.versions[operator] }];
      await api.patch(`${CONFIG}/clusteroperators/${operator}/status`, { status: { conditions, versions } });
    }
    const [{ version }] = state.history;
    const unless = (type, message, reason?) =>
      createCondition(type, message ? 'False' : 'True', { message, reason });
    const times = { startedTime: '2027-01-01T00:00:00Z', completionTime: null };
    const status = {
      ...getAvailableUpdates(graph, version, live.spec.channel, state.inapplicableRisks),
      desired: { version, image: version },
      observedGeneration: live.metadata.generation,
      versionHash: version,
      history: state.history.map((entry) => ({ ...entry, ...times, image: entry.version, verified: true })),
      conditions: [
        createCondition('RetrievedUpdates', 'True'),
        unless('Upgradeable', state.notUpgradeable, state.notUpgradeableReason),
        unless('ReleaseAccepted', state.rejection),
      ],
    };
    await api.request('PUT', `${VERSION}/status`, { ...live, status }).catch((error) => {
      if (error.status !== 409) throw error;
    });
  }

  let last: Promise<unknown> = Promise.resolve();
  const runSerially = (work: () => Promise<unknown>) => (last = last.then(work));
  const stopper = new AbortController();
  const running = (async () => {
    while (!stopper.signal.aborted) await runSerially(reconcile).then(() => sleep(50));
  })();

  return {
    ...cluster,
    state,
    /** Changes the stand-in's state and the ClusterVersion's spec, and waits until the status shows it. */
    change: (changes: Partial<typeof state>, spec = {}) =>
      runSerially(async () => {
        Object.assign(state, changes);
        await api.patch(VERSION, { spec });
        await reconcile();
      }),
    reset(version: string, changes = {}, spec = {}) {
      const channel = `stable-${version.slice(0, 3)}`;
      return this.change(
        { ...fresh(version), ...changes },
        { channel, desiredUpdate: null, overrides: null, ...spec },
      );
    },
    async stop() {
      stopper.abort();
      await running.finally(cluster.stop);
    },
  };
}
