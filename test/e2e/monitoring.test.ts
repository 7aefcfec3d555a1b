import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { findFreePort, installSample, startCluster, startValkey, writeSampleProduct } from '#sandbox';
import type { ManagedProcess, SandboxCluster, Valkey } from '#sandbox';
import { ROOT, startHub, type TestHub } from '#test';

let hub: TestHub, valkey: Valkey, cluster: SandboxCluster, worker: ManagedProcess;

const get = (path, token = hub.token) =>
  fetch(hub.url + path, { headers: { authorization: `Bearer ${token}` } });

/** Each series' value, by its name without the prefix. */
async function metrics() {
  const lines = (await (await get('/metrics')).text())
    .split('\n')
    .filter((line) => line.startsWith('fleetstep_'));
  return Object.fromEntries(
    lines.map((line) => line.slice('fleetstep_'.length).split(' ')).map(([name, value]) => [name, +value]),
  );
}

/** As `kubectl describe` finds them. */
async function listEvents(name) {
  const { metadata } = await cluster.api.get(`/apis/apps/v1/namespaces/beacon/deployments/${name}`);
  const selector = `involvedObject.uid=${metadata.uid},source=fleetstep`;
  const { items } = await cluster.api.get(`/api/v1/namespaces/beacon/events?fieldSelector=${selector}`);
  return items
    .sort((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion)
    .map(({ type, reason, message }) => `${type} ${reason}: ${message}`);
}

const readLog = ({ output }: ManagedProcess) =>
  output()
    .split('\n')
    .filter((line) => line.startsWith('{'))
    .map((line) => JSON.parse(line));

beforeAll(async () => {
  valkey = await startValkey();
  [hub, cluster] = await Promise.all([
    startHub({ redis: valkey.url, worker: false }),
    startCluster({ name: 'eu-1' }),
  ]);
  const product = await writeSampleProduct(hub.directory, ['v1.1.3', 'v1.2.2', 'v1.3.4', 'v1.3.5']);
  await Promise.all([
    installSample(cluster, 'v1.1.3'),
    hub.addCluster(cluster),
    hub.ok(['apply', '-f', product]),
  ]);
});
afterAll(async () => {
  await Promise.all([hub?.stop(), cluster?.stop()]);
  await valkey?.stop();
});

describe('monitoring', () => {
  it('shows a queue that no worker serves, and then has the fleet read', async () => {
    const idle = await metrics();
    expect(idle['queue_jobs{queue="work"}']).toBeGreaterThan(0);
    expect(idle['queue_delay_seconds{queue="work"}']).toBeGreaterThan(0);
    expect(idle['failures_total{product="beacon",cause="hop"}']).toBe(0);
    worker = await hub.startWorker();
    await expect.poll(metrics).toMatchObject({
      'queue_delay_seconds{queue="work"}': 0,
      'clusters_by_version{product="beacon",version="v1.1.3"}': 1,
      'clusters_by_minors_behind{product="beacon",minors="2"}': 1,
      'clusters_by_health{product="beacon",health="healthy"}': 1,
    });
  });

  it('changes the log level of the hub and its workers while they run', async () => {
    expect(await hub.json('log-level debug --for 10m')).toMatchObject({ level: 'debug' });
    for (const process of [worker, hub.process()])
      await expect.poll(() => readLog(process)).toContainEqual(expect.objectContaining({ to: 'debug' }));
    await hub.ok('upgrade beacon --to 1.2 --name first --yes');
    expect(readLog(worker)).toContainEqual(
      expect.objectContaining({ level: 'debug', rollout: 'first', cluster: 'eu-1' }),
    );

    await hub.ok('log-level info --for 1s');
    await expect.poll(async () => (await get('/api/v1/log-level')).json()).toEqual({ level: 'default' });
    await expect.poll(() => readLog(worker)).toContainEqual(expect.objectContaining({ to: 'info' }));
  });

  it('leaves an Event on each workload for an upgrade, a failure and its rollback', async () => {
    cluster.kubelet.setRule((image) => (image.endsWith(':v1.3.4') ? 'crash-loop' : undefined));
    expect((await hub.run('upgrade beacon --to v1.3.4 --name second --yes')).code).toBe(1);
    for (const name of ['beacon-api', 'beacon-controller']) {
      expect(await listEvents(name)).toEqual([
        'Normal Upgraded: fleetstep upgraded beacon from v1.1.3 to v1.2.2, in the rollout first that admin started',
        'Warning UpgradeFailed: fleetstep failed to upgrade beacon from v1.2.2 to v1.3.4, in the rollout second that admin started',
        'Warning RolledBack: fleetstep rolled back the upgrade of beacon from v1.2.2 to v1.3.4, in the rollout second that admin started',
      ]);
    }
  });

  it("counts a worker's hops, failures and rollouts on the hub", async () => {
    await expect.poll(metrics).toMatchObject({
      'rollouts_ended_total{product="beacon",phase="Succeeded"}': 1,
      'rollouts_ended_total{product="beacon",phase="Failed"}': 1,
      'failures_total{product="beacon",cause="hop"}': 1,
      'failures_total{product="beacon",cause="rollback"}': 0,
      'hop_duration_seconds_count{product="beacon",direction="upgrade"}': 1,
      'hop_duration_seconds_bucket{product="beacon",direction="rollback",le="+Inf"}': 1,
      'clusters_by_minors_behind{product="beacon",minors="1"}': 1,
    });
  });

  it('upgrades even if it may not write Events', async () => {
    const everything = {
      verbs: ['*'],
      apiGroups: ['apps', 'apiextensions.k8s.io', 'rbac.authorization.k8s.io'],
      resources: ['*'],
    };
    const core = { verbs: ['*'], apiGroups: [''], resources: ['configmaps', 'services', 'serviceaccounts'] };
    const reading = { verbs: ['get', 'list', 'watch'], apiGroups: ['*'], resources: ['*'] };
    const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { name: 'no-events' } };
    await cluster.apply([
      { ...rbac, kind: 'ClusterRole', rules: [everything, core, reading] },
      {
        ...rbac,
        kind: 'ClusterRoleBinding',
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'no-events' },
        subjects: [{ kind: 'User', name: 'restricted' }],
      },
    ]);
    await hub.ok(['cluster', 'add', 'eu-1', '--kubeconfig', cluster.kubeconfigPath('restricted')]);
    await hub.ok('upgrade beacon --to latest --name third --yes');
    expect(await listEvents('beacon-api')).toHaveLength(3);
    expect(readLog(worker)).toContainEqual(
      expect.objectContaining({ msg: 'An Event was not written', rollout: 'third', cluster: 'eu-1' }),
    );
  });

  it('counts unreachable clusters, expiring credentials and waiting rollouts, and names no cluster', async () => {
    const exp = Math.floor(Date.now() / 1000) + 3 * 86_400;
    const token = ['{}', JSON.stringify({ exp }), 'x']
      .map((part) => Buffer.from(part).toString('base64url'))
      .join('.');
    const kubeconfig = JSON.stringify({
      contexts: [{ name: 'only', context: { cluster: 'c', user: 'u' } }],
      clusters: [{ name: 'c', cluster: { server: `https://127.0.0.1:${await findFreePort()}` } }],
      users: [{ name: 'u', user: { token } }],
    });
    await fetch(`${hub.url}/api/v1/clusters`, {
      method: 'POST',
      headers: { authorization: `Bearer ${hub.token}`, 'content-type': 'application/json' },
      body: JSON.stringify({
        apiVersion: 'fleetstep/v1',
        kind: 'Cluster',
        metadata: { name: 'gone-1', labels: { env: 'edge' } },
        spec: { kubeconfig },
      }),
    });
    await hub.apply({
      kind: 'Rollout',
      metadata: { name: 'fourth' },
      spec: { product: 'beacon', to: 'latest' },
    });
    await expect.poll(metrics).toMatchObject({
      registered_clusters: 2,
      'clusters_by_health{product="beacon",health="unreachable"}': 1,
      'credentials_expiring{within_days="1"}': 0,
      'credentials_expiring{within_days="7"}': 1,
      credential_expiry_timestamp_seconds: exp,
      'rollouts{product="beacon",phase="Waiting"}': 1,
      'rollouts_stalled{product="beacon"}': 1,
      'rollout_clusters{product="beacon",phase="Deferred"}': 1,
    });
    expect(Object.keys(await metrics()).join()).not.toMatch(/eu-1|gone-1|fourth/);
  });

  it("restricts a token with a selector to its own clusters, and denies it the fleet's metrics", async () => {
    const { token } = await hub.json('token create edge --role viewer -l env=edge');
    expect((await (await get('/api/v1/fleet', token)).json()).items.map(({ name }) => name)).toEqual([
      'gone-1',
    ]);
    expect((await get('/metrics', token)).status).toBe(403);
  });

  it.each([
    'deploy/monitoring/alerts.yaml',
    'deploy/monitoring/grafana-dashboard.json',
    'docs/monitoring.md',
  ])('%s names only series that exist', async (file) => {
    const served = await (await get('/metrics')).text();
    const named = new Set((await readFile(join(ROOT, file), 'utf8')).match(/fleetstep_\w+/g));
    expect(named.size).toBeGreaterThan(5);
    expect([...named].filter((name) => !new RegExp(`^(# TYPE )?${name}[{ ]`, 'm').test(served))).toEqual([]);
  });
});
