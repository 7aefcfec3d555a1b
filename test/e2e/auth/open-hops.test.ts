import { createServer } from 'node:http';
import { afterAll, expect, it } from 'vitest';
import { listen } from '#sandbox';
import { startFleet } from '../scheduling/fleet.js';

const VERSIONS = ['v1.1.0', 'v1.2.0', 'v1.3.0', 'v1.4.0'];
const fleet = await startFleet({ solo: ['prod', 'v1.1.0'] });
const {
  hub,
  clusters: [cluster],
} = fleet;

let onCheck = async () => {};
const checkServer = createServer((_request, response) => void onCheck().then(() => response.end()));
const checks = [
  { name: 'up', when: 'before', http: { url: `http://127.0.0.1:${await listen(checkServer)}/` } },
];
afterAll(() => void checkServer.close());

async function callApi(method: string, path: string, body?: object) {
  const headers = {
    authorization: `Bearer ${hub.token}`,
    ...(body && { 'content-type': 'application/json' }),
  };
  const response = await fetch(`${hub.url}/api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  return `${response.status} ${await response.text()}`;
}

const putCluster = (spec: object) =>
  callApi('PUT', 'clusters/solo', {
    apiVersion: 'fleetstep/v1',
    kind: 'Cluster',
    metadata: { name: 'solo' },
    spec: { kubeconfig: cluster.kubeconfig(), roles: ['host'], ...spec },
  });
const blockReadiness = (version: string) =>
  cluster.kubelet.setRule((image) => (image.endsWith(`:${version}`) ? 'never-ready' : undefined));

it('a deletion that races with the opening of a hop is refused, as is any change that would leave it unfinished', async () => {
  await Promise.all([fleet.publishReleases(VERSIONS, { checks }), putCluster({})]);
  blockReadiness('v1.2.0');
  // The first call is the plan's. The second is made by the worker just before it opens the hop.
  const deletion = Promise.withResolvers<string>();
  let callCount = 0;
  onCheck = async () => {
    if (++callCount !== 2) return;
    deletion.resolve(callApi('DELETE', 'clusters/solo'));
    await callApi('GET', 'clusters');
  };
  await fleet.start('broken', { to: '1.2', hopTimeout: '6s' });
  expect(await deletion.promise).toMatch(
    /^409 .*broken has a hop open on solo.*rollout abort broken.*--force/,
  );

  const otherServer = cluster.kubeconfig().replace(cluster.server, `${cluster.server}/other`);
  expect(await putCluster({ kubeconfig: otherServer })).toMatch(/^409 .*server changed/);
  expect(await putCluster({ roles: [] })).toMatch(/^409 .*lost the role host/);
  expect(await putCluster({ federation: 'eu' })).toMatch(/^409 .*federation changed/);
  expect(await callApi('DELETE', 'products/beacon')).toMatch(/^409 .*Product were deleted/);
  expect(await putCluster({ roles: ['host', 'member'], variables: { token: 'renewed' } })).toMatch(/^200/);
  await fleet.publishReleases(VERSIONS);

  await fleet.waitForStatus('broken', { clusters: { solo: { phase: 'RolledBack' } } });
  expect(await fleet.getRunningVersions()).toEqual(['v1.1.0']);
  expect((await fleet.read('audit?action=cluster.delete')).items).toEqual([]);
});

it('a soak also blocks the deletion, and the printed remedy unblocks it', async () => {
  cluster.kubelet.setRule(() => undefined);
  await fleet.start('soaking', { to: '1.2', stages: [{ name: 'all', soak: '1h' }] });
  await fleet.waitForStatus('soaking', {
    clusters: { solo: { reason: expect.stringContaining('Soaking') } },
  });
  expect(await callApi('DELETE', 'clusters/solo')).toMatch(/^409/);
  await callApi('POST', 'rollouts/soaking/abort');
  await fleet.getExitCode('soaking');
  expect(await callApi('DELETE', 'clusters/solo')).toMatch(/^204/);
});

it('a cluster that disappears in a hop is deleted with --force, and its rollout ends', async () => {
  await putCluster({});
  blockReadiness('v1.3.0');
  await fleet.start('lost', { to: '1.3', hopTimeout: '5s' });
  await expect.poll(() => fleet.getRunningVersions()).toEqual(['v1.3.0']);
  await cluster.stopApiServer();
  await hub.ok('delete cluster solo --force');
  expect(await fleet.getExitCode('lost')).toBe(1);
  expect((await fleet.read('audit?action=cluster.delete')).items[0].detail).toBe('forced');
});
