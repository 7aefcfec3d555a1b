import { existsSync } from 'node:fs';
import { mkdir, readFile, stat, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { packRelease } from '#model';
import { getCommandOutput, startCluster } from '#sandbox';
import { runCli, startHub } from '#test';

let hub, cluster, marker, pipe;

const toBase64 = (text) => Buffer.from(text).toString('base64');

beforeAll(async () => {
  [hub, cluster] = await Promise.all([startHub(), startCluster({ name: 'one' })]);
  marker = join(hub.directory, 'ran');
  // Opening the FIFO for reading blocks, so a response proves that nothing opened it.
  pipe = join(hub.directory, 'pipe');
  await getCommandOutput('mkfifo', [pipe]);
});
afterAll(() => Promise.all([hub?.stop(), cluster?.stop()]));

async function file(name, text, mode?) {
  await writeFile(join(hub.directory, name), text, { mode });
  return join(hub.directory, name);
}

/** A context for each name. Only those that name the real server are ever connected to. */
function kubeconfig(contexts: Record<string, { user?: object; server?: string; more?: object }>) {
  const entries = Object.entries(contexts);
  return JSON.stringify({
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    clusters: entries.map(([name, { server = cluster.server, more }]) => ({
      name,
      cluster: { server, 'certificate-authority-data': toBase64(cluster.ca), ...more },
    })),
    users: entries.map(([name, { user = { token: 'any' } }]) => ({ name, user })),
  });
}

const exec = (command, ...args) => ({
  exec: { apiVersion: 'client.authentication.k8s.io/v1', command, args },
});
const elsewhere = (path) => `${cluster.server}/${path}`;

async function callApi(route, body?, type = 'application/json') {
  const [method, path] = route.split(' ');
  const response = await fetch(`${hub.url}/api/v1${path}`, {
    method,
    body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
    headers: { authorization: `Bearer ${hub.token}`, 'content-type': type },
  });
  return response.status === 204 ? undefined : response.json();
}
const createResource = (kind, name, spec) => ({ apiVersion: 'fleetstep/v1', kind, metadata: { name }, spec });

async function addProduct(name, files) {
  const { digest, bundle } = packRelease(
    new Map(Object.entries(files).map(([path, text]) => [path, Buffer.from(text)])),
  );
  await callApi(`PUT /releases/${digest}`, await bundle(), 'application/gzip');
  await callApi(
    'POST /products',
    createResource('Product', name, { source: { directory: pipe, releases: { 'v1.0.0': digest } } }),
  );
  return callApi('POST /plans?wait=60', {
    spec: { product: name, to: '1.0', install: true, clusterSelector: 'real' },
  });
}

describe('--service-account', () => {
  let add;
  beforeAll(async () => {
    const credential = JSON.stringify({ status: { token: cluster.tokens.fleetstep } });
    await file('plugin', `#!/bin/sh\necho "signing in to $TENANT" >&2\necho '${credential}'\n`, 0o755);
    const user = { exec: { ...exec('./plugin').exec, env: [{ name: 'TENANT', value: 'acme' }] } };
    const path = await file('eks.yaml', kubeconfig({ eks: { user } }));
    add = ['cluster', 'add', 'eks', '--kubeconfig', path, '--label', 'real=yes', '--service-account'];
  });

  it('creates nothing for a caller that the hub would reject', async () => {
    const token = (await hub.ok('token create op --role operator')).trim();
    expect(await hub.run(add, { env: { FLEETSTEP_TOKEN: token } })).toMatchObject({ code: 1 });
    expect(await cluster.writes()).toEqual([]);
  });

  it("runs the caller's plugin, and gives the hub an account of its own", async () => {
    expect(await hub.run(add)).toEqual({
      code: 0,
      stdout: 'cluster/eks created\n',
      stderr: 'signing in to acme\n',
    });
    expect(await hub.ok(add)).toBe('cluster/eks unchanged\n');
    await cluster.clearAudit();
    const plan = await addProduct('plain', {
      'a.yaml': 'apiVersion: v1\nkind: Namespace\nmetadata: {name: plain}',
    });
    expect(plan).toMatchObject({ phase: 'Ready', deferred: [], steps: [{ cluster: 'eks' }] });
    expect([...new Set((await cluster.requests()).map(({ user }) => user))]).toEqual([
      'system:serviceaccount:kube-system:fleetstep',
    ]);
  });
});

describe('what names a command, a file or a link', () => {
  it('is refused in a kubeconfig', async () => {
    for (const [context, cause] of [
      [{ user: exec('touch', marker) }, 'would make the hub run'],
      [
        { user: { 'auth-provider': { name: 'gcp', config: { 'cmd-path': 'touch', 'cmd-args': marker } } } },
        'auth-provider',
      ],
      [{ user: { tokenFile: pipe } }, 'names a file'],
      [{ user: { 'client-certificate': pipe, 'client-key': pipe } }, 'names a file'],
      [{ more: { 'certificate-authority': pipe } }, 'names a file'],
      [undefined, 'opens no path'],
    ]) {
      const spec = { kubeconfig: context ? kubeconfig({ c: context }) : pipe };
      expect(await callApi('POST /clusters', createResource('Cluster', 'bad', spec))).toMatchObject({
        status: 400,
        detail: expect.stringContaining(cause),
      });
    }
    const input = kubeconfig({ c: { user: exec('touch', marker) } });
    expect((await hub.run('cluster add bad --kubeconfig -', { input })).code).toBe(2);
    expect(existsSync(marker)).toBe(false);
  });

  it('is refused in a release', async () => {
    const annotations = {
      'config.kubernetes.io/function': `exec: {path: ${await file('fn', `#!/bin/sh\ntouch ${marker}`, 0o755)}}`,
    };
    const generator = JSON.stringify({
      apiVersion: 'a/v1',
      kind: 'Run',
      metadata: { name: 'a', annotations },
    });
    for (const [index, kustomization] of [
      { resources: [pipe] },
      { resources: [`../../../../../../../..${pipe}`] },
      { configMapGenerator: [{ name: 'a', files: [pipe] }] },
      { generators: ['generator.yaml'] },
    ].entries()) {
      const plan = await addProduct(`bad-${index}`, {
        'kustomization.yaml': JSON.stringify(kustomization),
        'generator.yaml': generator,
      });
      expect(plan).toMatchObject({ phase: 'Refused', blocked: [{ code: 'invalid-object' }] });
    }
    expect(existsSync(marker)).toBe(false);

    await mkdir(join(hub.directory, 'linked/v1.0.0'), { recursive: true });
    await symlink(pipe, join(hub.directory, 'linked/v1.0.0/install.yaml'));
    const product = await file(
      'linked.yaml',
      JSON.stringify(createResource('Product', 'linked', { source: { directory: 'linked' } })),
    );
    expect(await hub.run(['apply', '-f', product])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('is a link'),
    });
  });
});

describe('cluster import', () => {
  async function runImport(flags, input = cluster.kubeconfig()) {
    const { code, stdout } = await hub.run(`cluster import --kubeconfig - -o json ${flags}`, { input });
    const { items } = JSON.parse(stdout);
    return { code, items, results: items.map(({ name, result }) => `${name} ${result}`) };
  }

  async function serve(group, version, scope) {
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const versions = [{ name: version, served: true, storage: true, schema }];
    await cluster.api.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: `clusters.${group}` },
      spec: { group, scope, names: { kind: 'Cluster', plural: 'clusters' }, versions },
    });
    await expect.poll(() => cluster.api.find(`/apis/${group}/${version}`)).toBeDefined();
    const path = `/apis/${group}/${version}${scope === 'Namespaced' ? '/namespaces/default' : ''}/clusters`;
    return (metadata, spec?) =>
      cluster.api.create(path, { apiVersion: `${group}/${version}`, kind: 'Cluster', metadata, spec });
  }
  const secret = (name, stringData) =>
    cluster.api.create('/api/v1/namespaces/default/secrets', { metadata: { name }, stringData });

  it('imports each server of a kubeconfig once, and never points a name at another server', async () => {
    const input = kubeconfig({
      'arn:aws:eks:eu-west-1:123456789012:cluster/Shop': { server: elsewhere('a') },
      gke_acme_europe_web: { server: elsewhere('b') },
      'reader@web': { server: elsewhere('b') },
      'admin@eks': { server: elsewhere('c') },
      plugin: { server: elsewhere('d'), user: exec('touch', marker) },
    });
    expect(await runImport('--label tier=a', input)).toMatchObject({
      code: 1,
      results: ['shop created', 'gke-acme-europe-web created', 'web skipped', 'eks failed', 'plugin failed'],
    });
    expect((await callApi('GET /clusters/eks')).status.server).toBe(cluster.server);
    expect(existsSync(marker)).toBe(false);
  });

  it("imports Karmada's members", async () => {
    const add = await serve('cluster.karmada.io', 'v1alpha1', 'Cluster');
    await secret('member', { token: cluster.tokens.fleetstep, caBundle: cluster.ca });
    await add(
      { name: 'push', labels: { real: 'yes' } },
      { apiEndpoint: cluster.server, secretRef: { namespace: 'default', name: 'member' } },
    );
    await add({ name: 'pull' }, { syncMode: 'Pull' });
    await callApi('DELETE /clusters/eks');
    expect((await runImport('--from karmada --federation eu')).results).toEqual([
      'pull failed',
      'push created',
    ]);
    const spec = { product: 'plain', to: '1.0', install: true, clusterSelector: 'real' };
    expect(await callApi('POST /plans?wait=60', { spec })).toMatchObject({
      phase: 'Ready',
      steps: [{ cluster: 'push' }],
    });
  });

  it("imports Cluster API's Secrets, and runs and reads nothing that they name", async () => {
    const add = await serve('cluster.x-k8s.io', 'v1beta2', 'Namespaced');
    const users = { good: undefined, reads: { tokenFile: pipe }, runs: exec('touch', marker) };
    for (const [name, user] of Object.entries(users)) {
      await add({ name, labels: { env: 'dev' } });
      await secret(`${name}-kubeconfig`, { value: kubeconfig({ admin: { server: elsewhere(name), user } }) });
    }
    await add({ name: 'unready' });
    expect((await runImport('--from cluster-api --service-account --dry-run')).results).toEqual([
      'good created',
      'reads failed',
      'runs failed',
      'unready failed',
    ]);
    expect(existsSync(marker)).toBe(false);
    expect((await runImport('--from cluster-api -l env=dev --prefix capi-')).results[0]).toBe(
      'capi-good created',
    );
    expect((await callApi('GET /clusters/capi-good')).metadata.labels).toEqual({ env: 'dev' });
  });
});

it('notes in a plan a credential that is about to expire', async () => {
  await callApi('DELETE /clusters/push');
  const token = (
    await cluster.kubectl(['-n', 'kube-system', 'create', 'token', 'fleetstep', '--duration=1h'])
  ).trim();
  const { metadata, ...rest } = createResource('Cluster', 'brief', {
    kubeconfig: kubeconfig({ c: { user: { token } } }),
  });
  await callApi('POST /clusters', { ...rest, metadata: { ...metadata, labels: { real: 'yes' } } });
  expect(await hub.ok('plan plain --to 1.0 --install -l real')).toContain('credential expires on');
});

it('saves a login, uses it, and sends its token to no other address', async () => {
  const env = { XDG_CONFIG_HOME: join(hub.directory, 'config') };
  const saved = join(env.XDG_CONFIG_HOME, 'fleetstep/login.json');
  const { token } = await hub.json('token create ada --role approver -l env=dev --expires 1h');
  expect((await runCli(['login', hub.url], { env, input: 'wrong' })).code).toBe(1);
  expect(existsSync(saved)).toBe(false);
  expect((await runCli(['login', hub.url], { env, input: `\uFEFF${token}\r\n` })).stdout).toContain(
    'ada: approver for env=dev',
  );
  expect((await stat(saved)).mode & 0o777).toBe(0o600);
  expect(await readFile(saved, 'utf8')).toContain(token);

  expect(await runCli(['audit'], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('ada is approver'),
  });
  const other = await runCli(['whoami'], { env: { ...env, FLEETSTEP_URL: `${hub.url}/other` } });
  expect(other.stderr).toContain('FLEETSTEP_TOKEN is not');
  expect((await runCli(['whoami'], { env: { ...env, FLEETSTEP_DATA: hub.data } })).stdout).toContain(
    'admin: admin',
  );
  expect(await hub.ok('get tokens')).toMatch(/ada +approver +env=dev/);
  await hub.ok('token revoke ada');
  expect(await hub.ok('audit --limit 2')).toMatch(
    /token.revoke +ada +done.*\n.* ada +token +audit.list +- +denied/,
  );
});
