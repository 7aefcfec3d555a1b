import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { gunzipSync } from 'node:zlib';
import type { Retry } from '#apply';
import {
  ApiError,
  Backoff,
  type ProxiedRequest,
  type ProxiedWriteRequest,
  isServerUnavailable,
  type KubeReader,
  type ProxiedResponse,
} from '#kube';
import { parseJson, stringifyJson } from '#objects';

/** One of Helm's requests. */
export type HelmRequest =
  ProxiedWriteRequest | (ProxiedRequest & { method: 'GET' }) | (ProxiedRequest & { method: 'DELETE' });

/** Returns the JSON response body, or streams an upstream response through `sendResponse` and returns nothing. */
export type ProxyHandler = (
  helmRequest: HelmRequest,
  sendResponse: (upstreamResponse: ProxiedResponse) => Promise<void>,
) => Promise<object | void>;

export interface ApiProxy {
  origin: string;
  /** The API server URL for Helm. Its path is a secret that is valid for one run. */
  url: string;
  /** Aborts on the first error that is not the API server's rejection of a request. Nothing is proxied after that. */
  signal: AbortSignal;
  /** Waits for in-flight requests. */
  close(): Promise<void>;
}

/** Shorter than the request timeout. Helm renews a watch that ends. */
const WATCH_TIMEOUT_SECONDS = 30;
/** Helm's discovery times out after 32 s. A longer outage stops the run, and the engine retries the hop. */
const RETRY_TIMEOUT_MS = 15_000;
const DISCOVERY_PATH = /^\/openapi\/|^\/apis\/[^/]+\/[^/]+$/;

/**
 * Helm reaches the cluster only through this proxy. So it never has the cluster's credential, each write passes the
 * lease check, and a Helm process that outlives its worker has no access.
 */
export async function startApiProxy(handle: ProxyHandler, signal?: AbortSignal): Promise<ApiProxy> {
  const secret = `/${randomBytes(24).toString('hex')}`;
  const failure = new AbortController();
  const stopped = AbortSignal.any([failure.signal, ...(signal ? [signal] : [])]);
  const inFlight = new Set<Promise<void>>();

  const handleRequest = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    if (!request.url?.startsWith(`${secret}/`) || stopped.aborted) return void response.writeHead(403).end();
    const disconnect = new AbortController();
    response.once('close', () => disconnect.abort());
    try {
      const helmRequest = await parseHelmRequest(request, request.url.slice(secret.length));
      const requestSignal =
        helmRequest.method === 'GET' ? AbortSignal.any([stopped, disconnect.signal]) : stopped;
      const responseBody = await handle({ ...helmRequest, signal: requestSignal }, (upstreamResponse) =>
        forwardResponse(upstreamResponse, response, helmRequest),
      );
      if (responseBody) sendJson(response, 200, responseBody);
    } catch (error) {
      if (error instanceof ApiError && !isServerUnavailable(error) && !response.headersSent) {
        const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', code: error.status };
        sendJson(response, error.status, { ...status, ...error.body });
      } else if (!disconnect.signal.aborted) failure.abort(error);
    }
  };
  const server = createServer((request, response) => {
    const serving = handleRequest(request, response).finally(() => inFlight.delete(serving));
    inFlight.add(serving);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    origin,
    url: origin + secret,
    signal: stopped,
    async close() {
      server.close();
      server.closeAllConnections();
      await Promise.all(inFlight);
    },
  };
}

async function parseHelmRequest(request: IncomingMessage, target: string): Promise<HelmRequest> {
  const { pathname, searchParams } = new URL(`http://cluster${target}`);
  const query = Object.fromEntries(searchParams);
  return {
    method: request.method as HelmRequest['method'],
    path: pathname,
    query: query.watch ? { ...query, timeoutSeconds: WATCH_TIMEOUT_SECONDS } : query,
    // Helm accepts both encodings, but this process can parse error responses only as JSON.
    accept: request.headers.accept?.replaceAll('application/vnd.kubernetes.protobuf', 'application/json'),
    contentType: request.headers['content-type'],
    body: Buffer.concat(await request.toArray()),
  } as HelmRequest;
}

async function forwardResponse(
  { status, headers, body }: ProxiedResponse,
  response: ServerResponse,
  helmRequest: HelmRequest,
): Promise<void> {
  // A truncated response is retried, so only a watch is streamed; any other body is buffered.
  const bufferedBody = helmRequest.query?.watch ? undefined : Buffer.concat(await body.toArray());
  for (const name of ['content-type', 'content-encoding']) {
    if (headers[name]) response.setHeader(name, headers[name]);
  }
  response.writeHead(status);
  if (bufferedBody) return void response.end(bufferedBody);
  response.flushHeaders();
  await pipeline(body, response).catch(() => {});
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(stringifyJson(body));
}

export async function getJson<Result>(reader: KubeReader, request: ProxiedRequest): Promise<Result> {
  let result: unknown;
  await reader.forward(request, async ({ headers, body }) => {
    const bytes = Buffer.concat(await body.toArray());
    result = parseJson(String(headers['content-encoding'] === 'gzip' ? gunzipSync(bytes) : bytes));
  });
  return result as Result;
}

/**
 * On a transient error Helm fails or treats an API as absent, and another run would repeat its hooks, so the request is
 * retried here. An unavailable aggregated API is reported to Helm's discovery, which tolerates that.
 */
export function withRequestRetries(
  handle: ProxyHandler,
  retryExtension: Retry,
  timeoutMs: number,
): ProxyHandler {
  return async (helmRequest, sendResponse) => {
    const backoff = new Backoff(helmRequest.signal);
    const send = (): ReturnType<ProxyHandler> => handle(helmRequest, sendResponse);
    for (;;) {
      try {
        return await (DISCOVERY_PATH.test(helmRequest.path)
          ? send()
          : retryExtension(helmRequest.path, send));
      } catch (error) {
        if (!isServerUnavailable(error)) throw error;
        if (!(await backoff.waitForRetry(Math.min(timeoutMs, RETRY_TIMEOUT_MS)))) throw error;
      }
    }
  };
}

export function createReadOnlyHandler(reader: KubeReader): ProxyHandler {
  return async (helmRequest, sendResponse) => {
    if (helmRequest.method === 'GET') return reader.forward(helmRequest, sendResponse);
    throw new ApiError(403, {
      reason: 'Forbidden',
      message: 'Writes are forbidden while a chart is rendered.',
    });
  };
}
