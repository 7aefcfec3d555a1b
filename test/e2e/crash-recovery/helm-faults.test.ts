import { expect, test } from 'vitest';
import { NEW, OLD } from '../../../libs/drivers/test/driver-contract.js';
import { buildConfigMap } from '../../../libs/drivers/test/fixtures.js';
import {
  getFirstContainer,
  toTemplates,
  useCharts,
  createWebDeployment,
} from '../../../libs/drivers/test/helm-support.js';
import { injectFaultAtEachRequest } from './fault-injection.js';

const createScenario = useCharts();

test('a fault at any request of a Helm hop or of its rollback leaves the expected release', async () => {
  const charts = () => ({
    [OLD]: toTemplates(createWebDeployment(OLD), buildConfigMap(OLD)),
    [NEW]: toTemplates(createWebDeployment(NEW), buildConfigMap(NEW)),
  });
  const scenarios = await Promise.all([0, 1, 2].map(() => createScenario({ charts })));
  await Promise.all(scenarios.map((s) => s.install(OLD)));
  const failed = await injectFaultAtEachRequest({
    scenarios,
    async expectVersion(s, version, label) {
      const [configMaps, secrets] = await Promise.all([s.list('v1', 'ConfigMap'), s.list('v1', 'Secret')]);
      const revisions = secrets.map(({ metadata }) => metadata.labels).sort((a, b) => a.version - b.version);
      expect(
        {
          image: getFirstContainer(await s.get(createWebDeployment(version))).image,
          names: configMaps.map(({ metadata }) => metadata.name).filter((name) => name.startsWith('v')),
          // A fault must not cost a second run of Helm, which would repeat the chart's hooks.
          statuses: [...new Set(revisions.map(({ status }) => status))],
          isUpgrade: revisions.length % 2 === 0,
        },
        label,
      ).toEqual({
        image: `example.com/web:${version}`,
        names: [version],
        statuses: ['superseded', 'deployed'],
        isUpgrade: version === NEW,
      });
    },
  });
  for (const requests of [failed.hop, failed.rollback])
    for (const pattern of [/^POST .*secrets/, /^PUT .*secrets/, /^PATCH .*deployments/, /^DELETE /])
      expect(requests).toContainEqual(expect.stringMatching(pattern));
}, 480_000);
