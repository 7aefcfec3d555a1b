import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { BACKUP_MEDIA_TYPE } from '#model';
import { sendByHttp, startSlack, getMessageText } from '../../../test/e2e/chat/slack.js';
import { buildAutoUpgrade } from './routes.js';
import { buildRelease, startApi, type Api } from './support.js';

const LINK = { service: 'slack', id: 'U1', role: 'operator' };
let oldHub: Api, newHub: Api, backup: Blob, token: string, slack;

const listActions = async (api: Api, query: string) =>
  (await api.call(`GET /audit?${query}`)).body.items.map(({ action }) => action);

async function sendChatCommand() {
  const payload = slack.command(LINK.id, 'help');
  await sendByHttp(newHub.hub.url, payload);
  return getMessageText(await slack.answerTo(payload));
}

beforeAll(async () => {
  vi.stubEnv('FLEETSTEP_KEY', Buffer.alloc(32, 9).toString('base64'));
  slack = await startSlack();
  [oldHub, newHub] = await Promise.all([startApi(), startApi({ worker: true, chat: slack.env })]);
  await oldHub.addProduct('p', { 'v1.0.0': 'kind: List' });
  const author = await oldHub.as('ci', 'operator');
  token = author.token;
  await author('POST /auto-upgrades', buildAutoUpgrade('nightly'));
  await oldHub.call('POST /chat-links', LINK);
  backup = new Blob([(await oldHub.call('GET /backup')).body], { type: BACKUP_MEDIA_TYPE });
});
afterAll(() => Promise.all([oldHub?.stop(), newHub?.stop(), slack?.stop()]));

it('on a new hub, restored tokens and chat links grant nothing until an admin enables them', async () => {
  const callWhoami = () => newHub.call('GET /whoami', undefined, { authorization: `Bearer ${token}` });
  const getAutoUpgrade = async () =>
    JSON.stringify((await newHub.call('GET /auto-upgrades/nightly')).body.status);
  expect((await newHub.call('PUT /backup', backup)).body).toMatchObject({
    disabledTokens: ['ci'],
    disabledChatLinks: ['slack:U1'],
  });
  expect(await callWhoami()).toMatchObject({
    status: 401,
    body: { detail: expect.stringContaining('token enable ci') },
  });
  expect(await sendChatCommand()).toContain('not linked');
  await expect.poll(getAutoUpgrade).toContain('may no longer start rollouts');

  // A second restore must not treat the disabled copies as a confirmation.
  await newHub.call('PUT /backup', backup);
  expect((await newHub.call('GET /tokens')).body.items).toMatchObject([{ name: 'ci', disabled: true }]);
  expect((await newHub.call('GET /chat-links')).body.items).toMatchObject([{ id: 'U1', disabled: true }]);

  for (const result of ['configured', 'unchanged']) {
    expect((await newHub.call('POST /tokens/ci/enable')).body).toEqual({ result });
    expect((await newHub.call('POST /chat-links/slack/U1/enable')).body).toEqual({ result });
  }
  expect((await callWhoami()).status).toBe(200);
  expect(await sendChatCommand()).not.toContain('not linked');
  expect(await listActions(newHub, 'target=ci&outcome=done')).toEqual(['token.enable', 'token.create']);
});

it('on the same hub, only what has changed since the backup is disabled', async () => {
  await oldHub.call('POST /chat-links', { ...LINK, role: 'viewer' });
  expect((await oldHub.call('PUT /backup', backup)).body).toMatchObject({
    disabledTokens: [],
    disabledChatLinks: ['slack:U1'],
  });
});

it('a request that changes nothing is not audited', async () => {
  const { digest, bundle } = buildRelease('kind: Other');
  for (let count = 0; count < 2; count++) {
    await oldHub.call(`PUT /releases/${digest}`, await bundle());
    await oldHub.call('POST /chat-links', { ...LINK, id: 'U2' });
    await oldHub.call('PUT /log-level', { level: 'default' });
  }
  expect(await listActions(oldHub, 'limit=3')).toEqual(['chat.link', 'release.upload', 'backup.restore']);
});
