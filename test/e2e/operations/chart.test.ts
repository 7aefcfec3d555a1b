import { randomBytes } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import {
  findFreePort,
  getCommandOutput,
  startCluster,
  startProcess,
  createTemporaryDirectory,
} from '#sandbox';
import { createOpenCrd, ROOT, runCli, startCli } from '#test';

const CHART = join(ROOT, 'deploy/helm/fleetstep');
const SECRET = {
  key: randomBytes(32).toString('base64'),
  'admin-token': randomBytes(16).toString('hex'),
  'valkey-password': randomBytes(16).toString('hex'),
};
const home = createTemporaryDirectory('helm').path;

let cluster;
const helm = (...args) =>
  getCommandOutput('helm', args, {
    env: { PATH: process.env.PATH, HOME: home, KUBECONFIG: cluster.kubeconfigPath() },
  });
const live = async (namespace, what) =>
  JSON.parse(await cluster.kubectl(['get', '--namespace', namespace, what, '-o', 'json']));

/** Where the API server refuses any pod that breaks the strictest Pod Security Standard. */
async function install(namespace, ...flags) {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } }]);
  await helm('upgrade', '--install', '--wait', '--namespace', namespace, 'fleetstep', CHART, ...flags);
}

beforeAll(async () => {
  cluster = await startCluster();
  await install('plain');
});
afterAll(() => cluster?.stop());

it('is linted, and names the versions that the package and the tests have', async () => {
  expect(await helm('lint', '--strict', '--kube-version', '1.34.0', CHART)).toContain('0 chart(s) failed');
  const read = (path) => readFile(join(ROOT, path), 'utf8');
  expect(await helm('show', 'chart', CHART)).toContain(
    `appVersion: ${JSON.parse(await read('package.json')).version}`,
  );
  const pins = (await read('deploy/Dockerfile')).match(/[\w-]+=\d+\.\d+\.\d+/g);
  expect(pins).toHaveLength(2);
  for (const pin of pins) expect(await read('environment.yml')).toContain(pin);
});

it('renders read-only pods that are not root, and keeps its certificate through an upgrade', async () => {
  const { items } = await live('plain', 'pods');
  expect(items.map(({ spec }) => spec.containers[0].name).sort()).toEqual([
    'hub',
    'hub',
    'valkey',
    'worker',
    'worker',
  ]);
  for (const { spec } of items) expect(spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(true);
  await expect
    .poll(async () =>
      (await live('plain', 'poddisruptionbudgets')).items.map(({ status }) => status.expectedPods),
    )
    .toEqual([2, 2]);

  const { data } = await live('plain', 'secret/fleetstep-tls');
  await install('plain', '--set', 'worker.replicas=3');
  expect((await live('plain', 'secret/fleetstep-tls')).data).toEqual(data);
  expect((await live('plain', 'deployments')).items.map(({ spec }) => spec.replicas)).toEqual([2, 3]);
});

it('leaves the user and group ids to OpenShift', async () => {
  const countIds = async (...flags) =>
    (await helm('template', '--kube-version', '1.34.0', CHART, ...flags)).match(
      /runAsUser|runAsGroup|fsGroup/g,
    )?.length ?? 0;
  const openShift = ['--api-versions', 'security.openshift.io/v1'];
  expect(await countIds()).toBe(9);
  expect(await countIds(...openShift)).toBe(0);
  expect(await countIds('--set', 'fixedUserIds=false')).toBe(0);
  expect(await countIds(...openShift, '--set', 'fixedUserIds=true')).toBe(9);
});

it('accepts an external Redis, and has Prometheus scrape the hubs', async () => {
  await cluster.apply([createOpenCrd('monitoring.coreos.com', 'ServiceMonitor', 'v1')]);
  const values =
    'valkey.enabled=false,serviceMonitor.enabled=true,env[0].name=FLEETSTEP_LOG_LEVEL,env[0].value=warn';
  await install('external', '--set', values);

  expect((await live('external', 'statefulsets')).items).toEqual([]);
  const { env } = (await live('external', 'deployment/fleetstep-worker')).spec.template.spec.containers[0];
  expect(env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom.secretKeyRef.key])).toEqual([
    ['FLEETSTEP_KEY', 'key'],
    ['FLEETSTEP_REDIS', 'redis-url'],
    ['FLEETSTEP_LOG_LEVEL', 'warn'],
  ]);
  const { spec } = await live('external', 'servicemonitor/fleetstep');
  const service = await live('external', 'service/fleetstep');
  expect(service.metadata.labels).toMatchObject(spec.selector.matchLabels);
  expect(spec.endpoints).toMatchObject([{ port: service.spec.ports[0].name, scheme: 'https' }]);
});

it("its containers' arguments and variables, run as processes on loopback, make a working hub", async () => {
  const { path } = createTemporaryDirectory('pods');
  const [store, api, probes] = await Promise.all([findFreePort(), findFreePort(), findFreePort()]);
  await mkdir(join(path, 'data'));
  for (const [file, text] of Object.entries((await live('plain', 'secret/fleetstep-tls')).data))
    await writeFile(join(path, file), Buffer.from(text, 'base64'));

  async function container(workload, port) {
    const [{ args, env: written }] = (await live('plain', workload)).spec.template.spec.containers;
    const env = { PATH: process.env.PATH };
    const local = (text) =>
      text
        .replace(/\$\((\w+)\)/, (_, name) => env[name])
        .replace(/0\.0\.0\.0|fleetstep-valkey/, '127.0.0.1')
        .replace(/(?<=^|:)6379$/, store)
        .replace(/=7440$/, `=${port}`)
        .replace(/^\/data|\/tmp\/fleetstep$|\/etc\/fleetstep\/tls/, (directory) =>
          directory === '/data' ? path + directory : path,
        );
    for (const { name, value, valueFrom } of written)
      env[name] = value ? local(value) : SECRET[valueFrom.secretKeyRef.key];
    return { args: args.map(local), env };
  }
  const server = await container('statefulset/fleetstep-valkey');
  const valkey = startProcess('valkey-server', [...server.args, '--bind', '127.0.0.1'], { env: server.env });
  onTestFinished(() => valkey.stop());
  await valkey.waitFor('Valkey', () => valkey.output().includes('Ready to accept'));
  for (const [workload, port] of [
    ['hub', api],
    ['worker', probes],
  ]) {
    const { args, env } = await container(`deployment/fleetstep-${workload}`, port);
    const started = startCli(args, env);
    onTestFinished(() => started.stop());
    await started.waitFor(workload, () => /is listening|is ready/.test(started.output()));
  }

  const env = { XDG_CONFIG_HOME: path };
  const login = ['login', `https://127.0.0.1:${api}`, '--ca', join(path, 'tls.crt')];
  expect(await runCli(login, { env, input: SECRET['admin-token'] })).toMatchObject({ code: 0 });
  expect(await runCli(['doctor'], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('of 1024 MiB'),
  });
  const probe = async (route) => (await fetch(`http://127.0.0.1:${probes}${route}`)).status;
  expect([await probe('/healthz'), await probe('/readyz')]).toEqual([200, 200]);
  await valkey.stop();
  await expect.poll(async () => [await probe('/healthz'), await probe('/readyz')]).toEqual([200, 503]);
});
