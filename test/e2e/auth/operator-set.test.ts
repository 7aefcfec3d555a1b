import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { RELEASES, startHub } from '#test';
import { KCM, startOpenShift } from '../openshift/version-operator.js';

describe.skipIf(!RELEASES)('operator set', () => {
  let hub, cluster;
  const setOperator = (flags: string) => hub.run(`operator set kube-controller-manager ${flags}`);
  const getLogLevel = async () => (await cluster.api.get(KCM)).spec.logLevel;
  const listAudited = async () =>
    (await hub.json('audit --action operator.set')).items.map(({ detail }) => detail);

  beforeAll(async () => {
    [hub, cluster] = await Promise.all([startHub(), startOpenShift('ocp')]);
    await hub.addCluster(cluster, '--label', 'env=prod');
  });
  afterAll(() => Promise.all([hub?.stop(), cluster?.stop()]));

  it('needs an explicit selection, respects freezes and Windows, and audits only changes', async () => {
    expect(await setOperator('--log-level Debug')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--all'),
    });

    await hub.ok('freeze incident');
    expect(await setOperator('--log-level Debug --all')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('Frozen by incident'),
    });
    await hub.ok('unfreeze incident');

    const toTimeOfDay = (hours: number) =>
      new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16);
    await hub.apply({
      kind: 'Window',
      metadata: { name: 'later' },
      spec: { start: toTimeOfDay(3), end: toTimeOfDay(4) },
    });
    expect(await setOperator('--log-level Debug -l env=prod')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('window later'),
    });
    await hub.ok('delete window later');
    expect(await getLogLevel()).toBe('Normal');

    for (const flags of ['-l env=prod', '--all'])
      expect((await setOperator(`--log-level Debug ${flags}`)).code).toBe(0);
    expect(await getLogLevel()).toBe('Debug');
    expect(await listAudited()).toEqual(['logLevel Debug on ocp']);
  });

  it('reverts a temporary change only after a freeze is lifted', async () => {
    const { items } = await hub.json('operator set kube-controller-manager --log-level Trace --for 4s --all');
    await hub.ok('freeze incident');
    // Workers look for due reverts every second.
    await expect.poll(() => Date.now()).toBeGreaterThan(Date.parse(items[0].revertsAt) + 1500);
    expect(await getLogLevel()).toBe('Trace');
    await hub.ok('unfreeze incident');
    await expect.poll(getLogLevel).toBe('Debug');
  });
});
