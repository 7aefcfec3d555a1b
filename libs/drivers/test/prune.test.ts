import { describe, expect, test } from 'vitest';
import { waitFor } from '#sandbox';
import {
  buildRoleBinding,
  buildVolumeClaim,
  buildConfigMap,
  buildCoreObject,
  buildCrd,
  buildDeployment,
  buildJob,
  buildSecret,
  buildService,
  buildWorkload,
} from './fixtures.js';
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
const ownedBy = (object: any, { apiVersion, kind, metadata: { name, uid } }: any) => ({
  ...object,
  metadata: { ...object.metadata, ownerReferences: [{ apiVersion, kind, name, uid }] },
});

describe.concurrent('an object that a release drops', () => {
  const holders = (name: string) => [
    buildCrd(`${name}.example.com`),
    buildCoreObject('Namespace', `${name}-extra`),
    buildVolumeClaim('data'),
    buildSecret('key'),
  ];

  test('is kept if it contains data, with a note in the plan', async () => {
    const { run, get, namespace, writes } = await scenario({
      releases: (name) => ({
        [V1]: [...holders(name), buildConfigMap('old')],
        [V2]: [buildConfigMap('new')],
      }),
    });
    const { notes, diff, progress } = await run(UPGRADE_HOP);
    expect(progress.state).toBe('healthy');
    expect(notes).toEqual(
      holders(namespace).map(({ kind }) => expect.stringMatching(`^${kind}/.* It stays`)),
    );
    expect(diff().map(({ action }) => action)).toEqual([
      'create',
      'remove',
      'leave',
      'leave',
      'leave',
      'leave',
    ]);
    expect((await writes()).map(({ what }) => what)).toEqual([
      'create configmaps/new',
      'delete configmaps/old',
    ]);
    expect(await Promise.all(holders(namespace).map(get))).not.toContain(undefined);
  });

  test('is also kept by a rollback if it contains data', async () => {
    const { run, rollback, get, namespace } = await scenario({
      releases: (name) => ({
        [V1]: [buildConfigMap('old')],
        [V2]: [...holders(name), buildConfigMap('new')],
      }),
    });
    expect((await rollback(await run(UPGRADE_HOP))).state).toBe('healthy');
    expect(await get(buildConfigMap('new'))).toBeUndefined();
    for (const live of await Promise.all(holders(namespace).map(get)))
      expect(live.metadata.deletionTimestamp).toBeUndefined();
  });

  test('is deleted only in the finalize phase, and not while a workload or another part uses it', async () => {
    const parts = [
      { name: 'one', files: ['one.yaml'] },
      { name: 'two', files: ['two.yaml'] },
    ];
    const {
      run,
      execute,
      patch,
      list,
      settle: waitUntilHealthy,
    } = await scenario({
      product: { parts },
      releases: () => ({
        [V1]: {
          'one.yaml': [
            buildDeployment('app', V1),
            ...['unused', 'mounted', 'moved'].map((name) => buildConfigMap(name)),
          ],
          'two.yaml': [buildSecret('two')],
        },
        [V2]: {
          'one.yaml': [buildDeployment('app', V2)],
          'two.yaml': [buildSecret('two'), buildConfigMap('moved')],
        },
      }),
    });
    const volumes = [{ name: 'mine', configMap: { name: 'mounted' } }];
    await patch(buildDeployment('app', V1), { spec: { template: { spec: { volumes } } } });
    // The controller then updates the revision annotation, which would make the hop's read stale.
    await waitUntilHealthy([buildDeployment('app', V1)]);
    const names = async () =>
      (await list('v1', 'ConfigMap'))
        .map(({ metadata }) => metadata.name)
        .filter((name) => !name.includes('.'));
    const { change, needsFinalize, progress } = await run(UPGRADE_HOP, { phase: 'apply' });
    expect(progress.state).toBe('healthy');
    expect([needsFinalize, await names()]).toEqual([true, ['mounted', 'moved', 'unused']]);
    expect((await execute(change, { phase: 'settle' })).state).toBe('healthy');
    expect(await names()).toEqual(['mounted', 'moved']);
  });

  test('deletes no data through garbage collection', async ({ expect }) => {
    const store = buildWorkload('StatefulSet', 'store', V1, {
      spec: {
        volumeClaimTemplates: [buildVolumeClaim('data')],
        persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
      },
    });
    const { run, get, create, list } = await scenario({
      releases: () => ({
        [V1]: [buildConfigMap('owner'), buildConfigMap('plain'), store],
        [V2]: [buildConfigMap('new')],
      }),
    });
    const [owner, plain] = await Promise.all([get(buildConfigMap('owner')), get(buildConfigMap('plain'))]);
    const [middle] = await create(
      ownedBy(buildConfigMap('middle'), owner),
      ownedBy(buildConfigMap('litter'), plain),
    );
    await create(ownedBy(buildSecret('key'), middle));
    await waitFor(
      'the claim to be owned',
      async () => (await get(buildVolumeClaim('data-store-0')))?.metadata.ownerReferences,
    );

    expect((await run(UPGRADE_HOP)).progress.state).toBe('healthy');
    for (const gone of [buildConfigMap('owner'), buildConfigMap('litter'), store])
      await expect.poll(() => get(gone)).toBeUndefined();
    await expect.poll(() => list('v1', 'Pod')).toEqual([]);
    expect((await get(buildConfigMap('middle'))).metadata.ownerReferences).toBeUndefined();
    expect(await get(buildSecret('key'))).toBeDefined();
    const { metadata } = await get(buildVolumeClaim('data-store-0'));
    expect([metadata.ownerReferences, metadata.deletionTimestamp]).toEqual([undefined, undefined]);
  });
});

test.concurrent.for([
  ['empty', { token: 'shipped' }, { token: '' }],
  ['a placeholder', { token: 'shipped' }, { token: '{{token}}', other: '{{other}}' }],
  ['a stand-in', { token: 'change me' }, { token: 'CHANGE ME' }],
  ['gone', { token: '{{token}}' }, {}],
] as const)("a Secret's live data stays where the release's is %s", async ([, before, after]) => {
  const labelled = { ...buildSecret('key', after), metadata: { name: 'key', labels: { new: 'yes' } } };
  const { run, create, get } = await scenario({
    installed: false,
    releases: () => ({ [V1]: [buildSecret('key', before)], [V2]: [labelled] }),
  });
  const [{ data }] = await create(buildSecret('key', { token: 'hunter2' }));
  const { diff } = await run(UPGRADE_HOP);
  const live = await get(labelled);
  expect([live.data, live.metadata.labels]).toEqual([data, { new: 'yes' }]);
  expect(JSON.stringify(diff())).not.toMatch(new RegExp(`hunter2|${data.token}`));
});

describe.concurrent('where an immutable field changes', () => {
  test('a Job, a binding and a Service are replaced in the upgrade and the rollback', async () => {
    const release = (version: string, clusterIP?: string) => [
      buildJob('migrate', version),
      buildRoleBinding('reader', version, { name: 'default' }),
      buildService('peers', { app: 'none' }, { clusterIP }),
    ];
    const { run, rollback, get } = await scenario({
      releases: () => ({ [V1]: release(V1), [V2]: release(V2, 'None') }),
    });
    const state = async () => {
      const [task, bound, peers] = await Promise.all(release(V1).map(get));
      return [
        getFirstContainer(task).image.split(':')[1],
        task.status.succeeded,
        bound.roleRef.name,
        peers.spec.clusterIP === 'None',
      ];
    };
    const result = await run(UPGRADE_HOP);
    expect(result.diff().map(({ action }) => action)).toEqual(['replace', 'replace', 'replace']);
    expect(await state()).toEqual([V2, 1, V2, true]);
    expect((await rollback(result)).state).toBe('healthy');
    expect(await state()).toEqual([V1, 1, V1, false]);
  });

  const relabelled = (name: string, image: string) => (namespace: string) => {
    const release = (version: string, labels: any, repository: string) => [
      buildService('web', labels),
      buildWorkload(name, 'web', version, {
        labels,
        container: { image: `${namespace}.io/${repository}:${version}` },
      }),
    ];
    return { [V1]: release(V1, { app: 'web' }, 'web'), [V2]: release(V2, { name: 'web' }, image) };
  };
  const imagesOf = (pods: any[]) =>
    pods
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map(({ spec }) => spec.containers[0].image.split('/')[1]);

  test("a Deployment's old pods serve until the new ones are healthy", async ({ expect }) => {
    const { run, rollback, get, list } = await scenario({ releases: relabelled('Deployment', 'pull-error') });
    const [old] = await list('v1', 'Pod');
    const result = await run(UPGRADE_HOP);
    expect(result.progress.state).toBe('failed');
    expect((await get(buildService('web'))).spec.selector).toEqual({ app: 'web' });
    expect((await rollback(result)).state).toBe('healthy');
    await expect
      .poll(async () => (await list('v1', 'Pod')).map(({ metadata }) => metadata.uid))
      .toEqual([old.metadata.uid]);
  });

  test.for(['Deployment', 'DaemonSet', 'StatefulSet'])(
    'a %s leaves no old pod behind',
    async (kind, { expect }) => {
      const { run, list } = await scenario({ releases: relabelled(kind, 'web') });
      expect((await run(UPGRADE_HOP)).progress.state).toBe('healthy');
      await expect.poll(async () => imagesOf(await list('v1', 'Pod'))).toEqual([`web:${V2}`]);
    },
  );

  test('local changes survive a crash between the delete and the create', async () => {
    const {
      plan,
      execute,
      run,
      patch,
      get,
      settle: waitUntilHealthy,
      dyingWriter,
    } = await scenario({
      releases: relabelled('Deployment', 'web'),
    });
    const web = buildDeployment('web', V1);
    await patch(web, { spec: { revisionHistoryLimit: 1 } });
    await waitUntilHealthy([web]);
    const { change, checkpoint } = await plan([UPGRADE_HOP]);
    await expect(execute(change, { writer: dyingWriter(1) })).rejects.toThrow('killed');
    expect(await get(web)).toBeUndefined();
    expect((await run(UPGRADE_HOP, {}, toStoredForm(checkpoint))).progress.state).toBe('healthy');
    expect((await get(web)).spec).toMatchObject({
      revisionHistoryLimit: 1,
      selector: { matchLabels: { name: 'web' } },
    });
  });

  test('an object that contains data is a conflict', async () => {
    const release = (version: string, accessModes: string[], type: string) => [
      buildWorkload('StatefulSet', 'store', version, {
        spec: { volumeClaimTemplates: [buildVolumeClaim('data', { accessModes })] },
      }),
      buildVolumeClaim('own', { accessModes }),
      { ...buildSecret('key'), type },
    ];
    const { plan, using, get } = await scenario({
      releases: () => ({
        [V1]: release(V1, ['ReadWriteOnce'], 'Opaque'),
        [V2]: release(V2, ['ReadWriteMany'], 'example.com/key'),
      }),
    });
    const refused = await plan([UPGRADE_HOP]);
    expect(getRefusalCodes(refused)).toEqual(['conflict', 'conflict', 'conflict']);
    expect(getRefusalCodes(await using({ options: { prefer: 'release' } }).plan([UPGRADE_HOP]))).toEqual([
      'conflict',
      'conflict',
    ]);

    const { progress } = await using({ options: { resolve: refused.refusals.map(parseResolveEntry) } }).run(
      UPGRADE_HOP,
    );
    expect(progress.state).toBe('healthy');
    const store = await get(buildWorkload('StatefulSet', 'store', V1));
    expect([getFirstContainer(store).image, store.spec.volumeClaimTemplates[0].spec.accessModes]).toEqual([
      `example.com/store:${V2}`,
      ['ReadWriteOnce'],
    ]);
  });
});
