import { readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { installSample, startCluster, waitFor, writeSampleProduct } from '#sandbox';
import { startHub } from '#test';
import { startFaultProxy } from '../crash-recovery/fault-injection-proxy.js';
import { getImageTags } from '../scheduling/fleet.js';

const env = { FLEETSTEP_KEY: Buffer.alloc(32, 7).toString('base64') };
const VERSIONS = ['v1.1.3', 'v1.2.2', 'v1.3.4', 'v1.4.0'];

let cluster, tripwire, old, file, whole;

/** The backup is made in the middle of an approved hop to 1.2. The old hub then goes on to 1.3. */
beforeAll(async () => {
  [cluster, old] = await Promise.all([startCluster({ name: 'solo' }), startHub({ env })]);
  await installSample(cluster, VERSIONS[0]);
  tripwire = await startFaultProxy(cluster, old.directory);
  file = join(old.directory, 'hub.backup');
  await old.ok(['cluster', 'add', 'solo', '--kubeconfig', tripwire.kubeconfig, '--var', 'password=hunter2']);
  await old.ok(['apply', '-f', await writeSampleProduct(old.directory, VERSIONS)]);
  await old.ok('token create leaver --role admin');
  const spec = { product: 'beacon', to: '1.4', stages: [{ name: 'all', approval: true }] };
  await old.apply({ kind: 'Rollout', metadata: { name: 'r' }, spec });
  await waitFor('the plan', async () => (await old.json('get rollout r')).status.awaitingApproval);

  let writes = 0;
  tripwire.onWrite = async (write) => {
    if (!write.endsWith('/deployments/beacon-api')) return;
    await old.ok(++writes === 1 ? ['backup', file] : 'rollout abort r');
  };
  await old.ok('rollout approve r');
  await old.run('rollout wait r');
  tripwire.onWrite = async () => {};
  whole = await readFile(file, 'utf8');
});
afterAll(async () => {
  tripwire?.stop();
  await Promise.all([old?.stop(), cluster?.stop()]);
});

async function newHub(options = { env }) {
  const hub = await startHub(options);
  onTestFinished(hub.stop);
  return hub;
}

it('is private, shows nothing, and replaces no file but a backup', async () => {
  expect((await stat(file)).mode & 0o777).toBe(0o600);
  const decoded = whole
    .split('\n')
    .slice(1)
    .map((line) => Buffer.from(line, 'base64'));
  expect(Buffer.concat(decoded).toString('latin1')).not.toMatch(/hunter2|beacon|solo/);

  const token = join(old.data, 'admin.token');
  expect(await old.run(['backup', token])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not a backup'),
  });
  expect((await readFile(token, 'utf8')).trim()).toBe(old.token);
});

describe('an incomplete file changes nothing:', () => {
  const lines = () => whole.trimEnd().split('\n');
  it.each([
    ['cut at a line', () => lines().slice(0, -1).join('\n'), 'truncated'],
    ['cut in a line', () => whole.slice(0, -9), 'truncated'],
    ['with a line twice', () => lines().toSpliced(1, 0, lines()[1]).join('\n'), 'damaged'],
    ['of a newer format', () => whole.replace('backup 1', 'backup 2'), 'newer fleetstep'],
    ['something else, and large', () => 'x'.repeat(20_000_000), 'not a backup'],
  ])('%s', async (_, text, cause) => {
    expect(await old.run('restore -', { input: text() })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(cause),
    });
    expect((await old.json('get windows')).items).toEqual([]);
  });

  it('under another key', async () => {
    const { code, stderr } = await (await newHub({})).run(['restore', file]);
    expect([code, stderr]).toEqual([2, expect.stringContaining('another key')]);
  });
});

it("a new hub is frozen, writes nothing until resumed and approved again, and continues from the cluster's current version", async () => {
  const hub = await newHub();
  const { token } = await hub.json('token create rescuer --role admin');
  const asRescuer = { env: { FLEETSTEP_TOKEN: token } };
  expect(await getImageTags(cluster)).toBe('v1.3.4');
  await cluster.clearAudit();
  const mailed = join(hub.directory, 'mailed');
  await writeFile(mailed, `\ufeff${whole.replaceAll('\n', '\r\n')}`);

  const restored = JSON.parse(await hub.ok(['restore', mailed, '-o', 'json'], asRescuer));
  expect(restored).toMatchObject({
    clusters: 1,
    products: 1,
    unfinished: ['r'],
    freeze: 'restored',
    disabledTokens: ['leaver'],
  });
  expect(await hub.ok('whoami', asRescuer)).toContain('rescuer');
  expect(await hub.ok('get token leaver')).toContain('disabled by a restore');
  const status = async () => (await hub.json('get rollout r')).status;
  await expect.poll(status).toMatchObject({ phase: 'Paused', reason: expect.stringContaining('restore') });
  await hub.ok('rollout resume r');
  await expect
    .poll(status)
    .toMatchObject({ awaitingApproval: 'all', approvals: [], clusters: [{ version: 'v1.3.4' }] });
  await hub.ok('rollout approve r');
  await expect
    .poll(status)
    .toMatchObject({ phase: 'Waiting', reason: expect.stringContaining('Frozen by restored') });
  expect(await cluster.writes()).toEqual([]);

  await hub.ok('unfreeze restored');
  await hub.ok('rollout wait r');
  expect(await getImageTags(cluster)).toBe('v1.4.0');
  const actions = (await hub.json('audit')).items.map(({ action, target }) => `${action} ${target}`);
  expect(actions).toEqual(expect.arrayContaining(['token.create leaver', 'token.create rescuer']));
});

it('a hub with no record of later hops does not roll back past them', async () => {
  const { code, stdout } = await old.run('rollout rollback r');
  expect([code, stdout]).toEqual([1, expect.stringContaining('is already at v1.4.0')]);
  expect(await getImageTags(cluster)).toBe('v1.4.0');
});

it('on the same hub, it deletes only with --replace, and restores no revoked token', async () => {
  await old.ok('freeze later');
  await old.ok('token revoke leaver');
  expect(await old.run(['restore', file])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('window/later'),
  });
  await old.ok(['restore', file, '--replace']);
  expect((await old.json('get windows')).items.map(({ metadata }) => metadata.name)).toEqual(['restored']);
  expect((await old.json('get tokens')).items).toEqual([]);
  // The hub's copy of the rollout was that of the aborted one.
  await expect.poll(async () => (await old.json('get rollout r')).status.phase).toBe('Succeeded');
});
