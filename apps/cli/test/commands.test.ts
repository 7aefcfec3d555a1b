import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { installSample, listen, startCluster, writeSampleProduct, type SandboxCluster } from '#sandbox';
import { runCli, startCli, startHub, type TestHub } from '#test';

let hub: TestHub;
let cluster: SandboxCluster;
let productFile: string;

beforeAll(async () => {
  [hub, cluster] = await Promise.all([startHub(), startCluster({ name: 'eu-1' })]);
  productFile = await writeSampleProduct(hub.directory, ['v1.1.3', 'v1.2.2', 'v1.3.4']);
  await Promise.all([
    installSample(cluster, 'v1.1.3'),
    hub.addCluster(cluster, '--label', 'env=prod', '--label', 'gpu=no'),
    hub.ok(['apply', '-f', productFile]),
  ]);
});
afterAll(() => Promise.all([hub?.stop(), cluster?.stop()]));

const listNames = async (kind: string) =>
  (await hub.json(`get ${kind}`)).items.map((item: any) => item.metadata.name);

describe('hub discovery', () => {
  it('finds the local hub in its data directory, and sends its token to no other URL', async () => {
    const env = { FLEETSTEP_DATA: hub.data };
    expect((await runCli(['get', 'clusters'], { env })).stdout).toMatch(/eu-1 .* env=prod,gpu=no/);
    const other = await runCli(['get', 'clusters'], { env: { ...env, FLEETSTEP_URL: 'http://127.0.0.1:1' } });
    expect(other).toMatchObject({ code: 1, stderr: expect.stringContaining('FLEETSTEP_TOKEN is not') });
  });

  it('exits 1 on a wrong token', async () => {
    expect((await hub.run('get clusters', { env: { FLEETSTEP_TOKEN: 'wrong' } })).code).toBe(1);
  });

  it('loads no schemas and no parser to plan and upgrade', async () => {
    const hooks = join(hub.directory, 'hooks.mjs');
    await writeFile(
      hooks,
      `import { register } from 'node:module';
       import { isMainThread } from 'node:worker_threads';
       if (isMainThread) register(import.meta.url);
       export function resolve(name, context, next) {
         if (['zod', 'yaml'].includes(name)) throw new Error('loaded ' + name);
         return next(name, context);
       }`,
    );
    const env = { NODE_OPTIONS: `--import ${hooks}` };
    expect((await hub.run('get clusters -o yaml', { env })).stderr).toContain('loaded yaml');
    await hub.ok('get clusters', { env });
    await hub.ok('upgrade beacon --to 1.1 --name no-op', { env });
    await hub.ok('delete rollout/no-op');
  });
});

describe('usage', () => {
  it.each([
    ['upgrde', 'Did you mean upgrade?'],
    ['get things', 'The kinds are'],
    ['get cluster nowhere', 'nowhere'],
    ['plan beacon', '--to'],
    ['plan beacon --to 1.3 -l ', '-l is empty'],
    ['plan beacon --to 1.3 --hop-timeout 5', '--hop-timeout: must be a duration'],
    ['upgrade beacon --to 1.3 --yes --name Bad', '--name: must be lower-case'],
    ['upgrade beacon --to 1.3', 'Add --yes'],
  ])('exits 2 on "%s"', async (commandLine, message) => {
    expect(await hub.run(commandLine)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});

describe('resources', () => {
  it('stores nothing if one resource fails validation on the hub', async () => {
    const text = `apiVersion: fleetstep/v1\nkind: Window\nmetadata: {name: w}\nspec: {freeze: true}\n---\n${await readFile(productFile, 'utf8')}  preset: argocd\n`;
    const { code, stderr } = await hub.run('apply -f -', { input: text, cwd: hub.directory });
    expect(stderr).toContain(`standard input:${text.trimEnd().split('\n').length}: spec.preset`);
    expect([code, await listNames('windows')]).toEqual([2, []]);
  });

  it('accepts the output of get, which quotes ambiguous YAML strings', async () => {
    const input = await hub.ok('get products -o yaml');
    expect(await hub.ok('apply -f -', { input, cwd: hub.directory })).toBe('product/beacon unchanged\n');
    const printed = parse(await hub.ok('get cluster eu-1 -o yaml'), { version: '1.1' });
    expect(printed.metadata.labels.gpu).toBe('no');
  });

  it('uploads only the releases that are missing on the hub', async () => {
    const uploads: string[] = [];
    const proxy = createServer((incoming, outgoing) => {
      const { method, url, headers } = incoming;
      if (method === 'PUT' && url!.includes('/releases/')) uploads.push(url!);
      incoming.pipe(
        request(hub.url + url, { method, headers }, (response) =>
          response.pipe(outgoing.writeHead(response.statusCode!, response.headers)),
        ),
      );
    });
    const env = { FLEETSTEP_URL: `http://127.0.0.1:${await listen(proxy)}` };
    await writeSampleProduct(hub.directory, ['v1.3.5']);
    await hub.ok(['apply', '-f', productFile], { env }).finally(() => proxy.close());
    const { releases } = (await hub.json('get product beacon')).spec.source;
    expect(Object.keys(releases)).toHaveLength(4);
    expect(uploads).toEqual([`/api/v1/releases/${releases['v1.3.5']}`]);
  });

  it('keeps the other fields of a cluster when its credential is renewed', async () => {
    const kubeconfig = join(hub.directory, 'pki/config');
    await mkdir(join(hub.directory, 'pki'));
    await writeFile(kubeconfig, cluster.kubeconfig());
    const spec = { kubeconfig, managementState: 'Unmanaged', roles: ['host'], variables: { region: 'eu' } };
    await hub.apply({ kind: 'Cluster', metadata: { name: 'old', labels: { a: 'b' } }, spec });
    const add = ['cluster', 'add', 'old', '--kubeconfig', '-', '--label', 'c=d'];
    const input = cluster.kubeconfig('restricted');
    await hub.ok(add, { input });
    expect(await hub.ok([...add, '--var', 'region=eu'], { input })).toBe('cluster/old unchanged\n');
    expect(await hub.json('get cluster/old')).toMatchObject({
      metadata: { labels: { a: 'b', c: 'd' } },
      spec: { managementState: 'Unmanaged', roles: ['host'] },
    });
    await hub.ok('delete cluster old');
  });

  it('lets neither freeze nor unfreeze remove a maintenance window', async () => {
    await hub.apply({ kind: 'Window', metadata: { name: 'nights' }, spec: { days: ['sat'] } });
    expect([(await hub.run('freeze nights')).code, (await hub.run('unfreeze nights')).code]).toEqual([2, 2]);
    expect((await hub.json('get window nights')).spec).toEqual({ days: ['sat'] });
    await hub.ok('delete window nights');
  });
});

describe('a rollout', () => {
  it('prints a refused plan as the only document, and exits 3', async () => {
    const { code, stdout } = await hub.run('upgrade beacon --to 1.9 --yes -o json');
    expect([code, JSON.parse(stdout).blocked[0].code]).toEqual([3, 'unknown-version']);
  });

  it('lists a product that is not installed only by name or with -o wide', async () => {
    const spec = { preset: 'k3s', versions: ['v1.31.2+k3s1'] };
    await hub.apply({ kind: 'Product', metadata: { name: 'k3s' }, spec });
    const [all, wide, named] = await Promise.all(
      ['versions', 'versions -o wide', 'versions k3s'].map((commandLine) => hub.ok(commandLine)),
    );
    expect(all).toMatch(/^CLUSTER.*\neu-1 +beacon +v1\.1\.3 +Available.*\n$/);
    for (const output of [wide, named]) expect(output).toMatch(/eu-1 +k3s +- +Not installed/);
    await hub.ok('delete product k3s');
  });

  it('plans from a file, with flags overriding its fields', async () => {
    const input = `{apiVersion: fleetstep/v1, kind: Rollout, metadata: {name: f},
      spec: {product: beacon, to: 1.3, stages: [{name: prod, clusterSelector: env=prod, approval: yes}]}}`;
    const output = await hub.ok('plan -f - --to 1.2 --diff', { input });
    expect(output).toContain('Stage prod: 1 cluster, needs approval\n  v1.1.3 → v1.2.2   eu-1\n');
    expect(output).toContain('- ConfigMap/beacon/beacon-polling');
  });

  it('continues after --timeout, Ctrl-C and a restart of the hub', async () => {
    await hub.ok('freeze incident --reason failover');
    const upgrade = 'upgrade beacon --to 1.2 --name r --yes';
    const timedOut = await hub.run(`${upgrade} --timeout 1s -o json`);
    expect([timedOut.code, JSON.parse(timedOut.stdout).status.clusters]).toMatchObject([
      4,
      [{ name: 'eu-1', phase: 'Pending' }],
    ]);

    expect(timedOut.stderr).toMatch(/Held back:\s+eu-1:\s+Frozen by incident \(failover\)/);

    const [interrupted, waiting] = [upgrade, 'rollout wait r --timeout 30d'].map((commandLine) =>
      startCli(commandLine.split(' '), hub.login),
    );
    for (const child of [interrupted!, waiting!])
      await expect.poll(child.output).toContain('Rollout r: Waiting');
    interrupted!.signal('SIGINT');
    expect(await interrupted!.exited).toBe(130);

    await hub.process().stop('SIGTERM');
    await expect.poll(waiting!.output).toContain('Trying again');
    await hub.start();
    await hub.ok('unfreeze incident');
    expect(await waiting!.exited).toBe(0);
    expect(waiting!.output().match(/eu-1: v1\.1\.3 → v1\.2\.2 Succeeded/g)).toHaveLength(1);
    expect(waiting!.output()).not.toContain('\u001b');
  });

  it('reports its hops, and is rolled back', async () => {
    expect(await hub.ok('rollout report r')).toContain('| eu-1 | main | v1.1.3 | v1.2.2 | Succeeded |');
    expect((await hub.json('rollout rollback r')).status.clusters).toMatchObject([
      { phase: 'RolledBack', version: 'v1.1.3' },
    ]);
  });

  it('exits 1 when a hop fails, with the log lines', async () => {
    cluster.kubelet.setRule((image) => (image.endsWith(':v1.2.2') ? 'crash-loop' : undefined));
    const { code, stdout } = await hub.run('upgrade beacon --to 1.2 --yes');
    expect(stdout).toContain('panic: the sandbox crashed this container');
    expect(code).toBe(1);
  });
});
