import { afterAll, beforeAll, describe, test } from 'vitest';
import { createKubeClient } from '#kube';
import { getObjectKey } from '#objects';
import { startCluster, waitFor } from '#sandbox';
import { waitUntilHealthy, aggregateHealth, probeHealth } from '../../apply/src/health/index.js';

/** Longer than the test timeout, so that no wait ends by timing out. */
const LONG_TIMEOUT_MS = 3_600_000;
let cluster, connection, reader, writer;

beforeAll(async () => {
  cluster = await startCluster({ nodes: 2 });
  connection = createKubeClient(cluster.kubeconfig());
  ({ reader } = connection);
  writer = connection.writer(() => {});
});

afterAll(async () => {
  await connection.close();
  await cluster.stop();
});

function template(name, image, spec = {}) {
  return { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'main', image }], ...spec } };
}

function workload(kind, name, spec = {}, image = 'app:v1') {
  const own = { selector: { matchLabels: { app: name } }, template: template(name, image), ...spec };
  return { apiVersion: 'apps/v1', kind, metadata: { name, namespace: 'default' }, spec: own };
}

function job(name, image, spec = {}) {
  const own = { backoffLimit: 0, template: template(name, image, { restartPolicy: 'Never' }), ...spec };
  return { apiVersion: 'batch/v1', kind: 'Job', metadata: { name, namespace: 'default' }, spec: own };
}

function wait(objects, options = {}) {
  return waitUntilHealthy(reader, [objects].flat(), { writer, timeout: LONG_TIMEOUT_MS, ...options });
}

async function running(object) {
  const created = await writer.create(object);
  const outcome = await wait(created);
  if (outcome.state !== 'healthy') throw new Error(outcome.reason);
  return created;
}

function change({ kind, metadata: { name } }, image, spec = {}) {
  const path = `/apis/apps/v1/namespaces/default/${kind.toLowerCase()}s/${name}`;
  return cluster.api.patch(path, { spec: { template: template(name, image), ...spec } });
}

async function listImages({ metadata: { name } }) {
  const { items } = await cluster.api.get(`/api/v1/namespaces/default/pods?labelSelector=app=${name}`);
  return items.filter((pod) => !pod.metadata.deletionTimestamp).map((pod) => pod.spec.containers[0].image);
}

describe.concurrent.each(['Deployment', 'StatefulSet', 'DaemonSet'])('a %s', (kind) => {
  const named = (name, spec?, image?) =>
    workload(
      kind,
      `${kind.toLowerCase()}-${name}`,
      { ...(kind !== 'DaemonSet' && { replicas: 2 }), ...spec },
      image,
    );

  test('is healthy only when every pod is new, regardless of the status of the previous generation', async ({
    expect,
  }) => {
    const changed = await change(await running(named('rolls')), 'app:v2');
    expect(aggregateHealth([changed]).state).toBe('progressing');
    expect(await wait(changed)).toEqual({ state: 'healthy', workloads: 'running' });
    expect(await listImages(changed)).toEqual(['app:v2', 'app:v2']);
  });

  test('whose new pod is never ready fails at the timeout, though old pods serve', async ({ expect }) => {
    const changed = await change(await running(named('unready')), 'never-ready:v2');
    await expect
      .poll(() => wait(changed, { timeout: 1200 }))
      .toMatchObject({
        state: 'failed',
        reason: expect.stringMatching(/^Not healthy after 1.2s\. .*container main: NotReady$/),
        detail: expect.stringContaining('Readiness probe failed'),
      });
    expect(await listImages(changed)).toContain('app:v1');
  });

  test('that crashes fails early with reason, events and log, and is healthy once reverted', async ({
    expect,
  }) => {
    const object = await running(named('crashes'));
    const failure = await wait(await change(object, 'crash-loop:v2'));
    expect(failure).toMatchObject({
      state: 'failed',
      reason: expect.stringMatching(/container main: CrashLoopBackOff$/),
    });
    expect(failure.detail).toMatch(
      /exit code 1[^]*BackOff: Back-off restarting[^]*panic: the sandbox crashed/,
    );
    expect(failure.reason).not.toContain('panic');

    expect(await wait(await change(object, 'app:v1'))).toMatchObject({ state: 'healthy' });
    expect(await listImages(object)).toEqual(['app:v1', 'app:v1']);
  });

  test('that is broken beforehand is not healthy, and its old pods do not fail the upgrade that fixes it', async ({
    expect,
  }) => {
    const broken = await writer.create(named('cured', {}, 'pull-error:v1'));
    expect((await wait(broken)).reason).toMatch(/ImagePullBackOff$/);
    expect(aggregateHealth([await reader.get(broken)]).state).not.toBe('healthy');
    // The new pods take long enough to be available that the old ones are inspected.
    expect(await wait(await change(broken, 'app:v2', { minReadySeconds: 2 }))).toMatchObject({
      state: 'healthy',
    });
  });
});

describe.concurrent('a workload that does not roll out', () => {
  test.for([
    ['Deployment', 'paused', { paused: true }, 'it is paused, so 0 of 2'],
    [
      'StatefulSet',
      'on-delete',
      { updateStrategy: { type: 'OnDelete', rollingUpdate: null } },
      'OnDelete, so 0 of 2',
    ],
    [
      'DaemonSet',
      'on-delete',
      { updateStrategy: { type: 'OnDelete', rollingUpdate: null } },
      'OnDelete, so 0 of 2',
    ],
    [
      'StatefulSet',
      'partition',
      { updateStrategy: { rollingUpdate: { partition: 1 } } },
      'partition 1, so 1 of 2',
    ],
  ])('is unverified at once: %s, %s', async ([kind, name, hold, reason], { expect }) => {
    const object = await running(workload(kind, `${kind.toLowerCase()}-${name}`, { replicas: 2 }));
    expect(await wait(await change(object, 'app:v1', hold))).toMatchObject({ state: 'healthy' });
    expect(await wait(await change(object, 'app:v2'))).toEqual({
      state: 'unverified',
      reason: expect.stringContaining(reason),
    });
    expect(aggregateHealth([await reader.get(object)]).state).toBe('progressing');
  });

  test('a workload with no desired pods does not block, and is distinguished from a running one', async ({
    expect,
  }) => {
    const nowhere = { template: template('nowhere', 'app:v1', { nodeSelector: { gpu: 'yes' } }) };
    const idle = [
      await writer.create(workload('Deployment', 'zero', { replicas: 0 })),
      await writer.create(workload('DaemonSet', 'nowhere', nowhere)),
    ];
    expect(await wait(idle)).toEqual({ state: 'healthy', workloads: 'idle' });
    const busy = await writer.create(workload('Deployment', 'busy'));
    expect(await wait([...idle, busy])).toEqual({ state: 'healthy', workloads: 'running' });
  });

  test('an exceeded progress deadline fails the change, but not its rollback', async ({ expect }) => {
    const object = await running(workload('Deployment', 'deadline', { strategy: { type: 'Recreate' } }));
    const failure = await wait(await change(object, 'stay-pending:v2', { progressDeadlineSeconds: 3 }));
    expect(failure.reason).toContain('ProgressDeadlineExceeded');
    expect(aggregateHealth([await reader.get(object)]).state).toBe('degraded');
    expect(await wait(await change(object, 'app:v1', { progressDeadlineSeconds: 600 }))).toMatchObject({
      state: 'healthy',
    });
  });
});

describe.concurrent('a Job', () => {
  test.for([
    ['completes', 'app:v1', {}, { state: 'healthy' }],
    [
      'fails',
      'crash-loop:v1',
      {},
      { state: 'failed', reason: /BackoffLimitExceeded.*exit code 1/, detail: /panic/ },
    ],
    ['lacks-image', 'pull-error:v1', {}, { state: 'failed', reason: /ImagePullBackOff/ }],
    ['suspended', 'app:v1', { suspend: true }, { state: 'unverified' }],
  ])('is assessed as soon as it %s', async ([name, image, spec, expected], { expect }) => {
    const outcome = await wait(await writer.create(job(name, image, spec)));
    for (const [field, value] of Object.entries(expected)) expect(outcome[field]).toMatch(value);
  });

  test('that still runs is not done', async ({ expect }) => {
    const outcome = await wait(await writer.create(job('runs', 'never-ready:v1')), { timeout: 500 });
    expect(outcome.reason).toContain('has not completed');
  });
});

describe.concurrent('APIs', () => {
  const service = (name) => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace: 'default' },
    spec: { selector: { app: name }, ports: [{ port: 443 }] },
  });
  const webhooks = (name) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name },
    webhooks: [{ name: 'hook.example.com', clientConfig: { service: { namespace: 'default', name } } }],
  });

  test('a webhook needs a ready endpoint, unless its server is scaled to zero', async ({ expect }) => {
    expect((await wait(webhooks('hook'), { timeout: 0 })).reason).toContain(
      'Service/default/hook: it does not exist',
    );
    await writer.create(service('hook'));
    expect((await wait(webhooks('hook'), { timeout: 0 })).reason).toContain('it has no ready endpoint');
    const waiting = wait(webhooks('hook'));
    await writer.create(workload('Deployment', 'hook'));
    expect(await waiting).toEqual({ state: 'healthy' });

    await writer.create(service('off'));
    await writer.create(workload('Deployment', 'off', { replicas: 0 }));
    expect(await wait(webhooks('off'))).toEqual({ state: 'healthy' });
  });

  test('an APIService must be available', async ({ expect }) => {
    const spec = { group: 'absent.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 };
    const api = await writer.create({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.absent.example.com' },
      spec: { ...spec, service: { namespace: 'default', name: 'absent' } },
    });
    await expect
      .poll(async () => (await wait(api, { timeout: 0 })).reason)
      .toContain('Available is False (ServiceNotFound)');
    expect(await wait(api, { tolerate: new Set([getObjectKey(api)]) })).toEqual({ state: 'healthy' });
    await cluster.api.patch(`/apis/apiregistration.k8s.io/v1/apiservices/${api.metadata.name}`, {
      spec: { service: null },
    });
    expect(await wait(api)).toEqual({ state: 'healthy' });
  });

  test('a new kind is served once its CRD is healthy, and its objects are assessed by their conditions', async ({
    expect,
  }) => {
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const crd = (plural) => ({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.example.com` },
      spec: {
        group: 'example.com',
        scope: 'Cluster',
        names: { kind: 'Store', plural },
        versions: [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }],
      },
    });
    await running(crd('stores'));
    expect((await wait(await writer.create(crd('shops')))).reason).toContain('NamesAccepted is False');

    const store = await writer.create({
      apiVersion: 'example.com/v1',
      kind: 'Store',
      metadata: { name: 's' },
    });
    const path = '/apis/example.com/v1/stores/s';
    const report = (observedGeneration, type, status) =>
      cluster.api.patch(`${path}/status`, {
        status: { conditions: [{ type, status, observedGeneration, message: 'a live value' }] },
      });
    await report(1, 'Ready', 'False');
    expect(await wait(store, { timeout: 0 })).toMatchObject({
      reason: expect.stringMatching(/Ready is False$/),
      detail: 'a live value',
    });
    await report(1, 'Ready', 'True');
    const changed = await cluster.api.patch(path, { spec: { size: 2 } });
    expect((await wait(changed, { timeout: 0 })).reason).toContain('has not seen the change');
    await report(2, 'Ready', 'True');
    expect(await wait(changed)).toEqual({ state: 'healthy' });
    await report(2, 'Stalled', 'True');
    expect((await wait(changed)).reason).toBe('Store/s: Stalled is True');
  });
});

describe('a soak', () => {
  test('finds a pod that crashes after it was ready, even if it has recovered since', async ({ expect }) => {
    const object = await running(workload('Deployment', 'soaked', {}, 'soaked:v1'));
    const since = Date.now();
    const probe = async (from) => probeHealth(reader, [await reader.get(object)], from, 0);
    expect(await probe(since)).toBeUndefined();

    const behave = async (behavior, state) => {
      cluster.kubelet.setRule((image) => (image === 'soaked:v1' ? behavior : undefined));
      await waitFor(state, async () => aggregateHealth([await reader.get(object)]).state === state);
    };
    await behave('never-ready', 'degraded');
    expect((await probe(since)).reason).toContain('0 of 1 pods are available');
    await behave('ready', 'healthy');

    const [pod] = await reader.listAll({ apiVersion: 'v1', kind: 'Pod', labelSelector: 'app=soaked' });
    const terminated = { exitCode: 137, reason: 'OOMKilled', finishedAt: new Date() };
    const containerStatuses = [
      { ...pod.status.containerStatuses[0], restartCount: 1, lastState: { terminated } },
    ];
    await writer.patch(pod, { status: { containerStatuses } }, { subresource: 'status' });
    expect((await probe(since)).reason).toMatch(/crashed after it was ready.*OOMKilled, exit code 137/);
    expect(await probe(Date.now() + 1000)).toBeUndefined();
  });
});

test('a credential that may not list pods still gets a result', async ({ expect }) => {
  await cluster.kubectl('create role watcher --verb=list,watch --resource=deployments'.split(' '));
  await cluster.kubectl('create rolebinding watcher --role=watcher --user=restricted'.split(' '));
  const restricted = createKubeClient(cluster.kubeconfig('restricted'));
  const watching = { verb: 'watch', group: 'apps', resource: 'deployments', namespace: 'default' };
  await expect.poll(() => restricted.reader.findDeniedAccess([watching])).toEqual([]);
  const slow = await writer.create(workload('Deployment', 'unseen', { minReadySeconds: 3 }));
  expect(await waitUntilHealthy(restricted.reader, [slow], { timeout: LONG_TIMEOUT_MS })).toMatchObject({
    state: 'healthy',
  });
  await restricted.close();
});

test('a wait ends when its signal aborts', async ({ expect }) => {
  const stop = new AbortController();
  const stuck = await writer.create(workload('Deployment', 'stopped', {}, 'never-ready:v1'));
  const waiting = wait(stuck, { signal: stop.signal, report: () => stop.abort(new Error('lease lost')) });
  await expect(waiting).rejects.toThrow('lease lost');
});
