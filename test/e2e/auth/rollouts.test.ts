import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { installSample, runCommand, startCluster, writeSampleProduct } from '#sandbox';
import { ROOT, runCli, startHub } from '#test';

const SECRETS = {
  live: 'live-secret-value',
  shipped: 'shipped-secret-value',
  variable: 'variable-secret-value',
};
const toBase64 = (text) => Buffer.from(text).toString('base64');

let hub, staging, prod;
const tokens: Record<string, string> = {};
/** All output of the hub and the CLI, except the responses that issue a token. */
let said = '';

/** The tests run in order: each upgrades the clusters by one minor. */
beforeAll(async () => {
  const secret = (name, password) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace: 'beacon' },
    stringData: { password },
  });
  const edit = (objects, version) => {
    objects.push(secret('login', `${SECRETS.shipped}-${version}`));
    if (version !== 'v1.1.0') objects.push(secret('added', '{{password}}'));
  };
  [hub, staging, prod] = await Promise.all([
    startHub({ env: { FLEETSTEP_LOG_LEVEL: 'debug' } }),
    startCluster({ name: 'staging' }),
    startCluster({ name: 'prod' }),
  ]);
  const versions = [1, 2, 3, 4, 5].map((minor) => `v1.${minor}.0`);
  const product = await writeSampleProduct(hub.directory, versions, { edit });
  await Promise.all([
    hub.ok(['apply', '-f', product]),
    ...[staging, prod].map(async (cluster) => {
      await installSample(cluster, 'v1.1.0', (objects) => objects.push(secret('login', SECRETS.live)));
      await register(cluster, cluster.name);
    }),
  ]);
  tokens.admin = hub.token;
  for (const [name, more] of Object.entries({
    ci: { role: 'operator', selector: 'env=staging', user: 'ada' },
    ada: { role: 'approver' },
    bob: { role: 'approver', selector: 'env=staging' },
    viewer: { role: 'viewer' },
  })) {
    const response = await open('admin', 'POST /tokens', { name, ...more });
    tokens[name] = (await response.json()).token;
  }
});
afterAll(() => Promise.all([hub, staging, prod].map((each) => each?.stop())));

function open(who, route, body?, headers = {}) {
  const [method, path] = route.split(' ');
  return fetch(`${hub.url}/api/v1${path}`, {
    method,
    body: JSON.stringify(body),
    headers: {
      authorization: `Bearer ${tokens[who] ?? hub.token}`,
      'content-type': 'application/json',
      ...headers,
    },
  });
}

async function callApi(who, route, body?) {
  const text = await (await open(who, route, body)).text();
  said += text;
  return text && JSON.parse(text);
}

const createResource = (kind, name, spec, labels?) => ({
  apiVersion: 'fleetstep/v1',
  kind,
  metadata: { name, labels },
  spec,
});

function register(cluster, env, kubeconfig = cluster.kubeconfig()) {
  const spec = { kubeconfig, variables: { password: SECRETS.variable } };
  return callApi(
    'admin',
    `PUT /clusters/${cluster.name}`,
    createResource('Cluster', cluster.name, spec, { env }),
  );
}

const start = (who, name, spec) =>
  callApi(who, 'POST /rollouts', createResource('Rollout', name, { product: 'beacon', ...spec }));
const getStatus = async (name, who = 'admin') => (await callApi(who, `GET /rollouts/${name}`)).status;
const waitForStatus = (name, status) => expect.poll(() => getStatus(name)).toMatchObject(status);
const listClusters = async (name, who = 'admin') =>
  (await callApi(who, `GET /rollouts/${name}/clusters`)).items;

async function readEvents(name, who, headers = {}) {
  const text = await (await open(who, `GET /rollouts/${name}/events`, undefined, headers)).text();
  said += text;
  return [...text.matchAll(/^id: (.*)\ndata: (.*)$/gm)].map(([, id, data]) => ({ id, ...JSON.parse(data) }));
}

it('follows the walk-through of the docs with curl alone', async () => {
  const [, script] = /```sh\n(.*?)```/s.exec(await readFile(join(ROOT, 'docs/api.md'), 'utf8'));
  const env = { PATH: process.env.PATH, FLEETSTEP_URL: hub.url, FLEETSTEP_TOKEN: tokens.ci };
  const result = await runCommand('sh', ['-ec', script], { env });
  said += result.stdout;
  expect(result).toMatchObject({ code: 0 });
  expect(await listClusters('beacon-1-2')).toMatchObject([{ name: 'staging', version: 'v1.2.0' }]);
});

it('resumes an event stream after the last event that was seen', async () => {
  const [{ id, clusters }] = await readEvents('beacon-1-2', 'viewer');
  expect(clusters).toHaveLength(1);
  const after = (last) => readEvents('beacon-1-2', 'viewer', { 'last-event-id': last });
  expect(await after(id)).toMatchObject([{ status: { phase: 'Succeeded' }, clusters: [] }]);
  expect(await after(id.replace(/\d+$/, '1'))).toMatchObject([{ clusters }]);
  expect(await after(`1${id}`)).toMatchObject([{ clusters }]);
});

it("plans within the token's selector, and shows diffs only to operators", async () => {
  const request = { spec: { product: 'beacon', to: '1.3' }, diff: true };
  const clusters = ({ steps }) => [...new Set(steps.map(({ cluster }) => cluster))].sort();
  expect(clusters(await callApi('ci', 'POST /plans?wait=60', request))).toEqual(['staging']);
  const whole = await callApi('admin', 'POST /plans?wait=60', request);
  expect(JSON.stringify(whole.diffs)).toContain('Secret/beacon/added');
  const seen = await callApi('ci', `GET /plans/${whole.id}`);
  expect(Object.keys(seen.diffs)).toEqual([seen.steps[0].diff]);
  expect(JSON.stringify(seen)).not.toContain('"prod"');
  const viewed = await callApi('ada', `GET /plans/${whole.id}`);
  expect([clusters(viewed), viewed.diffs]).toEqual([['prod', 'staging'], undefined]);
  expect((await callApi('ci', 'GET /versions')).items).toMatchObject([{ cluster: 'staging' }]);
});

it('lets nobody below admin approve their own rollout, and writes no cluster that has left the selector', async () => {
  await register(prod, 'staging');
  await start('ci', 'own', { to: '1.3', stages: [{ name: 'gated', approval: true }] });
  await waitForStatus('own', { awaitingApproval: 'gated', counts: { Pending: 2 }, within: 'env=staging' });
  for (const who of ['ci', 'ada'])
    expect((await callApi(who, 'POST /rollouts/own/approve')).detail).toContain('someone else');

  await register(prod, 'prod');
  await callApi('bob', 'POST /rollouts/own/approve');
  await waitForStatus('own', { phase: 'Succeeded', approvals: [{ by: 'bob' }] });
  expect(await listClusters('own')).toMatchObject([
    { name: 'prod', phase: 'Skipped', reason: expect.stringContaining('env=staging') },
    { name: 'staging', version: 'v1.3.0' },
  ]);
  expect(await prod.writes()).toEqual([]);
});

it("restricts an approver to their stages, and a failure's log to operators", async () => {
  staging.kubelet.setRule((image) => (image.endsWith('v1.4.0') ? 'crash-loop' : undefined));
  const stages = ['staging', 'prod'].map((name) => ({
    name,
    clusterSelector: `env=${name}`,
    approval: true,
  }));
  await start('admin', 'wide', { to: '1.4', stages });
  await waitForStatus('wide', { awaitingApproval: 'staging' });
  expect((await callApi('bob', 'POST /rollouts/wide/approve', { stage: 'prod' })).status).toBe(403);
  await callApi('bob', 'POST /rollouts/wide/approve');

  const streams = await Promise.all(['ci', 'bob', 'viewer'].map((who) => readEvents('wide', who)));
  staging.kubelet.setRule();
  const texts = streams.map((events) => JSON.stringify(events));
  expect(texts.map((text) => text.includes('panic:'))).toEqual([true, false, false]);
  expect(texts.map((text) => text.includes('"name":"prod"'))).toEqual([false, false, true]);
  expect(JSON.stringify(await listClusters('wide', 'viewer'))).not.toContain('panic:');
  expect((await getStatus('wide', 'bob')).counts).toMatchObject({ RolledBack: 1, Pending: 0 });
  expect((await callApi('ci', 'POST /rollouts/wide/retry')).status).toBe(403);
});

it('continues after a credential was replaced, and after the key was rotated', async () => {
  await start('ci', 'renewed', { to: '1.4', stages: [{ name: 'gated', approval: true }] });
  await waitForStatus('renewed', { awaitingApproval: 'gated' });
  await register(staging, 'staging', staging.kubeconfig().replace(staging.tokens.fleetstep, 'outdated'));
  await callApi('bob', 'POST /rollouts/renewed/approve');
  await waitForStatus('renewed', { counts: { Deferred: 1 } });

  const rotate = () => runCli(['key', 'rotate', '--data', hub.data]);
  const key = () => readFile(join(hub.data, 'key'), 'utf8');
  const before = await key();
  expect(await rotate()).toMatchObject({ code: 1, stderr: expect.stringContaining('already running') });
  await hub.process().stop('SIGTERM');
  said += hub.process().output();
  expect(await rotate()).toMatchObject({ code: 0 });
  expect(await key()).not.toBe(before);
  await hub.start();

  await hub.addCluster(staging);
  await waitForStatus('renewed', { phase: 'Succeeded' });
  expect((await callApi('admin', 'GET /plans/' + (await getStatus('own')).plan)).phase).toBe('Ready');
});

it("runs an AutoUpgrade with its author's current permissions", async () => {
  const follower = createResource('AutoUpgrade', 'auto', {
    follow: 'minor',
    minAge: '1d',
    rollout: { product: 'beacon' },
  });
  const status = async () => (await callApi('admin', 'GET /auto-upgrades/auto')).status;
  await callApi('ci', 'POST /auto-upgrades', follower);
  await callApi('admin', 'DELETE /tokens/ci');
  await expect.poll(status).toMatchObject({ author: 'ci', reason: expect.stringContaining('may no longer') });

  const renewed = await open('admin', 'POST /tokens', {
    name: 'ci',
    role: 'operator',
    selector: 'env=staging,!gone',
  });
  tokens.revoked = tokens.ci;
  tokens.ci = (await renewed.json()).token;
  await callApi('ci', 'PUT /auto-upgrades/auto', {
    ...follower,
    spec: { ...follower.spec, minAge: undefined },
  });
  await waitForStatus('auto-v1.5.0', { phase: 'Succeeded', createdBy: 'ci', within: 'env=staging,!gone' });
  expect(await prod.writes()).toEqual([]);
  const { items } = await callApi('admin', 'GET /audit?target=auto-v1.5.0');
  expect(items).toMatchObject([{ who: 'ci', via: 'auto-upgrade', action: 'rollout.start' }]);
});

it('has shown no credential and no value of a Secret, and left none on disk', async () => {
  expect((await staging.api.get('/api/v1/namespaces/beacon/secrets/added')).data.password).toBe(
    toBase64(SECRETS.variable),
  );
  const { paths } = await (await fetch(`${hub.url}/openapi.json`)).json();
  for (const [path, { get }] of Object.entries(paths)) {
    const name = { clusters: 'staging', products: 'beacon', rollouts: 'wide' }[path.split('/')[3]] ?? 'auto';
    if (!get) continue;
    const headers = { authorization: `Bearer ${hub.token}` };
    said += await (await fetch(hub.url + path.replace(/\{\w+\}/g, name), { headers })).text();
  }
  const texts = new Map([['what was said', said + hub.process().output()]]);
  for (const entry of await readdir(hub.data, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile() && entry.name !== 'admin.token') texts.set(path, await readFile(path, 'latin1'));
  }
  expect([...texts.keys()].join()).toContain('appendonly');
  const secrets = [
    ...Object.values(SECRETS),
    ...Object.values(tokens),
    staging.tokens.fleetstep,
    prod.tokens.fleetstep,
  ];
  const forms = secrets.flatMap((secret) => [secret, toBase64(secret).slice(0, 20)]);
  const leaks = [...texts].flatMap(([where, text]) =>
    forms.filter((form) => text.includes(form)).map((form) => [where, form]),
  );
  expect(leaks).toEqual([]);
});
