import { describe, expect, test } from 'vitest';
import {
  buildRoleBinding,
  buildConfigMap,
  buildCoreObject,
  buildDeployment,
  buildRole,
  buildService,
  buildWebhookConfiguration,
} from './fixtures.js';
import { createHop, toStoredForm } from './driver-harness.js';
import { getRefusalCodes, UPGRADE_HOP, useScenarios, V1, V2, V3 } from './scenario.js';
import { createApi, withEnvFrom, getPodNames } from './silent-loss-support.js';

const createManifestsScenario = useScenarios();

describe.concurrent('with manifests only', () => {
  const HTML = '<!DOCTYPE html>\n<html>\n<style>a: {b: c: d}\n</html>';

  test.for([
    ['the default selection', {}, {}],
    ['a list of files', { files: ['api.yaml', 'worker.yaml', 'role.yaml'] }, {}],
    ['a kustomization', {}, { 'kustomization.yaml': 'resources: [api.yaml, worker.yaml, role.yaml]' }],
  ])('an error page in place of a file is refused under %s', async ([, product, extraFiles]: any) => {
    const createFiles = (version: string, overrides = {}) => ({
      'api.yaml': [createApi(version)],
      'worker.yaml': [buildDeployment('worker', version)],
      'role.yaml': [buildRole('reader')],
      ...extraFiles,
      ...overrides,
    });
    const s = await createManifestsScenario({
      product,
      releases: () => ({
        [V1]: createFiles(V1),
        'v1.1.0': createFiles(V2, { 'worker.yaml': '404: Not Found' }),
        'v1.1.1': createFiles(V2, { 'worker.yaml': HTML }),
        'v1.1.2': createFiles(V2, { 'role.yaml': '404: Not Found' }),
        'v1.1.3': createFiles(V2, { 'worker.yaml': '' }),
      }),
    });
    for (const patch of [0, 1, 2, 3])
      expect(getRefusalCodes(await s.plan([createHop(V1, `v1.1.${patch}`)])), `v1.1.${patch}`).toEqual([
        'missing-file',
      ]);
  });

  test('a file counts as missing only if the part selects no other that has its workloads', async () => {
    const s = await createManifestsScenario({
      product: {
        parts: [
          { name: 'first', files: ['api.yaml', 'install-*.yaml'] },
          { name: 'second', files: ['other.yaml'] },
        ],
      },
      releases: () => {
        const [worker, cache, other] = [
          buildDeployment('worker', V1),
          buildDeployment('cache', V1),
          [buildConfigMap('other')],
        ];
        const shared = { 'api.yaml': [createApi(V1)], 'other.yaml': other };
        return {
          [V1]: { ...shared, 'install-1.yaml': [worker, cache] },
          'v1.1.0': { ...shared, 'unlisted.yaml': [worker, cache] },
          'v1.1.1': { ...shared, 'install-2.yaml': [worker] },
          'v1.1.2': { ...shared, 'other.yaml': [worker, cache] },
          'v1.1.3': { ...shared, 'install-1.yaml': [worker, cache], 'install-new.yaml': '404: Not Found' },
          'v1.1.4': { 'other.yaml': other },
        };
      },
    });
    const plans = await Promise.all([0, 1, 2, 3].map((patch) => s.plan([createHop(V1, `v1.1.${patch}`)])));
    expect(plans.map(getRefusalCodes)).toEqual([
      ['missing-file', 'missing-file'],
      [],
      [],
      ['invalid-object'],
    ]);
    await expect(s.plan([createHop(V1, 'v1.1.4')])).rejects.toMatchObject({
      refusal: { code: 'missing-file' },
    });
  });

  test('defaults, mirrors, variables, controllers, restarts and withdrawn webhooks do not block a removal', async () => {
    const createDropped = (namespace: string, region: string, image: string) => [
      buildDeployment('worker', V1, { container: { image, args: [`--region=${region}`] } }),
      buildService('worker', undefined, { type: 'NodePort' }),
      buildCoreObject('ServiceAccount', 'worker'),
      buildRoleBinding('worker', 'worker', { name: 'worker', namespace }),
      buildWebhookConfiguration(namespace, namespace, ['one', 'two']),
    ];
    const s = await createManifestsScenario({
      installed: false,
      releases: (namespace) => ({
        [V1]: [createApi(V1), ...createDropped(namespace, '{{region}}', `example.com/worker:${V1}`)],
        [V2]: [createApi(V2)],
      }),
    });
    const dropped = createDropped(s.namespace, 'eu', 'mirror.example.com/worker:v1.0.3');
    await s.create(createApi(V1), ...dropped);
    await s.sandbox.kubectl(['rollout', 'restart', 'deployment/worker', '-n', s.namespace]);

    await s.sandbox.kubectl([
      'annotate',
      'service/worker',
      'synced=true',
      '--field-manager=dns-controller',
      '-n',
      s.namespace,
    ]);

    const result = await s.run(UPGRADE_HOP, { phase: 'apply' });
    expect(result.removals).toHaveLength(dropped.length);
    expect((await s.run(UPGRADE_HOP, {}, toStoredForm(result.checkpoint))).removals).toEqual(result.removals);
  });

  test('a workload that a later hop drops is a conflict, and keeps what it needs if it stays', async () => {
    const createWorker = (namespace: string, version: string) => [
      buildDeployment('worker', version, { pod: { serviceAccountName: 'worker' } }),
      buildCoreObject('ServiceAccount', 'worker'),
      buildRole('worker'),
      buildRoleBinding('worker', 'worker', { name: 'worker', namespace }),
    ];
    const s = await createManifestsScenario({
      releases: (namespace) => ({
        [V1]: [createApi(V1), ...createWorker(namespace, V1).reverse(), buildConfigMap('unused')],
        [V2]: [createApi(V2), ...createWorker(namespace, V2), buildConfigMap('unused')],
        [V3]: [createApi(V3)],
      }),
    });
    const path = [UPGRADE_HOP, createHop(V2, V3)];
    expect((await s.plan(path)).refusals).toEqual([]);
    await s.patch(buildDeployment('worker', V1), { spec: { replicas: 2 } });
    expect(getRefusalCodes(await s.plan(path))).toEqual(['conflict']);
    const { steps } = await s.using({ options: { prefer: 'local' } }).plan(path);
    expect(steps[1].removals).toEqual([`ConfigMap/${s.namespace}/unused`]);
  });

  test.for([
    ['a changed variable', true, '{{level}}'],
    ['a new release, in another rollout', false, V2],
  ])('a restart survives a crash after the ConfigMap is written for %s', async ([, hasMemo, level]: any) => {
    const consumer = buildDeployment('consumer', 'stable', withEnvFrom('env'));
    const s = await createManifestsScenario({
      installed: false,
      cluster: { variables: { level: V2 } },
      releases: () => ({
        [V1]: [consumer, buildConfigMap('env', { level: hasMemo ? level : V1 })],
        [V2]: [consumer, buildConfigMap('env', { level })],
      }),
    });
    await s.create(buildConfigMap('env', { level: V1 }), consumer);
    const [oldPod] = await getPodNames(s, 'consumer');
    const planned = await s.plan([UPGRADE_HOP]);
    await expect(s.execute(planned.change, { writer: s.dyingWriter(1) })).rejects.toThrow('killed');
    expect((await s.get(buildConfigMap('env'))).data).toEqual({ level: V2 });

    await s.run(UPGRADE_HOP, {}, hasMemo ? toStoredForm(planned.checkpoint) : undefined);
    expect(await getPodNames(s, 'consumer')).not.toContain(oldPod);
  });

  test.for(['stable', undefined])(
    "a ConfigMap's part rolls another part's workload with the tag %s",
    async (tag) => {
      const createFiles = (level: string) => ({
        'config.yaml': [buildConfigMap('env', { level })],
        'consumer.yaml': [buildDeployment('consumer', tag ?? level, withEnvFrom('env'))],
      });
      const s = await createManifestsScenario({
        product: { parts: ['config', 'consumer'].map((name) => ({ name, files: [`${name}.yaml`] })) },
        releases: () => ({ [V1]: createFiles('1'), [V2]: createFiles('2') }),
      });
      const [oldPod] = await getPodNames(s, 'consumer');
      const result = await s.run(UPGRADE_HOP);
      const [newPod] = await getPodNames(s, 'consumer');
      // A new tag rolls the workload in its own part. The rollback reverts that part before the ConfigMap.
      expect(newPod === oldPod).toBe(!tag);
      expect((await s.using({ part: 1 }).plan([UPGRADE_HOP])).diff()).toHaveLength(tag ? 0 : 1);
      await s.rollback(result);
      expect(await getPodNames(s, 'consumer')).not.toContain(newPod);
    },
  );
});
