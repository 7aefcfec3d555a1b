import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster, waitFor, type SandboxCluster } from '#sandbox';

let cluster: SandboxCluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: 2 });
});
afterAll(() => cluster?.stop());

const APPS = '/apis/apps/v1/namespaces/default';
const CORE = '/api/v1/namespaces/default';

function buildWorkload(name: string, image: string, spec = {}, restartPolicy = 'Always') {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { restartPolicy, containers: [{ name: 'main', image }] } };
  const selector = restartPolicy === 'Always' ? { matchLabels: labels } : undefined;
  return { metadata: { name }, spec: { selector, template, ...spec } };
}
const listPods = async (app: string) =>
  (await cluster.api.get(`${CORE}/pods?labelSelector=app=${app}`)).items;
const getStatus = async (path: string) => (await cluster.api.get(path)).status;
const getWaitingReason = async (app: string) =>
  (await listPods(app))[0]?.status.containerStatuses?.[0].state.waiting?.reason;

describe('FakeKubelet', () => {
  it('rolls a Deployment, removes its old pods and fills its Service', async () => {
    await cluster.api.create(`${APPS}/deployments`, buildWorkload('web', 'web:1', { replicas: 2 }));
    await cluster.kubectl(['expose', 'deployment', 'web', '--port=80']);
    await cluster.kubectl(['set', 'image', 'deployment/web', 'main=web:2']);
    await cluster.kubectl(['rollout', 'status', 'deployment/web']);
    await expect
      .poll(async () => (await listPods('web')).map((pod) => pod.spec.containers[0].image))
      .toEqual(['web:2', 'web:2']);
    await expect
      .poll(async () => (await cluster.api.find(`${CORE}/endpoints/web`))?.subsets?.[0].addresses?.length)
      .toBe(2);
  });

  it('runs a DaemonSet on each node, and a StatefulSet', async () => {
    await cluster.api.create(`${APPS}/daemonsets`, buildWorkload('agent', 'agent:1'));
    await cluster.api.create(`${APPS}/statefulsets`, buildWorkload('db', 'db:1', { replicas: 2 }));
    await expect.poll(() => getStatus(`${APPS}/daemonsets/agent`)).toMatchObject({ numberReady: 2 });
    await expect.poll(() => getStatus(`${APPS}/statefulsets/db`)).toMatchObject({ readyReplicas: 2 });
  });

  it.each([
    ['task:1', 'Complete'],
    ['crash-loop:1', 'Failed'],
  ])('ends a Job of %s as %s', async (image, type) => {
    const jobs = '/apis/batch/v1/namespaces/default/jobs';
    const name = type.toLowerCase();
    await cluster.api.create(jobs, buildWorkload(name, image, { backoffLimit: 0 }, 'Never'));
    await expect
      .poll(async () => (await getStatus(`${jobs}/${name}`)).conditions)
      .toContainEqual(expect.objectContaining({ type, status: 'True' }));
  });

  it.each([
    ['pull-error', 'ImagePullBackOff'],
    ['crash-loop', 'CrashLoopBackOff'],
    ['crash-after-ready', 'CrashLoopBackOff'],
  ])('reports an image named %s as %s', async (name, reason) => {
    await cluster.api.create(`${APPS}/deployments`, buildWorkload(name, `example/${name}:1`));
    await expect.poll(() => getWaitingReason(name)).toBe(reason);
  });

  it('leaves a pod unscheduled, with an event', async () => {
    await cluster.api.create(`${APPS}/deployments`, buildWorkload('big', 'stay-pending:1'));
    await expect
      .poll(async () => (await listPods('big'))[0]?.status.conditions?.[0].reason)
      .toBe('Unschedulable');
    expect(await cluster.kubectl(['get', 'events'])).toContain('Insufficient cpu');
  });

  it('fails and recovers a running pod by rule, and serves its log', async () => {
    const getReadyReplicas = async () => (await getStatus(`${APPS}/deployments/ruled`)).readyReplicas;
    await cluster.api.create(`${APPS}/deployments`, buildWorkload('ruled', 'ruled:1'));
    await waitFor('a ready pod', getReadyReplicas);
    cluster.kubelet.setRule((image) => (image === 'ruled:1' ? 'crash-loop' : undefined));
    await expect.poll(getReadyReplicas).toBeUndefined();
    expect(await cluster.kubectl(['logs', 'deployment/ruled', '--previous', '--tail=1'])).toMatch(
      /^panic: .*\n$/,
    );
    cluster.kubelet.setRule();
    await expect.poll(getReadyReplicas).toBe(1);
  });
});

describe('the control plane', () => {
  it("lists fleetstep's writes, without dry runs, failures, reviews or the test's own", async () => {
    const kubectl = (line: string) =>
      cluster.kubectl([`--kubeconfig=${cluster.kubeconfigPath()}`, ...line.split(' ')]);
    await kubectl('create configmap earlier');
    await cluster.clearAudit();
    await cluster.kubectl(['create', 'configmap', 'own']);
    await kubectl('create configmap dry --dry-run=server');
    await kubectl('auth can-i get pods');
    await expect(kubectl('create configmap own')).rejects.toThrow('already exists');
    await kubectl('create configmap real');
    await kubectl('delete configmap earlier --dry-run=server');
    await kubectl('delete configmap own');
    expect((await cluster.writes()).map(({ verb, name }) => `${verb} ${name}`)).toEqual([
      'create real',
      'delete own',
    ]);
  });

  it('reaches a webhook by its Service name, and no Service without a route', async () => {
    const { caBundle } = await cluster.serveWebhook('guard.default.svc', { deny: () => 'not today' });
    await cluster.api.create('/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations', {
      metadata: { name: 'guard' },
      webhooks: ['guard', 'unrouted'].map((name) => ({
        name: `${name}.example.com`,
        clientConfig: { caBundle, service: { name, namespace: 'default' } },
        objectSelector: { matchLabels: { hook: name } },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['CREATE'] }],
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
      })),
    });
    const createProbe = (hook: string) => () =>
      cluster.api
        .create(`${CORE}/secrets?dryRun=All`, { metadata: { name: 's', labels: { hook } } })
        .catch(String);
    await expect.poll(createProbe('guard')).toMatch('not today');
    await expect.poll(createProbe('unrouted')).toMatch('No such service in the sandbox');
  });

  it('keeps its data, and runs pods again, after a restart', async () => {
    await cluster.api.create(`${CORE}/configmaps`, { metadata: { name: 'kept' } });
    await cluster.stopApiServer();
    await expect(cluster.api.get('/version')).rejects.toThrow();
    await cluster.startApiServer();
    expect(await cluster.api.find(`${CORE}/configmaps/kept`)).toBeDefined();
    await cluster.api.create(`${APPS}/deployments`, buildWorkload('later', 'later:1'));
    await expect.poll(() => getStatus(`${APPS}/deployments/later`)).toMatchObject({ readyReplicas: 1 });
  });
});
