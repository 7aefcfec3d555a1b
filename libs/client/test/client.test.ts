import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { afterEach, describe, expect, it } from 'vitest';
import { HubClient, HubError, HubUnreachableError, type HttpTransport } from '#client';
import { findFreePort, listen } from '#sandbox';

/** A `fetch` transport, as in the dashboard. */
const transport: HttpTransport = async ({ url, method, headers, body, signal }) => {
  const response = await fetch(url, { method, headers, body, signal, redirect: 'manual' });
  return {
    status: response.status,
    header: (name) => response.headers.get(name) ?? undefined,
    text: (response.body ?? new Blob().stream()).pipeThrough(new TextDecoderStream()),
  };
};

type RequestHandler = (response: ServerResponse, request: IncomingMessage) => void;
const servers: ReturnType<typeof createServer>[] = [];
afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));

/** Starts a server that calls the next of `handlers` for each request, to simulate network failures. */
async function startMockServer(...handlers: RequestHandler[]) {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    requests.push(`${request.method} ${request.url}`);
    handlers.shift()!(response, request);
  });
  servers.push(server);
  const url = `http://127.0.0.1:${await listen(server)}/behind/proxy/`;
  return { client: new HubClient({ url, token: 't', transport }), requests };
}

const response =
  (status: number, type: string, body: string): RequestHandler =>
  (response) =>
    response.writeHead(status, { 'content-type': type }).end(body);
const respondWithJson = (body: unknown) => response(200, 'application/json', JSON.stringify(body));
const respondWithProblem = (status: number, detail: string, errors?: unknown) =>
  response(status, 'application/problem+json', JSON.stringify({ status, detail, errors }));
const destroyConnection: RequestHandler = (response) => response.destroy();
const respondWithStream =
  (text: string, ending: 'end' | 'break' | 'stay'): RequestHandler =>
  (response) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(text, () => {
      if (ending === 'end') response.end();
      if (ending === 'break') response.socket!.end();
    });
const formatEvent = (revision: number) => `data: {"revision":${revision}}\n\n`;

describe('requests', () => {
  it('fetches every page, also after an empty one', async () => {
    const { client, requests } = await startMockServer(
      respondWithJson({ items: [1], continue: 'a&b' }),
      respondWithJson({ items: [], continue: 'c' }),
      respondWithJson({ items: [2] }),
    );
    expect(await client.list('AutoUpgrade', 'env in (a,b)')).toEqual([1, 2]);
    expect(requests[1]).toBe(
      'GET /behind/proxy/api/v1/auto-upgrades?labelSelector=env+in+%28a%2Cb%29&continue=a%26b',
    );
  });

  it('encodes a name as one path segment', async () => {
    const { client, requests } = await startMockServer(respondWithJson({}));
    await client.delete('Window', '../clusters/a?x');
    expect(() => client.delete('Window', '..')).toThrow('not a name');
    expect(requests).toEqual(['DELETE /behind/proxy/api/v1/windows/..%2Fclusters%2Fa%3Fx']);
  });

  it("exposes a problem's status, message and issues", async () => {
    const issues = [{ path: ['spec'], message: 'is required' }];
    const { client } = await startMockServer(respondWithProblem(400, 'spec: is required', issues));
    await expect(client.get('Product', 'a')).rejects.toMatchObject({
      status: 400,
      message: 'spec: is required',
      issues,
    });
  });

  it.each([200, 302, 404])('rejects an HTML response with status %i', async (status) => {
    const { client } = await startMockServer(response(status, 'text/html', '<html>'));
    await expect(client.get('Product', 'a')).rejects.toMatchObject({
      status: 502,
      message: expect.stringContaining(`not a fleetstep hub (HTTP ${status})`),
    });
  });

  it('throws HubUnreachableError for a truncated response', async () => {
    const { client } = await startMockServer((response) =>
      response
        .writeHead(200, { 'content-type': 'application/json' })
        .write('{"ite', () => response.socket!.end()),
    );
    await expect(client.list('Cluster')).rejects.toBeInstanceOf(HubUnreachableError);
  });

  it('waits for a plan through an outage, without planning twice', async () => {
    const planning = respondWithJson({ id: 'p', phase: 'Planning' });
    const { client, requests } = await startMockServer(
      planning,
      destroyConnection,
      respondWithProblem(503, 'no store'),
      planning,
      respondWithJson({ phase: 'Ready' }),
    );
    const disconnectErrors: Error[] = [];
    const plan = await client.createPlan(
      { spec: { product: 'a', to: '1' } },
      { onDisconnect: (error) => disconnectErrors.push(error) },
    );
    expect(plan.phase).toBe('Ready');
    expect(requests.filter((request) => request.startsWith('POST'))).toHaveLength(1);
    expect(disconnectErrors).toHaveLength(1);
  });
});

describe('events', () => {
  it('reconnects after a close, a truncation and an outage, and drops a partial event', async () => {
    const { client } = await startMockServer(
      respondWithStream(`: ping\n\n${formatEvent(1)}`, 'end'),
      respondWithStream(`${formatEvent(2)}data: {"revis`, 'break'),
      response(502, 'text/html', 'Bad Gateway'),
      respondWithStream(formatEvent(3), 'stay'),
    );
    const revisions: number[] = [];
    const disconnectErrors: Error[] = [];
    for await (const { revision } of client.watchRollout('r', {
      onDisconnect: (error) => disconnectErrors.push(error),
    })) {
      if (revisions.push(revision) === 3) break;
    }
    expect(revisions).toEqual([1, 2, 3]);
    expect(disconnectErrors).toHaveLength(1);
  });

  it('throws when the rollout is deleted', async () => {
    const { client } = await startMockServer(
      respondWithStream(formatEvent(1), 'end'),
      respondWithProblem(404, 'gone'),
    );
    const updates = client.watchRollout('r');
    await updates.next();
    await expect(updates.next()).rejects.toBeInstanceOf(HubError);
  });

  it('does not retry if the first connection fails', async () => {
    const client = new HubClient({ url: `http://127.0.0.1:${await findFreePort()}`, token: 't', transport });
    await expect(client.watchRollout('r').next()).rejects.toBeInstanceOf(HubUnreachableError);
  });

  it("rejects with the signal's reason", async () => {
    const { client } = await startMockServer(respondWithStream(formatEvent(1), 'stay'));
    const controller = new AbortController();
    const updates = client.watchRollout('r', { signal: controller.signal });
    await updates.next();
    const next = updates.next();
    controller.abort(new Error('enough'));
    await expect(next).rejects.toThrow('enough');
  });
});
