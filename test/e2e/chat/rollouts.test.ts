import { Webhook } from 'standardwebhooks';
import { text as textOf } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { installSample, startCluster, writeSampleProduct } from '#sandbox';
import { startHub } from '#test';
import { respondWith, startServer } from '../../../libs/sources/test/support.js';
import { getImageTags } from '../scheduling/fleet.js';
import { findButton, SECRETS, sendByHttp, startSlack, getMessageText } from './slack.js';

const PASSWORD = 'value-of-a-secret';

let hub, cluster, slack, receiver, signingSecret: string;
const notices: { path: string; headers: object; body: string }[] = [];

async function bySocket(payload) {
  await slack.sendBySocket(payload);
  return slack.answerTo(payload);
}

const getThread = (name: string) => {
  const first = slack.messages.find(({ text }) => text.startsWith(`Rollout ${name}:`));
  return first ? [first, ...slack.messages.filter(({ thread_ts }) => thread_ts === first.ts)] : [];
};
const listTitles = (name: string) => getThread(name).map(({ text }) => text);
const listEvents = (path: string) =>
  notices.filter((notice) => notice.path === path).map(({ body }) => JSON.parse(body));
const listEventTypes = (rollout: string) =>
  listEvents('/all')
    .filter(({ data }) => data.rollout?.name === rollout)
    .map(({ type }) => type);

beforeAll(async () => {
  slack = await startSlack();
  receiver = await startServer(async (request, response) => {
    notices.push({ path: request.url!, headers: request.headers, body: await textOf(request) });
    response.end();
  });
  [hub, cluster] = await Promise.all([
    startHub({ env: { ...slack.env, FLEETSTEP_SLACK_CHANNEL: 'CFLEET', FLEETSTEP_LOG_LEVEL: 'debug' } }),
    startCluster({ name: 'prod' }),
  ]);
  const metadata = { name: 'login', namespace: 'beacon' };
  const product = await writeSampleProduct(hub.directory, ['v1.1.0', 'v1.2.0', 'v1.3.0', 'v1.4.0'], {
    edit(objects, version) {
      if (version !== 'v1.1.0')
        objects.push({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { password: PASSWORD } });
    },
  });
  await Promise.all([
    installSample(cluster, 'v1.1.0'),
    hub.ok(['apply', '-f', product]),
    hub.apply({
      kind: 'Cluster',
      metadata: { name: 'prod' },
      spec: { kubeconfig: cluster.kubeconfigPath(), requireApproval: true },
    }),
    hub.ok('chat link slack UOLGA --role operator'),
    hub.ok('chat link slack UADA --role approver'),
  ]);
  ({ secret: signingSecret } = await hub.json(`notification add all --url ${receiver.url}/all`));
  await hub.ok(`notification add pager --url ${receiver.url}/pager --event rollout.failed`);
  await hub.ok(`notification add other --url ${receiver.url}/other --product mesh`);
  await slack.connected;
});
afterAll(async () => {
  await Promise.all([hub, cluster, receiver].map((each) => each?.stop()));
  slack?.stop();
});

it('refuses to run an offered plan that has become stale', async () => {
  const offer = await bySocket(slack.command('UOLGA', 'upgrade beacon --to 1.3 --name stale'));
  await installSample(cluster, 'v1.1.1');
  const reply = await bySocket(slack.press('UOLGA', findButton(offer)));
  expect([reply.text, getMessageText(reply)]).toEqual([
    expect.stringContaining('is refused'),
    expect.stringContaining('[stale-plan]'),
  ]);
  await Promise.all([hub.ok('delete rollout stale'), installSample(cluster, 'v1.1.0')]);
});

it('plans, starts and approves a rollout in Slack, and keeps one message of it', async () => {
  const offer = await bySocket(slack.command('UOLGA', 'upgrade beacon --to 1.3 --name up'));
  expect(getMessageText(offer)).toContain('v1.1.0 → v1.2.0 → v1.3.0');
  const run = (user) => bySocket(slack.press(user, findButton(offer)));
  expect(getMessageText(await run('UADA'))).toContain('You have no plan with that code');
  await hub.ok('chat link slack UOLGA --role approver');
  expect((await run('UOLGA')).text).toBe('Not permitted.');
  expect((await hub.json('get rollouts')).items).toEqual([]);

  await hub.ok('chat link slack UOLGA --role operator');
  slack.throttle(1);
  expect(await run('UOLGA')).toMatchObject({ text: 'Started rollout up.', replace_original: true });
  expect((await run('UOLGA')).text).toContain('nothing new starts');
  await expect
    .poll(() => listTitles('up'))
    .toEqual(['Rollout up: Waiting', 'Stage all of rollout up needs approval.']);
  expect(await cluster.writes()).toEqual([]);

  const approve = async (user) => {
    const press = slack.press(user, findButton(getThread('up')[1]));
    await sendByHttp(hub.url, press);
    return getMessageText(await slack.answerTo(press));
  };
  expect(await approve('UOLGA')).toContain('someone else');
  expect(await approve('UADA')).toContain('is approved');
  await expect
    .poll(() => listTitles('up'))
    .toEqual(['Rollout up: Succeeded', 'Stage all of rollout up is approved.']);
  const messages = slack.messages.filter(({ text }) => !text.includes('stale'));
  expect(messages.map((message) => [message.channel, findButton(message)])).toEqual([
    ['COPS', undefined],
    ['COPS', undefined],
  ]);
  expect(await getImageTags(cluster)).toBe('v1.3.0');
  expect(getMessageText(await bySocket(slack.command('UADA', 'versions')))).toMatch(
    /beacon +v1\.3\.0 +\w+ +prod/,
  );
  expect((await hub.json('audit --action rollout.approve --who slack:UADA')).items).toMatchObject([
    { via: 'slack', from: 'COPS', target: 'up' },
  ]);
});

it("reports a failure in the thread of the hub's channel, without the pod's log", async () => {
  cluster.kubelet.setRule((image) => (image.endsWith('v1.4.0') ? 'crash-loop' : undefined));
  await hub.ok('upgrade beacon --to 1.4 --name bad --yes --detach');
  await hub.ok('rollout approve bad');
  await expect.poll(() => listTitles('bad')).toContain('1 cluster of rollout bad could not be upgraded.');
  await expect
    .poll(() => getThread('bad')[0])
    .toMatchObject({ text: 'Rollout bad: Failed', channel: 'CFLEET' });
  expect(getMessageText(await bySocket(slack.command('UOLGA', 'status bad')))).toContain('CrashLoopBackOff');
  expect(await hub.ok('rollout status bad')).toContain('panic:');
  expect(slack.heard()).not.toContain('panic:');
});

it('has sent each endpoint its subscribed events, signed as Standard Webhooks', async () => {
  await expect
    .poll(() => listEventTypes('bad'))
    .toEqual(expect.arrayContaining(['cluster.failed', 'rollout.failed']));
  expect(listEventTypes('up').sort()).toEqual(
    ['approval_needed', 'approved', 'started', 'succeeded'].map((type) => `rollout.${type}`),
  );
  await expect
    .poll(() => listEvents('/pager'))
    .toMatchObject([{ type: 'rollout.failed', data: { rollout: { name: 'bad', target: 'v1.4.0' } } }]);
  expect(listEvents('/other')).toEqual([]);
  for (const { path, body, headers } of notices) {
    const verify = () => new Webhook(signingSecret).verify(body, headers);
    if (path === '/all') expect(verify()).toEqual(JSON.parse(body));
    else expect(verify).toThrow('No matching signature');
  }
});

it('retries a notification with the same id, across a restart, and stops at 410', async () => {
  receiver.injectFault(/pager/, respondWith(503), 1);
  expect(await hub.run('notification test pager')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('503'),
  });
  await hub.process().stop('SIGTERM');
  const output = hub.process().output();
  await hub.start();
  await expect.poll(() => listEvents('/pager').at(-1).type).toBe('ping');
  const ids = receiver.requests
    .filter(({ path }) => path === '/pager')
    .map(({ headers }) => headers['webhook-id']);
  expect(ids.slice(1)).toEqual([ids[1], ids[1]]);

  receiver.injectFault(/other/, respondWith(410));
  await hub.run('notification test other');
  await expect
    .poll(async () => (await hub.json('notification list')).items.filter(({ gone }) => gone))
    .toMatchObject([{ name: 'other' }]);

  const said = [
    slack.heard(),
    JSON.stringify(notices),
    output,
    await hub.ok('notification list -o json'),
  ].join();
  const secrets = [
    PASSWORD,
    btoa(PASSWORD),
    cluster.tokens.fleetstep,
    signingSecret,
    ...Object.values(SECRETS),
  ];
  expect(secrets.filter((secret) => said.includes(secret))).toEqual([]);
});
