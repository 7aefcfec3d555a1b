import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { startCluster, waitFor } from '#sandbox';
import { startHub } from '#test';

const VERSIONS = ['v1.0.0', 'v1.1.0', 'v1.2.0', 'v1.3.0'];
const RECORD = '/api/v1/namespaces/kube-system/configmaps/fleetstep-mesh';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';

let hub, host, east, west;
let clusters = [];

function deployment(name, version) {
  const labels = { app: name };
  const containers = [{ name, image: `example.com/mesh/${name}:${version}` }];
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace: 'default' },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  };
}

function settings(version) {
  const metadata = { name: 'mesh', namespace: 'default' };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { format: `format ${version[3]}` } };
}

function publishReleases(more = {}, plane = {}) {
  const parts = [
    { name: 'settings', role: 'host', files: ['settings.json'] },
    { name: 'plane', role: 'host', files: ['plane.json'], ...plane },
    { name: 'agent', role: 'member', files: ['agent.json'] },
  ];
  const source = { directory: join(hub.directory, 'mesh') };
  return hub.apply({ kind: 'Product', metadata: { name: 'mesh' }, spec: { source, parts, ...more } });
}

const register = (cluster, role) =>
  hub.addCluster(cluster, '--federation', 'eu', '--role', role, '--label', `name=${cluster.name}`);

beforeAll(async () => {
  const starting = ['host', 'east', 'west'].map((name) => startCluster({ name }));
  [hub, ...clusters] = await Promise.all([startHub(), ...starting]);
  [host, east, west] = clusters;
  await Promise.all([register(host, 'host'), register(east, 'member'), register(west, 'member')]);
  for (const version of VERSIONS) {
    const directory = join(hub.directory, 'mesh', version);
    await mkdir(directory, { recursive: true });
    const files = {
      settings: settings(version),
      plane: deployment('plane', version),
      agent: deployment('agent', version),
    };
    for (const [name, object] of Object.entries(files))
      await writeFile(join(directory, `${name}.json`), JSON.stringify(object));
  }
  await publishReleases();
});

afterAll(() => Promise.all([hub, ...clusters].map((each) => each?.stop())));

beforeEach(() =>
  Promise.all(
    clusters.map(async (cluster) => {
      cluster.kubelet.setRule();
      if (await cluster.api.find(RECORD)) await cluster.api.delete(RECORD);
      await cluster.apply(
        cluster === host
          ? [settings('v1.0.0'), deployment('plane', 'v1.0.0')]
          : [deployment('agent', 'v1.0.0')],
      );
      await cluster.settle();
      await cluster.clearAudit();
    }),
  ),
);

const running = () =>
  Promise.all(
    clusters.map(
      async ({ api }) =>
        (await api.get(DEPLOYMENTS)).items[0].spec.template.spec.containers[0].image.split(':')[1],
    ),
  );

const format = async () => (await host.api.get('/api/v1/namespaces/default/configmaps/mesh')).data.format;

/** The names of the product's objects, in the order in which they were written across the federation. */
async function written() {
  const writes = (await Promise.all(clusters.map((cluster) => cluster.writes()))).flat();
  const own = writes.filter(({ namespace, resource }) => namespace === 'default' && resource !== 'events');
  return own.sort((a, b) => (a.at < b.at ? -1 : 1)).map(({ name }) => name);
}

async function upgrade(flags) {
  const { code, stdout, stderr } = await hub.run(`upgrade mesh --yes ${flags}`);
  return { code, text: stdout + stderr };
}

async function refusals(flags) {
  const { code, stdout } = await hub.run(`plan mesh ${flags} -o json`);
  expect(code).toBe(3);
  return JSON.parse(stdout).blocked;
}

const phases = async (name) =>
  Object.fromEntries(
    (await hub.json(`get rollout ${name}`)).status.clusters.map((each) => [each.name, each.phase]),
  );

const breakImage = (cluster, image) =>
  cluster.kubelet.setRule((each) => (each.endsWith(image) ? 'pull-error' : undefined));

test('parts go in order in every hop, and a rollback reverts the last hop in reverse order', async () => {
  expect(await upgrade('--to 1.2 --name whole')).toMatchObject({ code: 0 });
  const hop = ['mesh', 'plane', 'agent', 'agent'];
  expect(await written()).toEqual([...hop, ...hop]);

  await Promise.all(clusters.map((cluster) => cluster.clearAudit()));
  await hub.ok('rollout rollback whole');
  expect(await written()).toEqual(hop.toReversed());
  expect([...(await running()), await format()]).toEqual(['v1.1.0', 'v1.1.0', 'v1.1.0', 'format 1']);
  expect((await hub.json('versions mesh')).items.map(({ version }) => version)).toEqual(
    Array(4).fill('v1.1.0'),
  );
});

test('a rollout is not rolled back over a later one', async () => {
  await upgrade('--to 1.1 --name earlier');
  await upgrade('--to 1.2 --name later');
  const { code, stderr } = await hub.run('rollout rollback earlier');
  expect([code === 0, stderr]).toEqual([false, expect.stringContaining('a later rollout')]);
  expect(await running()).toEqual(['v1.2.0', 'v1.2.0', 'v1.2.0']);
});

test('a member outside the rollout blocks the control plane, unless ignoreSkew names it', async () => {
  expect(await refusals('--to 1.2 -l name!=west')).toEqual([
    { cluster: 'host', code: 'skew', message: expect.stringContaining('--ignore-skew west') },
  ]);
  expect((await refusals('--to 1.1 -l name=east'))[0]).toMatchObject({ cluster: 'east', code: 'skew' });
  expect(await written()).toEqual([]);

  expect(await upgrade('--to 1.2 -l name!=west --ignore-skew west')).toMatchObject({ code: 0 });
  expect(await running()).toEqual(['v1.2.0', 'v1.2.0', 'v1.0.0']);
});

test('an unreachable member blocks the control plane by its last observed version, and all catch up', async () => {
  await hub.ok('versions mesh --refresh');
  await west.stopApiServer();
  try {
    expect(await upgrade('--to 1.3 --name away')).toMatchObject({ code: 4 });
    const { clusters: listed } = (await hub.json('get rollout away')).status;
    expect(listed.find(({ name }) => name === 'host')).toMatchObject({
      phase: 'Pending',
      version: 'v1.1.0',
      reason: expect.stringContaining('agent on west is at v1.0.0'),
    });
  } finally {
    await west.startApiServer();
  }
  await hub.ok('rollout wait away --catch-up --timeout 150s');
  expect(await running()).toEqual(['v1.3.0', 'v1.3.0', 'v1.3.0']);
});

test('a control plane that fails rolls back its earlier parts, and a member that fails only itself', async () => {
  breakImage(host, 'plane:v1.1.0');
  expect(await upgrade('--to 1.1 --name plane')).toMatchObject({
    code: 1,
    text: expect.stringContaining('ImagePull'),
  });
  expect(await written()).toEqual(['mesh', 'plane', 'plane', 'mesh']);
  expect(await phases('plane')).toEqual({ host: 'RolledBack', east: 'Pending', west: 'Pending' });

  host.kubelet.setRule();
  breakImage(west, 'agent:v1.1.0');
  await hub.ok('rollout retry plane');
  expect((await hub.run('rollout wait plane')).code).toBe(1);
  expect(await running()).toEqual(['v1.1.0', 'v1.1.0', 'v1.0.0']);
});

test('a hop that halted is still open for a later rollout, which verifies it before continuing', async () => {
  breakImage(host, 'plane:v1.1.0');
  expect(await upgrade('--to 1.1 --on-failure halt --name halted')).toMatchObject({ code: 1 });
  expect([(await phases('halted')).host, ...(await running())]).toEqual([
    'Failed',
    'v1.1.0',
    'v1.0.0',
    'v1.0.0',
  ]);

  const { steps } = await hub.json('plan mesh --to 1.2');
  const plane = steps.filter(({ part }) => part === 'plane').map(({ from, to }) => `${from} ${to}`);
  expect(plane).toEqual(['v1.0.0 v1.1.0', 'v1.1.0 v1.2.0']);
  await hub.ok('rollout rollback halted');
  expect([...(await running()), await format()]).toEqual(['v1.0.0', 'v1.0.0', 'v1.0.0', 'format 0']);
});

test('an irreversible hop is marked in the plan, halts when it fails, and is not rolled back', async () => {
  await publishReleases({}, { irreversible: '>=1.1.0' });
  try {
    const { steps } = await hub.json('plan mesh --to 1.2');
    expect(steps.filter(({ irreversible }) => irreversible)).toMatchObject([{ part: 'plane', to: 'v1.1.0' }]);
    breakImage(host, 'plane:v1.1.0');
    expect(await upgrade('--to 1.2 --name one-way')).toMatchObject({
      code: 1,
      text: expect.stringContaining('Not rolled back'),
    });
    expect((await hub.run('rollout rollback one-way')).stderr).toContain('cannot be rolled back');
    expect(await written()).toEqual(['mesh', 'plane']);
  } finally {
    await publishReleases();
  }
});

test('requires is enforced in both directions', async () => {
  const source = { directory: join(hub.directory, 'mesh') };
  const addOn = { source, files: ['agent.json'], requires: { mesh: '<1.2.0' } };
  await hub.apply({ kind: 'Product', metadata: { name: 'add-on' }, spec: addOn });
  await publishReleases({}, { requires: { kubernetes: '>=99', versionRange: '>=1.3.0' } });
  try {
    expect((await hub.json('plan mesh --to 1.1')).blocked).toEqual([]);
    const blocked = await refusals('--to 1.3');
    expect(new Set(blocked.map(({ code }) => code))).toEqual(new Set(['incompatible']));
    expect(blocked.find(({ cluster }) => cluster === 'host').message).toContain('requires kubernetes ">=99"');
    expect(blocked.find(({ cluster }) => cluster === 'east').message).toContain(
      'add-on v1.0.0 on the cluster requires mesh',
    );
  } finally {
    await Promise.all([publishReleases(), hub.ok('delete product add-on')]);
  }
});

test('an unhealthy cluster refuses the rollout, unless allowUnhealthy is set', async () => {
  east.kubelet.setRule((image) => (image.endsWith('v1.0.0') ? 'crash-loop' : undefined));
  await waitFor(
    'the agent to fail',
    async () => !(await east.api.get(`${DEPLOYMENTS}/agent`)).status.readyReplicas,
  );
  expect(await refusals('--to 1.1')).toMatchObject([{ cluster: 'east', code: 'unhealthy' }]);
  expect(await upgrade('--to 1.1 --allow-unhealthy')).toMatchObject({ code: 0 });
});

test('a second rollout of the product is busy, and a hop is planned again if someone upgraded the cluster manually', async () => {
  await hub.ok('freeze hold');
  await hub.ok('upgrade mesh --to 1.2 --yes --detach --name first');
  await expect.poll(async () => (await hub.json('get rollout first')).status.phase).toBe('Waiting');
  expect(new Set((await refusals('--to 1.1')).map(({ code }) => code))).toEqual(new Set(['busy']));

  await west.apply([deployment('agent', 'v1.2.0')]);
  await hub.ok('unfreeze hold');
  await hub.ok('rollout wait first');
  expect(await running()).toEqual(['v1.2.0', 'v1.2.0', 'v1.2.0']);
  expect((await west.writes()).filter(({ resource }) => resource === 'deployments')).toEqual([]);
});

test('a cluster that is registered twice, or whose kubeconfig leads elsewhere, is the wrong cluster', async () => {
  const add = (name, { kubeconfigPath }) =>
    hub.ok(['cluster', 'add', name, '--kubeconfig', kubeconfigPath(), '--role', 'member']);
  await add('twin', east);
  const twins = (await refusals('--to 1.1')).map(({ cluster, code }) => `${cluster} ${code}`);
  expect(twins.sort()).toEqual(['east wrong-cluster', 'twin wrong-cluster']);

  await add('twin', west);
  const moved = (await refusals('--to 1.1')).find(({ cluster }) => cluster === 'twin');
  expect(moved).toMatchObject({ code: 'wrong-cluster' });
  expect(
    (await hub.json('versions mesh')).items.find(({ cluster }) => cluster === 'twin').conditions[0].message,
  ).toContain('another cluster');
  await hub.ok('delete cluster twin');
  expect(await written()).toEqual([]);
});
