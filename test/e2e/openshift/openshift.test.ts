import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { RELEASES, startHub } from '#test';
import { listHops, listVersions } from '../../upstream/support.js';
import { getGraphPath, KCM, startOpenShift, VERSION } from './version-operator.js';

describe.skipIf(!RELEASES)('OpenShift', () => {
  let hub, cluster;

  const product = (name, openshift = {}, more = {}) => ({
    kind: 'Product',
    metadata: { name },
    spec: { openshift: { degradedFor: '1s', ...openshift }, hopTimeout: '20s', ...more },
  });
  const byGraph = (openshift = {}) =>
    product('graph', openshift, { preset: 'openshift', versions: { graph: getGraphPath() } });
  const blocked = async (words) => JSON.parse((await hub.run(`plan ${words} -o json`)).stdout).blocked;
  const refusal = (code, words) => [{ cluster: 'ocp', code, message: expect.stringContaining(words) }];
  const specNow = async () => (await cluster.api.get(VERSION)).spec;
  const TO_4_7 = [
    { version: '4.6.62', channel: 'stable-4.6' },
    { version: '4.7.60', channel: 'stable-4.7' },
  ];

  beforeAll(async () => {
    [hub, cluster] = await Promise.all([startHub({ env: { FLEETSTEP_LEASE: '2s' } }), startOpenShift('ocp')]);
    await Promise.all([hub.addCluster(cluster), hub.apply(byGraph(), product('offers'))]);
  });
  afterAll(() => Promise.all([hub?.stop(), cluster?.stop()]));

  it('goes from 4.6.1 to 4.7 along the graph, by a patch hop, and clears a leftover force flag', async () => {
    await cluster.reset('4.6.1', {}, { desiredUpdate: { version: '4.6.1', force: true } });
    const plan = await hub.json('plan graph --to 4.7');
    expect(listHops(plan, 'ocp')).toEqual(['4.6.1>4.6.62', '4.6.62>4.7.60']);
    expect(plan.steps.map(({ irreversible }) => irreversible)).toEqual(
      Array(2).fill(expect.stringContaining('OpenShift')),
    );
    expect(Math.round((Date.parse(plan.estimatedEnd) - Date.now()) / 3_600_000)).toBe(3);
    await hub.ok('upgrade graph --to 4.7 --yes');
    expect(cluster.state.requests).toEqual(TO_4_7);
    expect(await listVersions(hub, 'graph')).toEqual(['4.7.60']);
  });

  it("reaches the target with no graph, from the cluster's available updates, and is then up to date", async () => {
    await cluster.reset('4.6.1');
    expect(listHops(await hub.json('plan offers --to 4.8'), 'ocp')).toEqual(['4.6.1>4.7.z', '4.7.z>4.8.z']);
    await hub.ok('upgrade offers --to 4.7 --yes');
    expect(cluster.state.requests).toEqual(TO_4_7.map((request) => ({ ...request, channel: 'stable-4.7' })));
    expect((await hub.json('versions offers')).items).toMatchObject([{ version: '4.7.60' }]);
    expect(await hub.json('plan offers --to 4.7')).toMatchObject({
      steps: [],
      upToDate: [{ cluster: 'ocp' }],
    });
  });

  it('reverts the channel if the next minor never becomes available', async () => {
    const { code, stdout } = await hub.run('upgrade offers --to 4.8 --yes');
    expect([code, stdout]).toEqual([1, expect.stringContaining('no available update to 4.8.z')]);
    expect(await specNow()).toMatchObject({ channel: 'stable-4.7', desiredUpdate: { version: '4.7.60' } });
  });

  it('takes a conditional update only once its risks are accepted by name', async () => {
    await cluster.reset('4.7.1');
    for (const name of ['graph', 'offers'])
      expect(await blocked(`${name} --to 4.7.4`)).toEqual(
        refusal('incompatible', 'acceptRisks: [VSphereNodeNameChanges]'),
      );
    await hub.apply(byGraph({ acceptRisks: ['VSphereNodeNameChanges'] }));
    await hub.ok('upgrade graph --to 4.7.4 --yes');
    expect(cluster.state.requests).toEqual([
      { version: '4.7.4', image: expect.stringContaining('@sha256:'), channel: 'stable-4.7' },
    ]);
  });

  it('takes a conditional update that the cluster itself recommends', async () => {
    await hub.apply(byGraph());
    await cluster.reset('4.7.1', { inapplicableRisks: ['VSphereNodeNameChanges'] });
    await hub.ok('upgrade graph --to 4.7.4 --yes');
    expect(cluster.state.requests).toEqual([{ version: '4.7.4', channel: 'stable-4.7' }]);
  });

  it('waits for an admin ack that appears between two hops, and then continues', async () => {
    await cluster.reset('4.6.1', { isHeld: true });
    await hub.ok('upgrade graph --to 4.7 --name ack --yes --detach');
    await expect.poll(() => cluster.state.requests).toHaveLength(1);
    await cluster.change({
      isHeld: false,
      notUpgradeable: 'APIs are removed',
      notUpgradeableReason: 'AdminAckRequired',
    });
    await expect.poll(() => hub.ok('rollout status ack')).toContain('admin-acks');
    expect(cluster.state.requests).toHaveLength(1);
    await cluster.change({ notUpgradeable: '' });
    await hub.ok('rollout wait ack');
    expect(cluster.state.requests).toEqual(TO_4_7);
  });

  it("quotes the cluster's own message in a refusal", async () => {
    await cluster.reset('4.6.60', { notUpgradeable: 'An admin must acknowledge removed APIs' });
    expect(await blocked('graph --to 4.7')).toEqual(refusal('incompatible', 'must acknowledge removed APIs'));
    expect(await blocked('graph --to 4.6')).toEqual([]);

    const override = { group: 'apps', kind: 'Deployment', namespace: 'net', name: 'agent', unmanaged: true };
    await cluster.reset('4.6.60', {}, { overrides: [override] });
    expect(await blocked('graph --to 4.7')).toEqual(refusal('managed-elsewhere', 'Deployment/net/agent'));

    await cluster.reset('4.6.60', { degraded: { 'etcd@4.6.60': '2 of 3 members are available' } });
    expect(await blocked('graph --to 4.7')).toEqual(refusal('unhealthy', '2 of 3 members'));

    await cluster.reset('4.6.60', { unmanaged: 'ingress' });
    expect(await blocked('graph --to 4.7')).toEqual(refusal('managed-elsewhere', 'Unknown (Unmanaged)'));
  });

  it('halts when an operator turns Degraded, and finishes on a retry', async () => {
    await cluster.reset('4.6.1', { degraded: { 'kube-controller-manager@4.6.62': 'installer pod failed' } });
    const { code, stdout } = await hub.run('upgrade graph --to 4.7 --name sick --yes');
    expect([code, stdout]).toEqual([1, expect.stringContaining('installer pod failed')]);
    expect(cluster.state.requests).toEqual(TO_4_7.slice(0, 1));
    expect(await hub.ok('operator get')).toMatch(
      /kube-controller-manager +4\.6\.62 +True +True +installer pod failed +ocp/,
    );

    await cluster.change({ degraded: {} });
    await hub.ok('rollout retry sick');
    await hub.ok('rollout wait sick');
    expect(cluster.state.requests).toEqual(TO_4_7);
  });

  it('withdraws a request that the cluster does not accept', async () => {
    await cluster.reset('4.7.59');
    await cluster.change({ rejection: 'The signature cannot be verified' });
    const { code, stdout } = await hub.run('upgrade graph --to 4.7 --yes');
    expect([code, stdout]).toEqual([1, expect.stringContaining('signature cannot be verified')]);
    expect((await specNow()).desiredUpdate).toBeUndefined();
  });

  it('shows operators done of total, and follows the same update after the hub is killed', async () => {
    await cluster.reset('4.7.59', { isHeld: true });
    await hub.ok('upgrade offers --to 4.7 --name slow --yes --detach');
    await expect.poll(() => hub.ok('rollout status slow')).toContain('1 of 3 operators done');
    await hub.process().stop('SIGKILL');
    await hub.start();
    await cluster.change({ isHeld: false });
    await hub.ok('rollout wait slow');
    expect(cluster.state.requests).toEqual(TO_4_7.slice(1));
  });

  it("sets an operator's log levels temporarily, and reverts those that nobody has changed since", async () => {
    const settings = async () => (await cluster.api.get(KCM)).spec;
    const set = (flags) => hub.json(`operator set kube-controller-manager --all ${flags}`);
    await set('--log-level Debug --management-state Force --for 1h');
    expect((await set('--log-level TraceAll --operator-log-level Trace --for 3s')).items).toMatchObject([
      {
        cluster: 'ocp',
        settings: { logLevel: 'TraceAll', operatorLogLevel: 'Trace' },
        revertsAt: expect.any(String),
      },
    ]);
    await cluster.api.patch(KCM, { spec: { operatorLogLevel: 'Debug' } });
    await hub.process().stop('SIGKILL');
    await hub.start();
    await expect
      .poll(settings)
      .toMatchObject({ logLevel: 'Normal', operatorLogLevel: 'Debug', managementState: 'Managed' });
    expect((await hub.json('audit --action operator.set')).items[0].detail).toContain('logLevel TraceAll');

    expect(await hub.run('operator set ingress --log-level Debug --all')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('has no settings'),
    });
    const spec = { kubeconfig: cluster.kubeconfigPath(), managementState: 'Unmanaged' };
    await hub.apply({ kind: 'Cluster', metadata: { name: 'ocp' }, spec });
    expect((await hub.run('operator set kube-controller-manager --log-level Debug --all')).code).toBe(1);
    expect((await settings()).logLevel).toBe('Normal');
  });

  it('is discovered, with its Product', async () => {
    expect((await hub.json('discover --offline')).items).toEqual([
      {
        cluster: 'ocp',
        preset: 'openshift',
        version: '4.7.60',
        product: 'graph',
        newest: '4.7.60',
        minorsBehind: 0,
      },
    ]);
  });
});
