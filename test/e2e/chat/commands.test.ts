import pMap from 'p-map';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { buildCluster, ROLES } from '../../../apps/hub/test/routes.js';
import { startApi, type Api } from '../../../apps/hub/test/support.js';
import { sendByHttp, signRequest, startSlack, getMessageText } from './slack.js';

let api: Api, slack: Awaited<ReturnType<typeof startSlack>>;

const getUserId = (role: string) => `U${role.replace('-', '').toUpperCase()}`;
const sendToMattermost = (id: string) => id.toLowerCase().padEnd(26, '0');
const windows = async () => (await api.call('GET /windows')).body.items.map(({ metadata }) => metadata.name);
const denials = async () => (await api.call('GET /audit?outcome=denied')).body.items;

const WAYS = {
  'Slack over HTTP': (payload) => sendByHttp(api.hub.url, payload),
  'Slack over Socket Mode': (payload) => slack.sendBySocket(payload),
  Mattermost: (payload) =>
    sendByHttp(
      api.hub.url,
      { ...payload, user_id: sendToMattermost(payload.user_id), token: 'second-team' },
      () => ({}),
      'mattermost',
    ),
};

async function sendCommand(role: string, text: string, send = WAYS['Slack over HTTP']) {
  const payload = slack.command(getUserId(role), text);
  await send(payload);
  return slack.answerTo(payload);
}

beforeAll(async () => {
  slack = await startSlack();
  api = await startApi({ chat: slack.env });
  for (const service of ['slack', 'mattermost']) {
    for (const role of ROLES) {
      const rights = role === 'scoped-admin' ? { role: 'admin', selector: 'env=prod' } : { role };
      const id = service === 'slack' ? getUserId(role) : sendToMattermost(getUserId(role));
      expect((await api.call('POST /chat-links', { service, id, ...rights })).status).toBe(200);
    }
  }
  await slack.connected;
});
afterAll(async () => {
  await api?.stop();
  slack?.stop();
});

describe.each(Object.entries(WAYS).map(([name, send], index) => ({ name, send, index })))(
  '$name',
  ({ send, index }) => {
    it.each([
      ['versions', 'viewer'],
      ['status', 'viewer'],
      ['status x', 'viewer'],
      ['approve x', 'approver'],
      ['pause x', 'approver'],
      ['freeze OWN', 'approver'],
      ['plan x --to 1.0', 'operator'],
      ['upgrade x --to 1.0', 'operator'],
      ['resume x', 'operator'],
      ['abort x', 'operator'],
      ['retry x', 'operator'],
      ['rollout rollback x', 'operator'],
      [`unfreeze admin-${index}`, 'admin'],
    ])('lets "%s" be done from the role %s up', async (text, least) => {
      const permitted = [];
      for (const role of [...ROLES, 'stranger']) {
        const { text: said } = await sendCommand(role, text.replace('OWN', `${role}-${index}`), send);
        expect(said).not.toContain('failed inside');
        if (!/Not permitted|not linked/.test(said)) permitted.push(role);
      }
      expect(permitted).toEqual(ROLES.slice(ROLES.indexOf(least)));
    });
  },
);

it('tells an unlinked user how to get linked, and forgets one who is unlinked', async () => {
  await api.call('POST /chat-links', { service: 'slack', id: 'UGUEST', role: 'viewer' });
  expect((await sendCommand('guest', 'status')).text).toBe('No rollout is active.');
  await api.call('DELETE /chat-links/slack/UGUEST');
  expect(getMessageText(await sendCommand('guest', 'status'))).toContain(
    'fleetstep chat link slack UGUEST --role viewer',
  );
  expect(await denials()).toContainEqual(expect.objectContaining({ who: 'slack:UGUEST', via: 'slack' }));
});

it.each([
  ['another secret', (body) => signRequest(body, { secret: 'guess' }), 'slack'],
  ['the signature of another body', (body) => signRequest(`${body}&`), 'slack'],
  ['no signature', () => ({}), 'slack'],
  ['an old timestamp', (body) => signRequest(body, { age: 310 }), 'slack'],
  ['a timestamp in the future', (body) => signRequest(body, { age: -310 }), 'slack'],
  ["no Mattermost team's token", () => ({}), 'mattermost'],
])('does nothing for a request with %s', async (_, sign, service) => {
  const payload = slack.command(getUserId('admin'), 'freeze forged');
  expect((await sendByHttp(api.hub.url, payload, sign, service)).status).toBe(401);
  await sendCommand('admin', 'status');
  expect(slack.answersTo(payload)).toEqual([]);
  expect(await windows()).not.toContain('forged');
  expect((await denials())[0]).toMatchObject({ who: 'anonymous', target: `POST /chat/${service}` });
});

it('acts once on a request that is repeated, over either transport', async () => {
  const payload = slack.command(getUserId('admin'), 'freeze once');
  await Promise.all([1, 2, 3].map(() => sendByHttp(api.hub.url, payload)));
  await slack.answerTo(payload);
  await sendCommand('admin', 'unfreeze once');
  await Promise.all([sendByHttp(api.hub.url, payload), slack.sendBySocket(payload)]);
  await sendCommand('admin', 'status');
  expect(await windows()).not.toContain('once');
  expect(slack.answersTo(payload)).toHaveLength(1);
});

it('keeps mentions, links and backticks as text', async () => {
  const text = 'freeze NAME –reason “<!channel> @here ``` <https://example.com|x>”';
  const inSlack = await sendCommand('admin', text.replace('NAME', 'one'));
  expect(getMessageText(inSlack)).toContain(
    "Reason: &lt;!channel&gt; @here ''' &lt;https://example.com|x&gt;",
  );
  expect(inSlack.blocks.every((block) => block.text.verbatim)).toBe(true);
  expect(JSON.stringify(await sendCommand('admin', 'status <!channel>'))).not.toContain('<');

  const posted = await sendCommand('admin', text.replace('NAME', 'two'), WAYS.Mattermost);
  expect(posted.text.split('```')).toEqual([expect.any(String), expect.stringContaining('@here'), '']);
  expect(posted.skip_slack_parsing).toBe(true);
});

it.each([
  ['', 'Usage: /fleetstep'],
  ['upgarde', 'Did you mean upgrade?'],
  ['freeze x --reason "open', 'A quotation mark is not closed'],
  ['plan x --to 1.0 --concurrency many', '--concurrency'],
])('explains "%s"', async (text, remedy) => {
  expect(getMessageText(await sendCommand('admin', text))).toContain(remedy);
});

it('connects again when Slack asks it to', async () => {
  slack.sockets[0].send(JSON.stringify({ type: 'disconnect', reason: 'refresh_requested' }));
  await expect.poll(() => slack.sockets).toHaveLength(2);
  expect((await sendCommand('viewer', 'status', WAYS['Slack over Socket Mode'])).text).toContain(
    'No rollout',
  );
});

it('acknowledges a plan of 1,000 clusters before any of it is made', async () => {
  await api.addProduct('mesh', { 'v1.0.0': 'kind: List' });
  const names = Array.from({ length: 1000 }, (_, index) => `c-${index}`);
  await pMap(names, (name) => api.call('POST /clusters', buildCluster(name)), { concurrency: 20 });

  // This hub has no worker, so the plan is never made.
  const payload = slack.command(getUserId('operator'), 'plan mesh --to 1.0');
  expect((await sendByHttp(api.hub.url, payload)).status).toBe(200);
  expect(slack.answersTo(payload)).toEqual([]);
  await expect
    .poll(() => slack.answersTo(payload))
    .toMatchObject([{ text: expect.stringContaining('The plan follows') }]);
});
