import { describe, expect, test } from 'vitest';
import { createOpenCrd } from '#test';
import { NEW, OLD } from './driver-contract.js';
import {
  buildRoleBinding,
  buildCoreObject,
  buildCrd,
  buildDeployment,
  buildJob,
  buildRole,
} from './fixtures.js';
import { withAnnotations, toTemplates, useCharts } from './helm-support.js';
import { createHop } from './driver-harness.js';

const scenario = useCharts();
const UP = createHop(OLD, NEW);
const createApp = (version: string, metadata = {}) => buildDeployment('app', version, { metadata });

describe.concurrent('a Helm release', () => {
  test.for([
    ['Flux', { 'helm.toolkit.fluxcd.io/name': 'app', 'helm.toolkit.fluxcd.io/namespace': 'flux-system' }],
    ['Rancher Fleet', { 'objectset.rio.cattle.io/hash': 'abc' }],
  ] as const)(
    'whose manifest %s has post-rendered is refused while the labels remain',
    async ([owner, labels]) => {
      const { install, plan, sandbox, namespace } = await scenario({
        charts: () => ({
          [OLD]: toTemplates(createApp(OLD, { labels })),
          [NEW]: toTemplates(createApp(NEW)),
        }),
      });
      await install(OLD);
      expect((await plan([UP])).refusals).toEqual([
        { code: 'managed-elsewhere', message: expect.stringContaining(`managed by ${owner}`) },
      ]);
      await sandbox.api.patch(`/apis/apps/v1/namespaces/${namespace}/deployments/app`, {
        metadata: { labels: Object.fromEntries(Object.keys(labels).map((key) => [key, null])) },
      });
      expect((await plan([UP])).refusals).toEqual([]);
    },
  );

  test('that a HelmChart installs is refused', async () => {
    const { install, plan, sandbox, namespace } = await scenario({
      charts: () => ({ [OLD]: toTemplates(createApp(OLD)), [NEW]: toTemplates(createApp(NEW)) }),
    });
    await sandbox.apply([createOpenCrd('helm.cattle.io', 'HelmChart', 'v1')]);
    await install(OLD);
    const chart = {
      apiVersion: 'helm.cattle.io/v1',
      kind: 'HelmChart',
      metadata: { name: namespace, namespace: 'kube-system' },
      spec: { chart: 'app', targetNamespace: namespace },
    };
    await sandbox.apply([chart]);
    expect((await plan([UP])).refusals).toEqual([
      { code: 'managed-elsewhere', message: expect.stringContaining('managed by HelmChart/') },
    ]);
    await sandbox.apply([withAnnotations(chart, { 'helmcharts.helm.cattle.io/unmanaged': 'true' })]);
    expect((await plan([UP])).refusals).toEqual([]);
  });

  test('gets every check in one plan', async ({ expect }) => {
    const container = { securityContext: { privileged: true } };
    const createChart = (name: string, version: string) => {
      const isOld = version === OLD;
      const definition = buildCrd(`${name}.example.com`, isOld ? ['size', 'color'] : ['size']);
      const [stored] = definition.spec.versions;
      definition.spec.versions.push({ ...stored!, name: 'v1beta1', storage: false, served: isOld });
      return toTemplates(
        definition,
        buildCoreObject('ServiceAccount', 'app'),
        buildRole(
          name,
          [{ apiGroups: [''], resources: ['pods'], verbs: isOld ? ['get', 'list'] : ['get'] }],
          'ClusterRole',
        ),
        buildRoleBinding(name, name, { name: 'app', namespace: name }, 'ClusterRole'),
        buildDeployment('app', version, isOld ? {} : { container }),
        ...(isOld
          ? []
          : [
              withAnnotations(buildJob('migrate', version, { container }), { 'helm.sh/hook': 'pre-upgrade' }),
            ]),
      );
    };
    const { install, plan, sandbox, namespace } = await scenario({
      charts: (name) => ({ [OLD]: createChart(name, OLD), [NEW]: createChart(name, NEW) }),
    });
    await install(OLD);
    const second = `${namespace}-second`;
    await sandbox.apply([
      buildCoreObject('Namespace', namespace, {
        metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'baseline' } },
      }),
      buildCoreObject('Namespace', second),
      buildCoreObject('ServiceAccount', 'app', { metadata: { namespace: second } }),
      buildRoleBinding(second, namespace, { name: 'app', namespace: second }, 'ClusterRole'),
      {
        apiVersion: `${namespace}.example.com/v1beta1`,
        kind: 'Widget',
        metadata: { name: 'one', namespace },
        spec: { color: 'red' },
      },
    ]);
    await expect
      .poll(async () => (await plan([UP])).refusals.map(({ code, message }) => `${code} ${message}`))
      .toEqual(
        [
          '^data-loss .* lacks spec.color',
          '^unserved-version .* kubectl-client-side-apply',
          `^conflict ClusterRole/${namespace}: .* narrows`,
          '^invalid-object .* pods of Job/.*privileged.*helm.values',
          '^invalid-object .* pods of Deployment/.*privileged.*helm.values',
        ].map((pattern) => expect.stringMatching(pattern)),
      );
  });
});
