import { describe, expect, test } from 'vitest';
import { listHelmReleases } from '../src/helm/release-storage.js';
import { waitFor } from '#sandbox';
import { defineDriverContractTests, NEW, OLD } from './driver-contract.js';
import { buildVolumeClaim, buildConfigMap, buildCrd, buildSecret } from './fixtures.js';
import {
  withAnnotations,
  getFirstContainer,
  createHelmFixture,
  toTemplates,
  useCharts,
  createWebDeployment,
} from './helm-support.js';
import { createHop, toStoredForm } from './driver-harness.js';

const scenario = useCharts();
const UP = createHop(OLD, NEW);

describe('driver contract', () => defineDriverContractTests(() => createHelmFixture(scenario)));

describe.each(['true', 'false'])('a release with --server-side=%s', (serverSide) => {
  const flag = `--server-side=${serverSide}`;

  test.concurrent('keeps stateful objects and local changes through an upgrade and a rollback', async () => {
    const data = (name: string, namespace: string) => [
      buildSecret(name, { key: name }),
      buildVolumeClaim(name),
      buildCrd(`${name}.${namespace}.example.com`),
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${namespace}-${name}` } },
    ];
    const hook = (value: string) =>
      withAnnotations(buildSecret('hook', { value }), { 'helm.sh/hook': 'pre-install,pre-upgrade' });
    const kept = withAnnotations(buildConfigMap('kept'), { 'helm.sh/resource-policy': 'keep' });
    const shape = { spec: { replicas: 1 } };
    const s = await scenario({
      charts: (ns) => ({
        [OLD]: toTemplates(
          createWebDeployment(OLD, { args: ['--a=1'] }, shape),
          ...data('old', ns),
          buildConfigMap('owner'),
          kept,
          hook('1'),
        ),
        [NEW]: toTemplates(
          createWebDeployment(NEW, { args: ['--a=2'] }, shape),
          ...data('new', ns),
          hook('2'),
        ),
      }),
    });
    await s.install(OLD, flag);
    const { api } = s.sandbox;
    const owner = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      name: 'owner',
      uid: (await s.get(buildConfigMap('owner'))).metadata.uid,
    };
    await api.create(`/api/v1/namespaces/${s.namespace}/secrets`, {
      metadata: { name: 'owned', ownerReferences: [owner] },
    });
    await api.patch(`/apis/apps/v1/namespaces/${s.namespace}/deployments/web`, [
      { op: 'replace', path: '/spec/replicas', value: 2 },
      { op: 'add', path: '/spec/template/spec/containers/0/args/-', value: '--local' },
    ]);
    const uidsOf = (objects: any[]) =>
      Promise.all(objects.map(async (each) => (await s.get(each)).metadata.uid));
    const staying = [...data('old', s.namespace), buildSecret('owned'), buildSecret('hook'), kept];
    const before = await uidsOf(staying);

    const result = await s.run(UP, { phase: 'apply' });
    expect(result.progress.state).toBe('healthy');
    expect(await s.get(buildConfigMap('owner'))).toBeDefined();
    expect((await s.run(UP, { phase: 'settle' }, toStoredForm(result.checkpoint))).progress.state).toBe(
      'healthy',
    );
    await waitFor('the owner to go', async () => !(await s.get(buildConfigMap('owner'))));
    const upgraded = await s.get(createWebDeployment(NEW));
    expect([upgraded.spec.replicas, getFirstContainer(upgraded).args]).toEqual([2, ['--a=2', '--local']]);
    expect((await s.get(buildSecret('hook'))).data).toEqual({ value: btoa('2') });
    const added = await uidsOf(data('new', s.namespace));

    expect((await s.rollback(result)).state).toBe('healthy');
    const undone = await s.get(createWebDeployment(OLD));
    expect(undone.spec.replicas).toBe(2);
    expect(getFirstContainer(undone)).toMatchObject({
      image: `example.com/web:${OLD}`,
      args: ['--a=1', '--local'],
    });
    expect(await uidsOf([...staying, ...data('new', s.namespace)])).toEqual([...before, ...added]);
    expect((await s.writes()).filter(({ verb }) => verb === 'delete').map(({ name }) => name)).toEqual([
      'owner',
    ]);
    expect(await s.history()).toEqual([
      `app-${OLD} superseded`,
      `app-${NEW} superseded`,
      `app-${OLD} deployed`,
    ]);
  });

  test.concurrent(
    'writes CRDs first, switches storage last, and leaves them to a later helm upgrade',
    async () => {
      const withVersions = (base: any, ...names: string[]) => {
        const versions = names.map((name) => ({
          ...base.spec.versions[0],
          name,
          storage: name === names.at(-1),
        }));
        return { ...base, spec: { ...base.spec, versions } };
      };
      const widget = (ns: string, version: string) => ({
        apiVersion: `folder.${ns}.example.com/${version}`,
        kind: 'Widget',
        metadata: { name: 'one' },
        spec: { size: 'L' },
      });
      const s = await scenario({
        charts: (ns) => {
          const [directory, templated] = [`folder.${ns}.example.com`, `templated.${ns}.example.com`];
          return {
            [OLD]: {
              'crds/a.yaml': buildCrd(directory),
              ...toTemplates(createWebDeployment(OLD), buildCrd(templated), widget(ns, 'v1')),
            },
            [NEW]: {
              'crds/a.yaml': withVersions(buildCrd(directory, ['size', 'colour']), 'v1', 'v2'),
              ...toTemplates(
                createWebDeployment(NEW),
                withVersions(buildCrd(templated, ['size', 'colour']), 'v1', 'v2'),
                widget(ns, 'v2'),
              ),
            },
            'v1.2.0': toTemplates(
              createWebDeployment('v1.2.0'),
              withVersions(buildCrd(templated, ['size', 'colour', 'shape']), 'v1', 'v2'),
            ),
          };
        },
      });
      await s.install(OLD, flag);
      const crds = () =>
        Promise.all(
          ['folder', 'templated'].map((name) => s.get(buildCrd(`${name}.${s.namespace}.example.com`))),
        );
      const storage = async () =>
        (await crds()).map(({ spec }) => spec.versions.find((each: any) => each.storage).name);

      const result = await s.run(UP, { phase: 'apply' });
      expect(result.progress.state).toBe('healthy');
      expect((await s.writes()).slice(0, 2).map(({ resource }) => resource)).toEqual(
        Array(2).fill('customresourcedefinitions'),
      );
      expect(await storage()).toEqual(['v1', 'v1']);
      expect((await s.rollback(result)).state).toBe('healthy');
      for (const each of await crds()) expect(JSON.stringify(each.spec.versions[0])).toContain('colour');

      expect((await s.run(UP)).progress.state).toBe('healthy');
      expect(await storage()).toEqual(['v2', 'v2']);
      await s.helm('upgrade', s.folderOf('v1.2.0'));
      expect(JSON.stringify((await crds())[1].spec)).toContain('shape');
    },
  );
});

test.concurrent(
  'upgrades from a revision whose API version is no longer served, and keeps it intact',
  async () => {
    const chart = (ns: string, served: string) => {
      const base = buildCrd(`${ns}.example.com`);
      const versions = ['v1', 'v2'].map((name) => ({
        ...base.spec.versions[0],
        name,
        served: name <= served && (served === 'v1' || name === 'v2'),
        storage: name === served,
      }));
      const widget = {
        apiVersion: `${ns}.example.com/${served}`,
        kind: 'Widget',
        metadata: { name: 'one' },
        spec: { size: served },
      };
      return { 'crds/a.yaml': { ...base, spec: { ...base.spec, versions } }, ...toTemplates(widget) };
    };
    const s = await scenario({ charts: (ns) => ({ [OLD]: chart(ns, 'v1'), [NEW]: chart(ns, 'v2') }) });
    await s.install(OLD);
    const result = await s.run(UP);
    expect(result.progress).toEqual({ state: 'healthy' });
    expect((await s.list(`${s.namespace}.example.com/v2`, 'Widget')).map(({ spec }) => spec)).toEqual([
      { size: 'v2' },
    ]);
    expect(await s.history()).toEqual([`app-${OLD} superseded`, `app-${NEW} deployed`]);
    expect((await s.rollback(result)).state).toBe('healthy');
    expect((await s.list(`${s.namespace}.example.com/v1`, 'Widget')).map(({ spec }) => spec)).toEqual([
      { size: 'v1' },
    ]);
  },
);

test.concurrent('passes values as data, over those of the release, and supports lookup', async () => {
  const shown = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "values"}, "data": {
    "all": {{ toJson .Values | b64enc | quote }},
    "found": {{ (lookup "v1" "Namespace" "" .Release.Namespace).metadata.uid | quote }} }}`;
  const odd = 'a,b=c\n---\n"q" \\ --set x=1 $HOME \u0085\u2028 é 🙂';
  const s = await scenario({
    charts: () => ({
      [OLD]: { 'values.yaml': { fresh: 1, unset: 1 }, ...toTemplates(shown) },
      [NEW]: { 'values.yaml': { fresh: 2, unset: 1 }, ...toTemplates(shown) },
    }),
    product: { helm: { values: { map: { region: 'in {{region}}', yes: 'yes' }, unset: null } } },
    variables: { region: odd },
  });
  await s.install(OLD, '--set', 'map.own=3,list={a,b}');
  expect((await s.run(UP)).progress.state).toBe('healthy');
  const { data } = await s.get(buildConfigMap('values'));
  expect(JSON.parse(Buffer.from(data.all, 'base64').toString())).toEqual({
    fresh: 2,
    list: ['a', 'b'],
    map: { own: 3, region: `in ${odd}`, yes: 'yes' },
  });
  expect(data.found).toMatch(/^[\da-f-]{36}$/);
  const release = {
    name: s.namespace,
    namespace: s.namespace,
    revision: 2,
    status: 'deployed',
    chart: 'app',
    version: NEW,
  };
  expect(await listHelmReleases(s.driverContext.reader)).toContainEqual(release);
  await expect(s.using({ helm: { values: { a: '{{nowhere}}' } } }).plan([UP])).rejects.toMatchObject({
    refusal: { code: 'missing-variable' },
  });
});
