import { createHmac, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text as textOf } from 'node:stream/consumers';
import { expect } from 'vitest';
import { WebSocketServer, type WebSocket } from 'ws';

export const SECRETS = {
  FLEETSTEP_SLACK_SIGNING_SECRET: 'signing-secret',
  FLEETSTEP_SLACK_APP_TOKEN: 'xapp-1-app',
  FLEETSTEP_SLACK_BOT_TOKEN: 'xoxb-1-bot',
  FLEETSTEP_MATTERMOST_TOKEN: 'first-team,second-team',
};

export const getMessageText = (message) => message.blocks.map((block) => block.text?.text ?? '').join('\n');
export const findButton = (message) => message.blocks.find(({ type }) => type === 'actions')?.elements[0];

export function signRequest(body: string, { secret = SECRETS.FLEETSTEP_SLACK_SIGNING_SECRET, age = 0 } = {}) {
  const timestamp = String(Math.floor(Date.now() / 1000) - age);
  const digest = createHmac('sha256', secret).update(`v0:${timestamp}:${body}`).digest('hex');
  return { 'x-slack-request-timestamp': timestamp, 'x-slack-signature': `v0=${digest}` };
}

/** Slack on loopback: its Web API, Socket Mode, and the addresses that take a command's answers. */
export async function startSlack() {
  const messages: any[] = [];
  const answers = new Map<string, any[]>();
  const acknowledged = new Set<string>();
  const sockets: WebSocket[] = [];
  let heard = '';
  let throttles = 0;

  const methods = {
    'apps.connections.open': () => ({ url: `${url.replace('http', 'ws')}/link` }),
    'chat.postMessage'(message) {
      const ts = `1700000000.${messages.length + 1}`;
      messages.push({ ...message, ts });
      return { channel: message.channel, ts };
    },
    'chat.update'(message) {
      const earlier = messages.find(({ ts, channel }) => ts === message.ts && channel === message.channel);
      return earlier ? void Object.assign(earlier, message) : { ok: false, error: 'message_not_found' };
    },
  };
  const server = createServer(async (request, response) => {
    const body = await textOf(request);
    const [, kind, name] = request.url!.split('/');
    if (kind === 'answers') {
      heard += body;
      answers.get(name)!.push(JSON.parse(body));
      return response.end('ok');
    }
    const isChat = name.startsWith('chat.');
    if (isChat && throttles > 0 && throttles--) return response.writeHead(429, { 'retry-after': '1' }).end();
    const { blocks = '[]', ...fields } = Object.fromEntries(new URLSearchParams(body));
    heard += blocks;
    const token = isChat ? SECRETS.FLEETSTEP_SLACK_BOT_TOKEN : SECRETS.FLEETSTEP_SLACK_APP_TOKEN;
    const result =
      request.headers.authorization === `Bearer ${token}`
        ? methods[name]({ ...fields, blocks: JSON.parse(blocks) })
        : { ok: false, error: 'invalid_auth' };
    return response
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify({ ok: true, ...result }));
  });
  const socketMode = new WebSocketServer({ server }).on('connection', (socket) => {
    sockets.push(socket);
    socket.on('message', (data) => acknowledged.add(JSON.parse(String(data)).envelope_id));
    socket.send(JSON.stringify({ type: 'hello' }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  function trigger() {
    const id = randomUUID();
    answers.set(id, []);
    return { trigger_id: id, response_url: `${url}/answers/${id}` };
  }
  const listResponses = (payload) => answers.get(payload.trigger_id)!;

  return {
    env: { ...SECRETS, FLEETSTEP_SLACK_API_URL: `${url}/api/` },
    connected: once(socketMode, 'connection'),
    messages,
    sockets,
    answersTo: listResponses,
    heard: () => heard,
    throttle: (calls: number) => void (throttles = calls),
    command: (user: string, text: string) => ({
      ...trigger(),
      command: '/fleetstep',
      user_id: user,
      channel_id: 'COPS',
      text: text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;'),
    }),
    press: (user: string, { action_id, value }) => ({
      ...trigger(),
      type: 'block_actions',
      user: { id: user },
      channel: { id: 'COPS' },
      actions: [{ action_id, value }],
    }),
    /** The first response that is not an acknowledgement. */
    async answerTo(payload) {
      const find = () => listResponses(payload).find(({ text }) => !text.includes('The plan follows'));
      await expect.poll(find, { interval: 10 }).toBeDefined();
      return find();
    },
    async sendBySocket(payload) {
      const envelope_id = randomUUID();
      const type = payload.command ? 'slash_commands' : 'interactive';
      sockets.at(-1)!.send(JSON.stringify({ envelope_id, type, payload }));
      await expect.poll(() => acknowledged.has(envelope_id), { interval: 10 }).toBe(true);
    },
    stop() {
      for (const socket of sockets) socket.terminate();
      server.close().closeAllConnections();
    },
  };
}

export function sendByHttp(hubUrl: string, payload, sign = signRequest, service = 'slack') {
  const body = new URLSearchParams(
    payload.command ? payload : { payload: JSON.stringify(payload) },
  ).toString();
  const headers = { 'content-type': 'application/x-www-form-urlencoded', ...sign(body) };
  return fetch(`${hubUrl}/chat/${service}`, { method: 'POST', body, headers });
}
