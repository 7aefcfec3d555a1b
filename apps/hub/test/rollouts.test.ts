import { createParser } from 'eventsource-parser';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { planSchema, rolloutUpdateSchema, rolloutViewSchema, versionViewSchema } from '#model';
import { findFreePort, installSample, buildSampleObjects, startCluster, type SandboxCluster } from '#sandbox';
import { runWorker } from '#worker';
import { buildKubeconfig, buildResource, silentLogger, startApi, type Api } from './support.js';

let api: Api;
let cluster: SandboxCluster;
let worker: Awaited<ReturnType<typeof runWorker>>;

async function addSample(to: Api) {
  const buildManifests = (version: string) =>
    buildSampleObjects(version)
      .map((object) => JSON.stringify(object))
      .join('\n---\n');
  await to.addProduct(
    'beacon',
    { 'v1.1.3': buildManifests('v1.1.3'), 'v1.2.2': buildManifests('v1.2.2') },
    { namespace: 'beacon' },
  );
  await to.call(
    'PUT /clusters/eu',
    buildResource('Cluster', 'eu', { kubeconfig: cluster.kubeconfig() }, { env: 'prod' }),
  );
}

beforeAll(async () => {
  [cluster, api] = await Promise.all([startCluster({ name: 'eu' }), startApi()]);
  worker = await runWorker({ redis: api.hub.redis, data: api.data, log: silentLogger });
  await Promise.all([installSample(cluster, 'v1.1.3'), addSample(api)]);
});
afterAll(async () => {
  await worker?.stop();
  await Promise.all([api?.stop(), cluster?.stop()]);
});

/** `updates` grows as events arrive; `ended` resolves when the hub closes the stream. */
async function watchEvents(on: Api, name: string) {
  const response = await on.open(`GET /rollouts/${name}/events`);
  expect(response.headers.get('content-type')).toBe('text/event-stream');
  const updates = [];
  const parser = createParser({
    onEvent: ({ data }) => updates.push(rolloutUpdateSchema.parse(JSON.parse(data))),
  });
  const ended = (async () => {
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) parser.feed(text);
  })();
  return { updates, ended };
}

it('reads a cluster the first time, and again only with refresh=true', async () => {
  const listVersionRows = async (query = '') =>
    (await api.call(`GET /versions?labelSelector=env=prod${query}`)).body.items;
  const [first] = await listVersionRows();
  expect(versionViewSchema.parse(first)).toMatchObject({
    cluster: 'eu',
    product: 'beacon',
    part: 'main',
    version: 'v1.1.3',
  });
  expect(await listVersionRows()).toEqual([first]);
  const [fresh] = await listVersionRows('&product=beacon&refresh=true');
  expect(Date.parse(fresh.observedAt)).toBeGreaterThan(Date.parse(first.observedAt));
});

it('lists an unreachable cluster, with no version', async () => {
  const unreachable = buildKubeconfig(undefined, `https://127.0.0.1:${await findFreePort()}`);
  await api.call('PUT /clusters/away', buildResource('Cluster', 'away', { kubeconfig: unreachable }));
  onTestFinished(async () => void (await api.call('DELETE /clusters/away')));
  expect((await api.call('GET /versions')).body.items).toMatchObject([
    { cluster: 'away', version: null },
    { cluster: 'eu', version: 'v1.1.3' },
  ]);
});

it('plans, starts, controls and streams a rollout', async () => {
  const spec = { product: 'beacon', to: '1.2', stages: [{ name: 'prod', approval: true }] };
  const plan = planSchema.parse((await api.call('POST /plans?wait=60', { spec })).body);
  expect(plan).toMatchObject({ phase: 'Ready', steps: [{ cluster: 'eu', from: 'v1.1.3', to: 'v1.2.2' }] });
  expect((await api.call(`GET /plans/${plan.id}`)).body.digest).toBe(plan.digest);

  const rollout = buildResource('Rollout', 'up', spec);
  const started = await api.call(`POST /rollouts?plan=${plan.id}`, rollout);
  expect([started.status, started.headers.get('fleetstep-result')]).toEqual([202, 'created']);
  expect(rolloutViewSchema.parse(started.body).status).toMatchObject({ plan: plan.id, createdBy: 'admin' });
  expect((await api.call('POST /rollouts', rollout)).headers.get('fleetstep-result')).toBe('unchanged');
  expect(
    (await api.call('POST /rollouts', buildResource('Rollout', 'up', { ...spec, to: '1.1' }))).status,
  ).toBe(409);

  const { updates, ended } = await watchEvents(api, 'up');
  await expect.poll(() => updates.at(-1)?.status.awaitingApproval).toBe('prod');
  expect((await api.call('POST /rollouts/up/pause')).body.status.phase).toBe('Paused');
  expect((await api.call('POST /rollouts/up/resume')).body.status.phase).not.toBe('Paused');
  expect((await api.call('POST /rollouts/up/approve', { digest: 'another' })).status).toBe(409);
  expect((await api.call('POST /rollouts/up/approve')).status).toBe(200);

  await ended;
  const done = { name: 'eu', phase: 'Succeeded', version: 'v1.2.2' };
  expect(updates.at(-1).status.phase).toBe('Succeeded');
  expect(updates.flatMap(({ clusters }) => clusters).at(-1)).toMatchObject(done);
  expect((await api.call('GET /rollouts/up/clusters')).body.items).toMatchObject([done]);
  expect((await api.call('GET /versions')).body.items).toMatchObject([{ version: 'v1.2.2' }]);

  expect((await api.call('GET /rollouts')).body.items).toHaveLength(1);
  expect((await api.call('DELETE /rollouts/up')).status).toBe(204);
  expect((await api.call('GET /rollouts/up')).status).toBe(404);
});

it('ends streams and pending requests gracefully at shutdown', async () => {
  const idle = await startApi();
  onTestFinished(idle.stop);
  await addSample(idle);
  const started = await idle.call(
    'POST /rollouts',
    buildResource('Rollout', 'waits', { product: 'beacon', to: '1.2' }),
  );
  const waiting = idle.call(`GET /plans/${started.body.status.plan}?wait=60`);
  const { updates, ended } = await watchEvents(idle, 'waits');
  await expect.poll(() => updates).toMatchObject([{ status: { phase: 'Planning' } }]);

  await idle.stop();
  await ended;
  expect((await waiting).body).toMatchObject({ status: 503, detail: expect.stringContaining('stopping') });
});
