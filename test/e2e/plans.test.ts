import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { installSample, startCluster, writeSampleProduct, type Json, type SandboxCluster } from '#sandbox';
import { startHub, type TestHub } from '#test';

const VERSIONS = ['v1.1.3', 'v1.2.2', 'v1.3.4'];
let cluster: SandboxCluster;
let hub: TestHub;

async function request(method: string, path: string, body?: Json): Promise<Json> {
  const response = await fetch(`${hub.url}/api/v1/${path}`, {
    method,
    headers: { authorization: `Bearer ${hub.token}`, ...(body && { 'content-type': 'application/json' }) },
    body: body && JSON.stringify(body),
  });
  return response.status === 204 ? undefined : response.json();
}

const createResource = (kind: string, name: string, spec: Json, labels?: Json) => ({
  apiVersion: 'fleetstep/v1',
  kind,
  metadata: { name, labels },
  spec,
});
const createPlan = (spec: Json) => request('POST', 'plans?wait=30', { spec });
const applyProduct = async (spec = {}, edit?: (objects: Json[], version: string) => void) =>
  hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, VERSIONS, { spec, edit })]);
const setFormat = (format: string) =>
  cluster.kubectl([
    '-n',
    'beacon',
    'patch',
    'configmap',
    'beacon-settings',
    '-p',
    JSON.stringify({ data: { format } }),
  ]);
const getFormat = async () =>
  (await cluster.api.get('/api/v1/namespaces/beacon/configmaps/beacon-settings')).data.format;

async function putCluster(labels: Json): Promise<void> {
  const kubeconfig = await readFile(cluster.kubeconfigPath(), 'utf8');
  expect(
    await request('PUT', 'clusters/eu', createResource('Cluster', 'eu', { kubeconfig }, labels)),
  ).toHaveProperty('result');
}

async function waitForStatus(name: string, expected: Json): Promise<Json> {
  const getStatus = async () => (await request('GET', `rollouts/${name}`)).status;
  await expect.poll(getStatus, { interval: 100 }).toMatchObject(expected);
  return getStatus();
}

beforeAll(async () => {
  [cluster, hub] = await Promise.all([startCluster({ name: 'eu', nodes: 1 }), startHub()]);
  await Promise.all([installSample(cluster, 'v1.1.3'), applyProduct()]);
});
afterAll(() => Promise.all([hub?.stop(), cluster?.stop()]));

describe('a Window that selects no cluster', () => {
  const createWindow = (name: string, clusterSelector: string) =>
    createResource('Window', name, { clusterSelector, days: ['mon-sun'] });

  test('is a warning on a hub with no clusters', async () => {
    const { code, stderr } = await hub.run('apply -f -', {
      input: JSON.stringify(createWindow('early', 'env=lab')),
    });
    expect([code, stderr]).toEqual([
      0,
      expect.stringContaining('warning: [empty-selector] The Window early'),
    ]);
  });

  test('is checked against the Clusters of the same file', async () => {
    const resource = createResource(
      'Cluster',
      'eu',
      { kubeconfig: cluster.kubeconfigPath() },
      { env: 'prod' },
    );
    await expect(hub.apply(resource, createWindow('daily', 'evn=prod'))).rejects.toThrow(
      /empty-selector.*label keys env/,
    );
    await putCluster({ env: 'staging' });
    await hub.apply(resource, createWindow('daily', 'env=prod'));
  });

  test('is refused, as a freeze is, unless it has allowEmpty', async () => {
    expect(await request('PUT', 'windows/typo', createWindow('typo', 'prod-eu'))).toMatchObject({
      status: 400,
      detail: expect.stringContaining('[empty-selector]'),
    });
    const { code, stderr } = await hub.run('freeze incident -l env=Prod');
    expect([code, stderr]).toEqual([2, expect.stringMatching(/empty-selector.*Clusters have env=prod/)]);
    await hub.ok('freeze incident -l env=Prod --allow-empty');
  });

  test('is a warning in plans, as other references to no cluster are', async () => {
    const resolve = [{ object: '*', prefer: 'local', clusterSelector: 'env=prd' }];
    const { phase, warnings } = await createPlan({
      product: 'beacon',
      to: '1.2',
      resolve,
      ignoreSkew: ['ue'],
    });
    expect([phase, ...warnings.map(({ message }) => message)]).toEqual([
      'Ready',
      expect.stringContaining('The Window early'),
      expect.stringContaining('env=prd'),
      expect.stringContaining('ignoreSkew names ue'),
    ]);
    await request('DELETE', 'windows/early');
  });
});

test('a plan shows removals without --diff, in Markdown too', async () => {
  expect(await hub.ok('plan beacon --to 1.2 -o markdown')).toContain(
    '| eu | v1.2.2 | ConfigMap/beacon/beacon-polling |',
  );
});

test('--accept takes the entry that a refusal prints, and the plan lists what it lifted', async () => {
  await applyProduct({ requires: { kubernetes: '<1.0' } });
  const refused = await hub.run('plan beacon --to 1.2');
  const [, entry = ''] = /add to `accept`: (\{.*\})/.exec(refused.stdout) ?? [];
  expect([refused.code, entry]).toEqual([3, expect.stringContaining('incompatible')]);
  expect(await hub.json(['plan', 'beacon', '--to', '1.2', '--accept', entry])).toMatchObject({
    phase: 'Ready',
    accepted: [{ cluster: 'eu', code: 'incompatible', message: expect.not.stringContaining('To accept') }],
  });
});

test('a conflict hides neither a rejected object nor an unreadable later release', async () => {
  await setFormat('local');
  await applyProduct({}, (objects, version) => {
    if (version === 'v1.2.2') objects.find(({ kind }) => kind === 'Service').spec.ports[0].port = 99_999;
    if (version === 'v1.3.4') objects.push({ apiVersion: 'v1', kind: 'ConfigMap', metadata: {} });
  });
  const { blocked } = await createPlan({ product: 'beacon', to: '1.3' });
  expect(blocked.map(({ code, message }) => `${code} ${message}`)).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^conflict .*beacon-settings/),
      expect.stringMatching(/^invalid-object .*beacon-api/),
      expect.stringMatching(/^invalid-object .*v1\.3\.4/),
    ]),
  );
});

describe('a plan that is stale', () => {
  const stages = [{ name: 'prod', clusterSelector: 'env=prod' }];
  const spec = { product: 'beacon', to: '1.2', prefer: 'release', stages };
  beforeAll(() => Promise.all([applyProduct(), setFormat('local')]));

  test.each([
    ['a hotfix', () => setFormat('hotfix'), () => setFormat('local'), 'conflicts'],
    ['a change of stage', () => putCluster({ env: 'lab' }), () => putCluster({ env: 'prod' }), 'stage rest'],
    ['a change of the Product', () => applyProduct({ keep: ['--poll'] }), () => applyProduct(), 'Product'],
    [
      'a change of path',
      () => installSample(cluster, 'v1.1.0'),
      () => installSample(cluster, 'v1.1.3'),
      'v1.1.0 → v1.2.2',
    ],
  ])('is refused after %s', async (_, change, revert, cause) => {
    const { id } = await createPlan(spec);
    await change();
    await cluster.clearAudit();
    await request('POST', `rollouts?plan=${id}`, createResource('Rollout', 'stale', spec));
    const { blocked } = await waitForStatus('stale', { phase: 'Refused' });
    expect(blocked[0]).toMatchObject({ code: 'stale-plan', message: expect.stringContaining(cause) });
    expect(await cluster.writes()).toEqual([]);
    await revert();
  });

  test('is refused by upgrade --digest', async () => {
    await setFormat('local');
    const { digest } = await hub.json('plan beacon --to 1.2 --prefer release');
    await setFormat('hotfix');
    const { code, stdout } = await hub.run(
      `upgrade beacon --to 1.2 --prefer release --yes --digest ${digest}`,
    );
    expect([code, stdout]).toEqual([3, expect.stringContaining('[stale-plan]')]);
  });

  test('does not overwrite a hotfix that is made while it waits for approval', async () => {
    const gated = { ...spec, stages: [{ name: 'prod', approval: true }] };
    const { id } = await createPlan(gated);
    await request('POST', `rollouts?plan=${id}`, createResource('Rollout', 'gated', gated));
    await waitForStatus('gated', { awaitingApproval: 'prod' });
    await setFormat('later-hotfix');
    await request('POST', 'rollouts/gated/approve', {});
    const { reason } = await waitForStatus('gated', { phase: 'Failed' });
    expect(reason).toMatch(/stale-plan.*beacon-settings, data\.format/);
    expect(await getFormat()).toBe('later-hotfix');
  });
});

test('upgrade --yes runs the plan with the given digest, and plans once', async () => {
  const options = 'beacon --to 1.3 --prefer release';
  const countDeploymentRequests = async () => {
    const requests = await cluster.requests();
    await cluster.clearAudit();
    return requests.filter(({ resource }) => resource === 'deployments').length;
  };
  // The freeze holds the hop back, so that every request is one of planning.
  await hub.ok('freeze hold');
  await cluster.clearAudit();
  const { digest } = await hub.json(`plan ${options}`);
  const planRequestCount = await countDeploymentRequests();
  await hub.ok(`upgrade ${options} --yes --detach --name once --digest ${digest}`);
  await waitForStatus('once', { phase: 'Waiting' });
  expect(planRequestCount).toBeGreaterThan(0);
  expect(await countDeploymentRequests()).toBe(planRequestCount);

  await hub.ok('unfreeze hold');
  await waitForStatus('once', { phase: 'Succeeded' });
  expect(await getFormat()).toBe('1.3');
});

test('a cluster at the target whose check fails is not listed as up to date', async () => {
  const resource = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'beacon', name: 'beacon-settings' };
  await applyProduct({
    checks: [{ name: 'retention', cel: { ...resource, expression: "object.data.retention == '30d'" } }],
  });
  expect(await createPlan({ product: 'beacon', to: '1.3' })).toMatchObject({
    upToDate: [],
    warnings: [{ cluster: 'eu', code: 'unhealthy', message: expect.stringContaining('retention') }],
  });
});

test('plan exits 4 if it could check no cluster', async () => {
  await cluster.stopApiServer();
  const { code, stdout } = await hub.run('plan beacon --to 1.3');
  expect([code, stdout]).toEqual([4, expect.stringContaining('no cluster could be checked')]);
});
