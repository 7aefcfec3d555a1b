import { expect, onTestFinished, test } from 'vitest';
import { installSample, writeSampleProduct } from '#sandbox';
import { startHub } from '#test';
import { buildConfigMap, buildCrd, buildDeployment } from '../../../libs/drivers/test/fixtures.js';
import { getFirstContainer, useScenarios, V1, V2 } from '../../../libs/drivers/test/scenario.js';
import { injectFaultAtEachRequest } from './fault-injection.js';
import { startFaultProxy } from './fault-injection-proxy.js';

const createScenario = useScenarios();
const createCrd = (namespace: string, version: string) =>
  buildCrd(`${namespace}.example.com`, ['size'], { annotations: { version } });

test('a fault at any request of a hop or of its rollback leaves the expected release', async () => {
  const releases = (namespace: string) => ({
    [V1]: [
      createCrd(namespace, V1),
      buildDeployment('web', V1),
      buildConfigMap('main', { v: V1 }),
      buildConfigMap(V1),
    ],
    [V2]: [
      createCrd(namespace, V2),
      buildDeployment('web', V2),
      buildConfigMap('main', { v: V2 }),
      buildConfigMap(V2),
    ],
  });
  const failed = await injectFaultAtEachRequest({
    scenarios: await Promise.all([0, 1, 2].map(() => createScenario({ releases }))),
    async expectVersion(s, version, label) {
      const configMaps = await s.list('v1', 'ConfigMap');
      expect(
        {
          image: getFirstContainer(await s.get(buildDeployment('web', version))).image,
          crd: (await s.get(createCrd(s.namespace, version))).metadata.annotations.version,
          setting: (await s.get(buildConfigMap('main'))).data.v,
          names: configMaps.map(({ metadata }) => metadata.name).filter((name) => name.startsWith('v')),
        },
        label,
      ).toEqual({ image: `example.com/web:${version}`, crd: version, setting: version, names: [version] });
    },
  });
  for (const requests of [failed.hop, failed.rollback])
    for (const pattern of [/^PUT .*customresourcedef/, /^GET \/api\/v1$/, /^POST .*configmaps$/, /^DELETE /])
      expect(requests).toContainEqual(expect.stringMatching(pattern));
});

test('an outage that outlasts the retries of a request fails neither a hop nor a rollback', async () => {
  const { sandbox } = await createScenario({ releases: () => ({ [V1]: [] }) });
  const hub = await startHub();
  onTestFinished(() => hub.stop());
  const proxy = await startFaultProxy(sandbox, hub.directory);
  onTestFinished(proxy.stop);
  await installSample(sandbox, V1);
  await hub.ok(['cluster', 'add', 'one', '--kubeconfig', proxy.kubeconfig]);
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, [V1, V2])]);
  /** Fails every request from the first write of `resource` until the engine starts the task again. */
  const startOutageAt = (resource: string) => {
    const outage = { state: 'armed' };
    proxy.getFault = ({ url, isWrite }) => {
      if (outage.state === 'armed' && isWrite && url.includes(resource)) outage.state = 'active';
      if (outage.state === 'active' && url.endsWith('/namespaces/kube-system')) outage.state = 'ended';
      return outage.state === 'active' ? { status: 503 } : undefined;
    };
    return outage;
  };
  const getImage = async () =>
    getFirstContainer(await sandbox.api.get('/apis/apps/v1/namespaces/beacon/deployments/beacon-api')).image;

  const hopOutage = startOutageAt('customresourcedefinitions');
  await hub.ok('upgrade beacon --to 1.1 --yes --name outage');
  expect([hopOutage.state, await getImage()]).toEqual(['ended', `example.com/beacon/api:${V2}`]);
  const rollbackOutage = startOutageAt('beacon-settings');
  await hub.ok('rollout rollback outage');
  expect([rollbackOutage.state, await getImage()]).toEqual(['ended', `example.com/beacon/api:${V1}`]);
});
