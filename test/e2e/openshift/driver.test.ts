import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { createOpenShiftDriver } from '#drivers/openshift';
import { ApiError, createKubeClient } from '#kube';
import { resolveProduct } from '#model';
import { RELEASES } from '#test';
import { createHop, createDriverHarness } from '../../../libs/drivers/test/driver-harness.js';
import { POOLS, startOpenShift, VERSION } from './version-operator.js';

const PATCH_HOP = createHop('4.7.59', '4.7.60');
const MINOR_HOP = createHop('4.6.62', '4.7.60');

describe.skipIf(!RELEASES)('the OpenShift driver', () => {
  let cluster, connection, subject;

  beforeAll(async () => {
    cluster = await startOpenShift('ocp');
    connection = createKubeClient(cluster.kubeconfig());
    const spec = { openshift: { degradedFor: '1s' } };
    const product = resolveProduct(
      { apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name: 'ocp' }, spec },
      new Map(),
    );
    const driverContext = {
      cluster: { name: 'ocp', labels: {}, roles: [], variables: {}, mirrors: {} },
      product,
      part: product.parts[0],
      siblings: product.parts,
      options: {},
      reader: connection.reader,
    };
    subject = createDriverHarness(createOpenShiftDriver(), driverContext, (guard) =>
      connection.writer(guard),
    );
  });
  afterAll(async () => {
    await connection?.close();
    await cluster?.stop();
  });

  const setPoolStatus = (name, status) => cluster.api.patch(`${POOLS}/${name}/status`, { status });
  async function createPool(name, paused) {
    const type = { apiVersion: 'machineconfiguration.openshift.io/v1', kind: 'MachineConfigPool' };
    await cluster.api.create(POOLS, { ...type, metadata: { name }, spec: { paused } });
    await setPoolStatus(name, { observedGeneration: 1, machineCount: 3, updatedMachineCount: 1 });
  }

  /** Runs `action` once, when the driver first reports an activity that matches `pattern`. */
  function runHopUntil(step, pattern, action, options = {}) {
    let pending;
    const report = (activity) => pattern.test(activity) && (pending ??= action());
    return subject.run(step, { report, timeout: 60_000, ...options }).then(async ({ progress }) => {
      expect(pending, `an activity that matches ${pattern}`).toBeDefined();
      await pending;
      return progress;
    });
  }

  it('waits for each unpaused MachineConfigPool, and fails on a degraded one', async ({ onTestFinished }) => {
    onTestFinished(() => cluster.api.delete(POOLS));
    await cluster.reset('4.7.59');
    await Promise.all([createPool('worker', false), createPool('gpu', true)]);
    expect((await subject.plan([PATCH_HOP])).warnings).toEqual([
      { code: 'paused-pool', message: expect.stringContaining('MachineConfigPool/gpu') },
    ]);

    const degraded = {
      type: 'Degraded',
      status: 'True',
      message: 'failed to drain',
      lastTransitionTime: null,
    };
    const waiting = /3 of 3 operators done; waiting for MachineConfigPool\/worker \(1 of 3/;
    expect(
      await runHopUntil(PATCH_HOP, waiting, () => setPoolStatus('worker', { conditions: [degraded] })),
    ).toMatchObject({
      state: 'failed',
      reason: expect.stringContaining('failed to drain'),
    });
    expect(await subject.probe('4.7.60', 0)).toEqual({ reason: expect.stringContaining('failed to drain') });

    await setPoolStatus('worker', { conditions: [] });
    expect((await subject.observe()).health.state).toBe('progressing');
    expect(
      await runHopUntil(PATCH_HOP, waiting, () => setPoolStatus('worker', { updatedMachineCount: 3 })),
    ).toEqual({
      state: 'healthy',
    });
  });

  it.each([
    ['UpdateInProgress', 'An update is already in progress', 'accepts another minor'],
    ['AdminAckRequired', 'APIs are removed', 'admin-acks'],
    ['MultipleReasons', 'for multiple reasons: AdminAckRequired,UpdateInProgress\n* a\n* b', 'admin-acks'],
  ])(
    'suspends the hop without a write while Upgradeable is False (%s)',
    async (reason, message, expected) => {
      await cluster.reset('4.6.62', { notUpgradeable: message, notUpgradeableReason: reason });
      await cluster.clearAudit();
      expect((await subject.run(MINOR_HOP)).progress).toMatchObject({
        state: 'suspended',
        wait: { reason: expect.stringContaining(expected) },
      });
      expect(await cluster.writes()).toEqual([]);
    },
  );

  it('refuses a permanent cause among temporary ones', async () => {
    const notUpgradeable = 'for multiple reasons: UpdateInProgress,IncompatibleOperatorsInstalled\n* a\n* b';
    await cluster.reset('4.6.62', { notUpgradeable, notUpgradeableReason: 'MultipleReasons' });
    expect((await subject.plan([MINOR_HOP])).refusals).toMatchObject([{ code: 'incompatible' }]);
  });

  it('warns of admin acks for a later minor hop, and withdraws a request that one blocks', async () => {
    await cluster.reset('4.6.1');
    const { steps } = await subject.plan([createHop('4.6.1', '4.6.62'), MINOR_HOP]);
    expect(steps.map(({ warnings }) => warnings)).toMatchObject([[], [{ code: 'admin-ack' }]]);

    await cluster.reset('4.6.62', { rejection: 'Preconditions failed' });
    const requireAck = () =>
      cluster.change({ notUpgradeable: 'APIs are removed', notUpgradeableReason: 'AdminAckRequired' });
    expect(await runHopUntil(MINOR_HOP, /^Updating/, requireAck)).toMatchObject({ state: 'suspended' });
    expect((await cluster.api.get(VERSION)).spec.desiredUpdate).toBeUndefined();
  });

  it('fails when another client removes or changes desiredUpdate, in a hop or a soak', async () => {
    await cluster.reset('4.7.59', { rejection: 'Not yet verified' });
    const clear = () => cluster.api.patch(VERSION, { spec: { desiredUpdate: null } });
    expect(await runHopUntil(PATCH_HOP, /^Updating/, clear)).toEqual({
      state: 'failed',
      reason: expect.stringMatching(/removed spec.desiredUpdate.*runs 4.7.59, not 4.7.60/),
    });

    await cluster.reset('4.7.60');
    expect(await subject.probe('4.7.z', 0)).toBeUndefined();
    await cluster.api.patch(`${VERSION}?fieldManager=oc`, { spec: { desiredUpdate: { version: '4.7.59' } } });
    expect(await subject.probe('4.7.60', 0)).toEqual({
      reason: expect.stringMatching(/^oc changed .*updating to 4.7.59/),
    });
  });

  it('throws a transient error, and rejects when its signal fires', async () => {
    await cluster.reset('4.7.59', { isHeld: true });
    const error = new ApiError(503, {});
    const writer = { ...connection.writer(() => {}), update: () => Promise.reject(error) };
    await expect(subject.run(PATCH_HOP, { writer })).rejects.toBe(error);

    const controller = new AbortController();
    const abort = async () => controller.abort(new Error('stopped'));
    await expect(runHopUntil(PATCH_HOP, /^Updating/, abort, { signal: controller.signal })).rejects.toThrow(
      'stopped',
    );
  });
});
