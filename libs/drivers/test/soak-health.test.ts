import { describe, test } from 'vitest';
import { probePart } from '../../apply/src/health/index.js';
import { toObjectTemplates } from '../src/helm/render.js';
import { buildCrd, buildDeployment } from './fixtures.js';
import { useScenarios, V1 } from './scenario.js';

const createScenario = useScenarios();

/** The driver's probe of the objects other than workloads, without its 30 s recovery timeout. */
const probeImmediately = ({ driverContext, namespace }, object) => {
  const namespaced = {
    ...object,
    metadata: { ...object.metadata, ...(object.kind === 'Widget' && { namespace }) },
  };
  return probePart(
    driverContext.reader,
    [],
    toObjectTemplates(driverContext.part, [namespaced]),
    Date.now(),
    0,
  );
};

describe('a soak', () => {
  test('fails once a shipped custom resource turns unhealthy', async ({ expect }) => {
    const widget = { apiVersion: 'soak.example.com/v1', kind: 'Widget', metadata: { name: 'main' } };
    const definition: any = buildCrd('soak.example.com');
    definition.spec.versions[0].schema.openAPIV3Schema['x-kubernetes-preserve-unknown-fields'] = true;
    const scenario = await createScenario({
      releases: () => ({ [V1]: [definition, widget, buildDeployment('app', V1)] }),
    });
    const setCondition = (type, status) =>
      scenario.patch(widget, { status: { conditions: [{ type, status }] } });

    await setCondition('Ready', 'True');
    expect(await scenario.probe(V1, Date.now())).toBeUndefined();
    await setCondition('Ready', 'False');
    expect((await probeImmediately(scenario, widget))?.reason).toMatch(/Widget.*main: Ready is False/);
    await setCondition('Stalled', 'True');
    expect((await scenario.probe(V1, Date.now()))?.reason).toMatch(/Widget.*main: .*Stalled/);
  });

  test('fails once a shipped APIService turns unavailable', async ({ expect }) => {
    // Without a Service, an APIService is local and Available.
    const apiService = {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.metrics.example.com' },
      spec: { group: 'metrics.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 },
    };
    const scenario = await createScenario({
      releases: () => ({ [V1]: [apiService, buildDeployment('app', V1)] }),
    });
    expect(await scenario.probe(V1, Date.now())).toBeUndefined();

    await scenario.patch(apiService, {
      spec: { service: { namespace: scenario.namespace, name: 'absent' } },
    });
    await expect
      .poll(async () => (await probeImmediately(scenario, apiService))?.reason)
      .toMatch(/APIService.*Available is False/);
  });
});
