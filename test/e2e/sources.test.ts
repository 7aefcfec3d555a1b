import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { installSample, buildSampleObjects, startCluster } from '#sandbox';
import { startHub } from '#test';
import {
  respondWith,
  mockGitHub,
  startServer,
  computeSha256,
  type MockTag,
} from '../../libs/sources/test/support.js';
import { getImageTags } from './scheduling/fleet.js';

const TOKEN = 'ghp_0nlyTheHubKn0ws';

/** `retention` tells one content of a version from another. */
function release(version: string, retention = '7d'): MockTag {
  const objects = buildSampleObjects(version).map((object) =>
    stringify(object, { aliasDuplicateObjects: false }),
  );
  return { tree: { 'deploy/all.yaml': objects.join('---\n').replace('7d', retention) } };
}

const tags: Record<string, MockTag> = {
  ...Object.fromEntries(
    ['v1.0.1', 'v1.1.3', 'v1.2.0', 'v1.2.2', 'v1.3.0', 'v1.4.0'].map((tag) => [tag, release(tag)]),
  ),
  nightly: {},
};
let hub, near, far, github, channel;

const product = (spec = {}, token = TOKEN) => ({
  kind: 'Product',
  metadata: { name: 'beacon' },
  spec: { source: { github: 'o/r', api: github.url, token }, files: ['deploy/*.yaml'], ...spec },
});
const downloads = () => github.storage.requests.length;
const getRetention = async (cluster) =>
  (await cluster.api.get('/api/v1/namespaces/beacon/configmaps/beacon-settings')).data.retention;

beforeAll(async () => {
  const startClusterAt = async (name, version) => {
    const cluster = await startCluster({ name, nodes: 1 });
    await installSample(cluster, version);
    return cluster;
  };
  [hub, near, far, github, channel] = await Promise.all([
    startHub(),
    startClusterAt('near', 'v1.2.0'),
    startClusterAt('far', 'v1.1.3'),
    mockGitHub(tags, { token: TOKEN, pageSize: 5 }),
    startServer(respondWith(302, { location: '/tag/v1.4.1' })),
  ]);
  await Promise.all([near, far].map((cluster) => hub.addCluster(cluster, '--label', `name=${cluster.name}`)));
});
afterAll(() => Promise.all([hub, near, far, github, channel].map((each) => each?.stop())));

test('a source that cannot be listed refuses the plan, and says why', async () => {
  await hub.apply(product({}, 'wrong'));
  const { code, stdout } = await hub.run('plan beacon --to 1.3 -o json');
  expect(code).toBe(3);
  expect(JSON.parse(stdout).blocked).toMatchObject([
    { code: 'missing-dependency', message: expect.stringContaining('returned HTTP 404') },
  ]);
});

test('lists without downloading, and never returns the token', async () => {
  await hub.apply(product());
  const { items, setAside } = await hub.json('releases beacon');
  expect(items.filter(({ status }) => status === 'superseded')).toEqual([
    { version: 'v1.2.0', status: 'superseded' },
  ]);
  expect(setAside).toEqual([{ name: 'nightly', reason: 'it is not a version such as v1.2.3' }]);
  expect(downloads()).toBe(0);

  const shown = await hub.json('get product beacon');
  expect(shown.spec.source.token).toBe('(hidden)');
  expect(await hub.apply(shown)).toContain('unchanged');
  shown.spec.source.api = channel.url;
  await expect(hub.apply(shown)).rejects.toThrow('the hub holds none for this address');
});

test('a rollout uses the listing of its plan, for a deferred cluster too, and downloads only its paths', async () => {
  await far.stopApiServer();
  await hub.apply({ kind: 'Rollout', metadata: { name: 'up' }, spec: { product: 'beacon', to: '1.3' } });
  expect((await hub.run('rollout wait up --timeout 1s')).code).toBe(4);
  await expect.poll(() => getImageTags(near)).toBe('v1.3.0');
  expect(downloads()).toBe(2);

  tags['v1.2.2'] = release('v1.2.2', 'moved');
  tags['v1.3.0'] = release('v1.3.0', 'moved');
  tags['v1.2.3'] = release('v1.2.3');
  await hub.ok('releases beacon');
  await far.startApiServer();
  await hub.ok('rollout wait up --timeout 120s');
  expect([await getImageTags(far), await getRetention(far)]).toEqual(['v1.3.0', '7d']);
  const fetched = github.storage.paths(/./);
  expect(new Set(fetched).size).toBe(fetched.length);
  const isFetched = ({ tree }: MockTag) =>
    fetched.join().includes(computeSha256(JSON.stringify(tree)).slice(0, 40));
  expect(['v1.0.1', 'v1.1.3', 'v1.2.2', 'v1.2.3'].filter((tag) => isFetched(tags[tag]))).toEqual(['v1.1.3']);
  expect(isFetched(release('v1.2.2'))).toBe(true);
});

test('a plan has another digest for other content, and the same while the source is down', async () => {
  const plan = () => hub.json('plan beacon --to 1.4 -l name=near');
  tags['v1.3.0'] = release('v1.3.0');
  const before = await plan();
  tags['v1.4.0'] = release('v1.4.0', '9d');
  const moved = await plan();
  expect(moved.digest).not.toBe(before.digest);

  github.api.injectFault(/./, respondWith(404));
  expect(await plan()).toMatchObject({
    digest: moved.digest,
    warnings: [{ code: 'source-unavailable', message: expect.stringContaining('listed before') }],
  });
  github.api.clearFaults();
});

test('an export is a directory source', async () => {
  const directory = join(hub.directory, 'offline');
  await hub.ok(['releases', 'beacon', '--export', directory, '--range', '>=1.3']);
  expect(await readFile(join(directory, 'v1.4.0/deploy/all.yaml'), 'utf8')).toBe(
    tags['v1.4.0'].tree['deploy/all.yaml'],
  );

  const releases = [{ version: 'v1.3.0+k3s1' }];
  await writeFile(join(hub.directory, 'channels.yaml'), stringify({ releases }));
  const versions = { kdm: join(hub.directory, 'channels.yaml'), distribution: 'k3s' };
  await hub.apply(
    { kind: 'Product', metadata: { name: 'offline' }, spec: { source: { directory } } },
    {
      kind: 'Product',
      metadata: { name: 'rancher' },
      spec: { source: { url: `${channel.url}/{version}` }, versions },
    },
  );
  expect((await hub.json('plan offline --to latest -l name=near')).steps).toMatchObject([{ to: 'v1.4.0' }]);
  expect((await hub.json('releases rancher')).items).toEqual([{ ...releases[0], status: 'recommended' }]);
});

test('an AutoUpgrade follows a channel to a release that it finds by itself', async () => {
  tags['v1.4.1'] = release('v1.4.1');
  tags['v1.4.2'] = release('v1.4.2');
  const spec = { follow: 'stable', rollout: { product: 'beacon', clusterSelector: 'name=near' } };
  const following = { kind: 'AutoUpgrade', metadata: { name: 'stable' }, spec };
  await expect(hub.apply(following)).rejects.toThrow('beacon has no channels');

  await hub.apply(product({ versions: { channel: `${channel.url}/stable` }, files: ['deploy'] }), following);
  await expect.poll(() => getImageTags(near)).toBe('v1.4.1');
  expect(hub.process().output()).not.toContain(TOKEN);
});
