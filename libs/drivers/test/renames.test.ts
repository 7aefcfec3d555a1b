import { describe, expect, test } from 'vitest';
import { findRenames } from '../../apply/src/prepare/renames.js';
import { indexByKey } from '../../apply/src/collections.js';
import { buildDeployment, buildWorkload } from './fixtures.js';
import { toTemplates, useCharts } from './helm-support.js';
import { toStoredForm } from './driver-harness.js';
import {
  getRefusalCodes,
  getFirstContainer,
  parseResolveEntry,
  UPGRADE_HOP,
  useScenarios,
  V1,
  V2,
} from './scenario.js';

const scenario = useScenarios();
const chartScenario = useCharts();

const running = (name: string, version: string, args: string[], kind = 'Deployment', image = 'app') =>
  buildWorkload(kind, name, version, { container: { image: `example.com/${image}:${version}`, args } });
const BEFORE = running('before', V1, ['serve', '--v=4', '--old']);
const after = (kind?: string, v = 4) => running('after', V2, ['serve', `--v=${v}`, '--new'], kind);

const CONTAINER = '/spec/template/spec/containers/0';
const LOCAL = [
  { op: 'replace', path: '/spec/replicas', value: 2 },
  { op: 'replace', path: `${CONTAINER}/args/1`, value: '--v=2' },
  { op: 'add', path: `${CONTAINER}/env`, value: [{ name: 'MINE', value: '1' }] },
  { op: 'replace', path: `${CONTAINER}/image`, value: `mirror.example.com/app:${V1}` },
];
const CARRIED = {
  name: 'after',
  image: `mirror.example.com/app:${V2}`,
  args: ['serve', '--v=2', '--new'],
  env: [{ name: 'MINE', value: '1' }],
};

test.for([
  ['the same program', [BEFORE], [after()], 1],
  ['another command of the image', [BEFORE], [running('after', V2, ['migrate', '--v=4'])], 0],
  ['another image', [BEFORE], [running('after', V2, ['serve'], 'Deployment', 'other')], 0],
  ['a workload that stays', [BEFORE], [BEFORE, after()], 0],
  ['two that it could be', [BEFORE], [after(), running('too', V2, ['serve'])], 0],
  ['two that it could have been', [BEFORE, running('too', V1, ['serve'])], [after()], 0],
])('a rename is detected by what a workload runs: %s', ([, base, next, count]) => {
  expect(findRenames(indexByKey(base), indexByKey(next)).size).toBe(count);
});

describe.concurrent('a workload that a release renames', () => {
  const changedLocally = async (next: any) => {
    const s = await scenario({ releases: () => ({ [V1]: [BEFORE], [V2]: [next] }) });
    await s.patch(BEFORE, LOCAL);
    await s.settle([BEFORE]);
    return s;
  };

  test.for(['Deployment', 'StatefulSet', 'DaemonSet'])('keeps its local changes as a %s', async (kind) => {
    const s = await changedLocally(after(kind));
    const { spec } = await s.get(BEFORE);
    const result = await s.run(UPGRADE_HOP, { phase: 'apply' });
    expect(result.notes).toEqual([expect.stringMatching(/before is renamed to .*after, .* local changes/)]);
    expect(result.diff().find(({ action }) => action === 'create').kept).toContainEqual({
      path: 'spec.template.spec.containers[after].flags[--v]',
      from: '--v=4',
      to: '--v=2',
    });
    // When the hop is prepared again, the changes that it carried over are not conflicts.
    expect((await s.run(UPGRADE_HOP, {}, toStoredForm(result.checkpoint))).progress.state).toBe('healthy');

    const live = await s.get(after(kind));
    expect(live.spec.template.spec.containers).toMatchObject([CARRIED]);
    expect(live.spec.replicas).toBe(kind === 'DaemonSet' ? undefined : 2);
    expect(live.spec.selector).toEqual({ matchLabels: { app: 'after' } });
    expect(await s.get(BEFORE)).toBeUndefined();

    expect((await s.rollback(result)).state).toBe('healthy');
    expect((await s.get(BEFORE)).spec).toEqual(spec);
    expect(await s.get(after(kind))).toBeUndefined();
  });

  test('can conflict, and the printed entry resolves that', async () => {
    const s = await changedLocally(after('Deployment', 5));
    const planned = await s.plan([UPGRADE_HOP]);
    expect(getRefusalCodes(planned)).toEqual(['conflict']);
    await s.using({ options: { resolve: [parseResolveEntry(planned.refusals[0])] } }).run(UPGRADE_HOP);
    expect(getFirstContainer(await s.get(after())).args).toEqual(['serve', '--v=5', '--new']);
  });

  test('stays omitted if it was omitted', async () => {
    const s = await scenario({
      releases: () => ({
        [V1]: [buildDeployment('main', V1), BEFORE],
        [V2]: [buildDeployment('main', V2), after()],
      }),
      installed: false,
    });
    await s.create(buildDeployment('main', V1));
    await s.run(UPGRADE_HOP);
    expect(await s.get(after())).toBeUndefined();
  });

  test.for(['true', 'false'])(
    'keeps them through Helm with --server-side=%s, and its rollback',
    async (flag) => {
      const s = await chartScenario({
        charts: () => ({ [V1]: toTemplates(BEFORE), [V2]: toTemplates(after()) }),
      });
      await s.install(V1, `--server-side=${flag}`);
      await s.sandbox.api.patch(`/apis/apps/v1/namespaces/${s.namespace}/deployments/before`, LOCAL);
      await s.settle();
      const { spec } = await s.get(BEFORE);

      expect((await s.rollback(await s.run(UPGRADE_HOP, { phase: 'apply' }))).state).toBe('healthy');
      const result = await s.run(UPGRADE_HOP, { phase: 'apply' });
      expect((await s.run(UPGRADE_HOP, {}, toStoredForm(result.checkpoint))).progress.state).toBe('healthy');
      expect(getFirstContainer(await s.get(after()))).toMatchObject(CARRIED);
      expect(await s.get(BEFORE)).toBeUndefined();

      expect((await s.rollback(result)).state).toBe('healthy');
      expect((await s.get(BEFORE)).spec).toEqual(spec);
      expect(await s.get(after())).toBeUndefined();
      await s.helm('upgrade', s.folderOf(V2));
    },
  );
});
