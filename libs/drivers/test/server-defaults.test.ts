import { describe, expect, test } from 'vitest';
import { getLocalChanges } from '#objects';
import { NEW, OLD } from './driver-contract.js';
import { buildConfigMap, buildDeployment, buildJob } from './fixtures.js';
import { toTemplates, useCharts } from './helm-support.js';
import { createHop } from './driver-harness.js';
import { UPGRADE_HOP, useScenarios, V1, V2 } from './scenario.js';
import { NEW_OBJECTS, OLD_OBJECTS } from './server-defaults.js';

/** Expects each live object to be what the API server makes of its manifest. */
async function expectLive(s: any, objects: any[]) {
  for (const object of objects) {
    const live = await s.get(object);
    const manifest = { ...object, metadata: live.metadata };
    const changes = getLocalChanges(manifest, {
      ...live,
      metadata: { ...live.metadata, managedFields: undefined },
    });
    expect([object.metadata.name, changes]).toEqual([object.metadata.name, []]);
  }
}

async function expectRoundTrip(s: any, upgrade: any) {
  const result = await s.run(upgrade);
  expect(result.progress).toMatchObject({ state: 'healthy' });
  await expectLive(s, NEW_OBJECTS);
  const rollback = await s.rollback(result);
  expect(rollback.state, JSON.stringify(rollback)).toBe('healthy');
  await expectLive(s, OLD_OBJECTS);
}

describe('manifests', () => {
  const scenario = useScenarios();

  test('server defaults follow the fields that they depend on, in a hop and its rollback', async () => {
    await expectRoundTrip(
      await scenario({ releases: () => ({ [V1]: OLD_OBJECTS, [V2]: NEW_OBJECTS }) }),
      UPGRADE_HOP,
    );
  });

  test('the diff lists only the local changes that were made', async () => {
    const createRelease = (version: string) => [
      buildDeployment('web', version, {
        spec: { minReadySeconds: 0 },
        container: { securityContext: { runAsUser: 0 } },
      }),
      buildJob('setup', 'v1'),
    ];
    const s = await scenario({ releases: () => ({ [V1]: createRelease(V1), [V2]: createRelease(V2) }) });
    const listKept = async () => (await s.plan([UPGRADE_HOP])).diff().flatMap(({ kept }) => kept);
    expect(await listKept()).toEqual([]);
    await s.sandbox.kubectl(['rollout', 'restart', 'deployment/web', '-n', s.namespace]);
    await s.patch(createRelease(V1)[0], { spec: { minReadySeconds: 1 } });
    expect(await listKept()).toEqual([{ path: 'spec.minReadySeconds', from: '0', to: '1' }]);
  });
});

describe('Helm', () => {
  const scenario = useCharts();

  test('server defaults follow the fields that they depend on, in a hop and its rollback', async () => {
    const s = await scenario({
      charts: () => ({ [OLD]: toTemplates(...OLD_OBJECTS), [NEW]: toTemplates(...NEW_OBJECTS) }),
    });
    await s.install(OLD);
    await expectRoundTrip(s, createHop(OLD, NEW));
  });

  test('a local line and a mirror survive, and an added image follows the mirror', async () => {
    const createWeb = (registry: string, version: string) =>
      buildDeployment('web', version, {
        container: {
          image: `${registry}/web:${version}`,
          env: [{ name: 'IMAGES', value: `${version}=${registry}/db:${version}\n` }],
        },
      });
    const createSettings = (text: string) => buildConfigMap('settings', { 'settings.yaml': text });
    const s = await scenario({
      charts: () => ({
        [OLD]: toTemplates(createWeb('example.com', OLD), createSettings('a: 1')),
        [NEW]: toTemplates(
          createWeb('example.com', NEW),
          createSettings('a: 1\nb: 2'),
          buildConfigMap('added', { image: `example.com/db:${NEW}` }),
        ),
      }),
    });
    await s.install(OLD);
    for (const [kind, object] of [
      ['deployment', createWeb('mirror.test', OLD)],
      ['configmap', createSettings('a: 1\nmine: 3')],
    ] as const)
      await s.sandbox.kubectl([
        'patch',
        kind,
        object.metadata.name,
        '-n',
        s.namespace,
        '-p',
        JSON.stringify(object),
      ]);
    expect((await s.run(createHop(OLD, NEW))).progress).toMatchObject({ state: 'healthy' });
    await expectLive(s, [
      createWeb('mirror.test', NEW),
      createSettings('a: 1\nmine: 3\nb: 2'),
      buildConfigMap('added', { image: `mirror.test/db:${NEW}` }),
    ]);
  });
});
