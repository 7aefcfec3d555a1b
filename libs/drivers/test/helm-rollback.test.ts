import { expect, test } from 'vitest';
import { waitFor } from '#sandbox';
import { NEW, OLD } from './driver-contract.js';
import { buildConfigMap, buildCrd, buildJob } from './fixtures.js';
import {
  withAnnotations,
  getFirstContainer,
  toTemplates,
  useCharts,
  createWebDeployment,
} from './helm-support.js';
import { createHop } from './driver-harness.js';
import { createConfigMapWebhook, createWidget, runKubectl } from './rollback-support.js';

const createScenario = useCharts();
const UP = createHop(OLD, NEW);

test.concurrent('keeps what was edited or deleted after the upgrade, and reverts random values', async () => {
  const chart = (v: string, added: object) =>
    toTemplates(
      createWebDeployment(v, { env: [{ name: 'REMOVED', value: v }] }),
      buildConfigMap('edited', { a: v, b: v, random: '{{ randAlpha 9 }}', ...added }),
      buildConfigMap('deleted', { a: v }),
    );
  const s = await createScenario({
    charts: () => ({ [OLD]: chart(OLD, {}), [NEW]: chart(NEW, { c: NEW }) }),
  });
  await s.install(OLD);
  const { random } = (await s.get(buildConfigMap('edited'))).data;
  const result = await s.run(UP);
  await runKubectl(s, 'patch configmap edited -p {"data":{"a":"later","c":"later"}}');
  await runKubectl(s, 'delete configmap deleted');
  await runKubectl(s, 'set env deployment/web REMOVED-');

  expect(await s.rollback(result)).toMatchObject({
    state: 'healthy',
    notes: [
      expect.stringMatching(/edited keeps .*data\.a.*data\.c/),
      expect.stringContaining('deleted was deleted'),
      expect.stringMatching(/web keeps .*REMOVED/),
    ],
  });
  expect((await s.get(buildConfigMap('edited'))).data).toEqual({ a: 'later', b: OLD, c: 'later', random });
  expect(await s.get(buildConfigMap('deleted'))).toBeUndefined();
  expect(getFirstContainer(await s.get(createWebDeployment(OLD))).env).toBeUndefined();
  expect(getFirstContainer(await s.get(createWebDeployment(OLD))).image).toBe(`example.com/web:${OLD}`);
  expect((await s.history()).at(-1)).toBe(`app-${OLD} deployed`);
});

test.concurrent('writes nothing after a later image, a later helm upgrade or an uninstall', async () => {
  const versions = [OLD, NEW, 'v1.3.0'];
  const s = await createScenario({
    charts: () =>
      Object.fromEntries(versions.map((version) => [version, toTemplates(createWebDeployment(version))])),
  });
  await s.install(OLD);
  const result = await s.run(UP);
  const writeCount = (await s.writes()).length;
  const expectFailure = async (text: string) =>
    expect(await s.rollback(result)).toMatchObject({
      state: 'failed',
      reason: expect.stringContaining(text),
    });

  await runKubectl(s, 'set image deployment/web web=example.com/web:v1.3.0');
  await expectFailure('runs v1.3.0');
  await s.helm('upgrade', s.folderOf('v1.3.0'));
  await expectFailure('Another client has changed');
  await s.helm('uninstall');
  await expectFailure('uninstalled');
  expect(await s.writes()).toHaveLength(writeCount);
});

test.concurrent('rolls back a release that an interrupted hop left pending-upgrade', async () => {
  const hook = withAnnotations(buildJob('never-ready', NEW), { 'helm.sh/hook': 'post-upgrade' });
  const spec = { strategy: { type: 'Recreate' } };
  const s = await createScenario({
    charts: () => ({
      [OLD]: toTemplates(createWebDeployment(OLD, {}, { spec })),
      [NEW]: toTemplates(
        createWebDeployment(NEW, { image: `example.com/never-ready:${NEW}` }, { spec }),
        hook,
      ),
    }),
  });
  await s.install(OLD);
  const planned = await s.plan([UP]);
  const interruption = new AbortController();
  const running = s.execute(planned.change, { signal: interruption.signal }).catch((error) => error.message);
  await waitFor('the hook', () => s.get(hook));
  interruption.abort(new Error('rollback'));
  expect(await running).toBe('rollback');

  expect((await s.rollback(planned)).state).toBe('healthy');
  expect(await s.history()).toEqual([`app-${OLD} superseded`, `app-${NEW} failed`, `app-${OLD} deployed`]);
  expect(getFirstContainer(await s.get(createWebDeployment(OLD))).image).toBe(`example.com/web:${OLD}`);
});

test.concurrent('finalizes a dropped resource before Helm changes its controller', async () => {
  const s = await createScenario({
    charts: (ns) => ({
      [OLD]: {
        ...toTemplates(createWebDeployment(OLD), createWidget(ns)),
        'crds/widget.yaml': buildCrd(`${ns}.example.com`),
      },
      [NEW]: { ...toTemplates(createWebDeployment(NEW)), 'crds/widget.yaml': buildCrd(`${ns}.example.com`) },
    }),
  });
  await s.install(OLD);
  const path = `/apis/${s.namespace}.example.com/v1/namespaces/${s.namespace}/widgets/one`;
  await s.sandbox.api.patch(path, { metadata: { finalizers: ['example.com/cleanup'] } });
  const running = s.run(UP);
  await waitFor('the deletion', async () => (await s.sandbox.api.get(path)).metadata.deletionTimestamp);
  expect(getFirstContainer(await s.get(createWebDeployment(OLD))).image).toBe(`example.com/web:${OLD}`);
  await s.sandbox.api.patch(path, { metadata: { finalizers: null } });
  expect((await running).progress.state).toBe('healthy');
});

test.concurrent("rolls back through the new release's broken webhook", async ({ expect }) => {
  const { sandbox } = await createScenario({ charts: () => ({ [OLD]: {} }) });
  const working = await sandbox.serveWebhook('working.example.com');
  const broken = await sandbox.serveWebhook('broken.example.com', {
    deny() {
      throw new Error('The webhook is broken.');
    },
  });
  const s = await createScenario({
    charts: (ns) => ({
      [OLD]: toTemplates(buildConfigMap('settings', { version: OLD }), createConfigMapWebhook(ns, working)),
      [NEW]: toTemplates(buildConfigMap('settings', { version: NEW }), createConfigMapWebhook(ns, broken)),
    }),
  });
  await s.install(OLD);
  const result = await s.run(UP);
  await expect
    .poll(() => runKubectl(s, 'label configmap settings a=b --dry-run=server').catch(String))
    .toContain('failed calling webhook');
  expect((await s.rollback(result)).state).toBe('healthy');
  expect((await s.get(buildConfigMap('settings'))).data).toEqual({ version: OLD });
});
