import { setMaxListeners } from 'node:events';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { formatDuration, getErrorMessage } from '#model';
import { isRecord, getValueAt } from '#objects';
import { decodeResponse, encodeRequest } from './crd-codec.js';
import { type Credential, resolveCredential } from './credentials.js';
import { raceWithSignal, withTimeout } from './timeout.js';
import { createDialer, DialError } from './dial.js';
import { AggregatedApiError, ApiError, hasStatus, type KubeStatus, UnreachableError } from './errors.js';
import type { KubeconfigContext } from './kubeconfig.js';
import { NotSentError, Http2Pool, type RawResponse } from './http2-pool.js';
import { Backoff, isExtensionFailure, isTransientError } from './transient.js';
import type { RequestOptions, Timeouts } from './types.js';

export interface ApiRequest extends RequestOptions {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  /** Sent in place of `body`. */
  raw?: { body: Buffer; contentType: string };
  accept?: string;
  guard?: () => void;
  /** The timeout of one attempt. */
  timeoutMs?: number;
  /** If true, HTTP 429 and 500 are thrown as an `ApiError` and not retried. */
  skipsRetry?: boolean;
}

type Consume<Result> = (response: RawResponse) => Promise<Result>;

type Outcome<Result> =
  | { result: Result }
  /** The request may be retried after `retryAfterMs`, if that is set. */
  | { error: Error; retryAfterMs?: number }
  | { error: Error; isInterrupted: true };

interface Session {
  credential: Credential;
  pool: Http2Pool;
}

/** As in client-go. */
const MAX_THROTTLES = 10;
const MAX_RECONNECTS = 3;
/** A webhook may be down permanently, so its failure is retried only long enough to replace a closed connection. */
const WEBHOOK_RETRY_TIMEOUT_MS = 300;
const RENEWAL_MARGIN_MS = 10_000;
const MAX_CHUNK_BYTES = 16 * 2 ** 20;

/** Sends requests to one API server, each with a timeout, and retries transient failures for a few seconds. */
export class ApiTransport {
  closed = false;
  private pendingSession?: Promise<Session>;
  private session?: Session;
  private readonly server: URL;

  constructor(
    private readonly context: KubeconfigContext,
    readonly timeouts: Timeouts,
  ) {
    this.server = new URL(context.cluster.server);
  }

  requestJson<Result>(request: ApiRequest): Promise<Result> {
    return this.send(request, async (response) => {
      const bytes = await readBody(response);
      if (String(response.headers['content-type']).includes('json')) return decodeResponse(bytes) as Result;
      throw this.createUnreachableError(
        "it does not respond like a Kubernetes API server. Check the kubeconfig's server",
      );
    });
  }

  requestText(request: ApiRequest): Promise<string> {
    return this.send({ ...request, accept: '*/*' }, readText);
  }

  /**
   * `consume` may run more than once. Retrying a write is safe because each has a precondition: if the first
   * attempt was applied, the second gets a conflict.
   */
  async send<Result>(request: ApiRequest, consume: Consume<Result>): Promise<Result> {
    const { signal } = request;
    // All concurrent requests of a hop share one signal.
    if (signal) setMaxListeners(0, signal);
    const backoff = new Backoff(signal);
    for (let throttleCount = 0, reconnectCount = 0, isRetry = false; ; isRetry = true) {
      signal?.throwIfAborted();
      const session = this.getValidSession() ?? (await raceWithSignal(this.ensureSession(), signal));
      const outcome = await this.sendOnce(session, request, consume);
      if ('result' in outcome) return outcome.result;
      const error = await this.classifyError(request, outcome.error);
      if (error instanceof ApiError) error.isAfterRetry = isRetry;
      if ('isInterrupted' in outcome) {
        if (reconnectCount++ < MAX_RECONNECTS) continue;
        if (!(await backoff.waitForRetry(this.getRetryTimeoutMs(request, error)))) throw error;
      } else if (hasStatus(error, 401) && this.context.user.exec && reconnectCount++ === 0) {
        this.discardSession(session).close();
      } else if (outcome.retryAfterMs !== undefined && throttleCount++ < MAX_THROTTLES) {
        await sleep(outcome.retryAfterMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
      } else if (!(await backoff.waitForRetry(this.getRetryTimeoutMs(request, error)))) throw error;
    }
  }

  close(): void {
    this.closed = true;
    this.session?.pool.destroy();
  }

  private getRetryTimeoutMs({ query, skipsRetry }: ApiRequest, error: Error): number {
    if (this.closed || !isTransientError(error) || error instanceof AggregatedApiError) return 0;
    // `send` has already retried a 429.
    if (hasStatus(error, 429) || (skipsRetry && hasStatus(error, 500))) return 0;
    if (isExtensionFailure(error)) return query?.dryRun ? 0 : WEBHOOK_RETRY_TIMEOUT_MS;
    return this.timeouts.retry;
  }

  /** An aggregated API that is down returns the same 503 as an API server does. Its APIService distinguishes them. */
  private async classifyError({ path, signal }: ApiRequest, error: Error): Promise<Error> {
    const [, group, version] = /^(?:\/openapi\/v3)?\/apis\/([^/]+\.[^/]+)\/([^/]+)/.exec(path) ?? [];
    if (!version || !hasStatus(error, 503)) return error;
    const outcome = await this.sendOnce(
      await raceWithSignal(this.ensureSession(), signal),
      { path: `/apis/apiregistration.k8s.io/v1/apiservices/${version}.${group}`, signal },
      async (response) => decodeResponse(await readBody(response)),
    );
    // Without permission to read the APIService, rely on the aggregator's response not being a Status.
    const isAggregated =
      'result' in outcome
        ? Boolean(getValueAt(outcome.result, 'spec', 'service'))
        : hasStatus(outcome.error, 403) && !error.body.kind;
    return isAggregated ? new AggregatedApiError(error.status, error.body) : error;
  }

  private sendOnce<Result>(
    session: Session,
    request: ApiRequest,
    consume: Consume<Result>,
  ): Promise<Outcome<Result>> {
    const { method = 'GET', timeoutMs = this.timeouts.request } = request;
    const path = this.server.pathname.replace(/\/$/, '') + request.path + formatQuery(request.query);
    const body = request.body === undefined ? request.raw?.body : encodeRequest(request.body);
    const compress = !this.context.cluster['disable-compression'] && !request.query?.watch;
    const headers = {
      ...session.credential.headers,
      // The server also uses this as the field manager's name.
      'user-agent': 'fleetstep',
      accept: request.accept ?? 'application/json',
      ...(compress && { 'accept-encoding': 'gzip' }),
      ...(body && { 'content-type': `application/${method === 'PATCH' ? 'merge-patch+' : ''}json` }),
      ...(request.raw && { 'content-type': request.raw.contentType }),
    };

    const sendRequest = async (signal: AbortSignal): Promise<Outcome<Result>> => {
      let isInGuard = false;
      try {
        const response = await session.pool.withConnection((send) => {
          isInGuard = true;
          signal.throwIfAborted();
          request.guard?.();
          isInGuard = false;
          return send({ method, path, headers, body, signal });
        });
        if (response.status < 300) return { result: await consume(response) };
        return {
          error: this.createResponseError(request, response.status, await readText(response)),
          retryAfterMs: request.skipsRetry && response.status === 429 ? undefined : getRetryAfterMs(response),
        };
      } catch (cause) {
        if (isInGuard || cause instanceof UnreachableError) throw cause;
        const error = this.createUnreachableError(getErrorMessage(cause), cause);
        if (cause instanceof DialError) throw error;
        return cause instanceof NotSentError ? { error, retryAfterMs: 0 } : { error, isInterrupted: true };
      }
    };
    return withTimeout(sendRequest, timeoutMs, request.signal, () => {
      // A timeout is the only sign of a half-open connection.
      this.discardSession(session).destroy();
      return this.createUnreachableError(`no response in ${formatDuration(timeoutMs)}`);
    });
  }

  private getValidSession(): Session | undefined {
    if (this.session && Date.now() > this.session.credential.expiresAt - RENEWAL_MARGIN_MS)
      this.discardSession(this.session).close();
    return this.closed ? undefined : this.session;
  }

  private ensureSession(): Promise<Session> {
    if (this.closed) return Promise.reject(this.createUnreachableError('the connection was closed'));
    this.pendingSession ??= this.openSession().catch((error: unknown) => {
      this.pendingSession = undefined;
      throw error instanceof UnreachableError
        ? error
        : this.createUnreachableError(getErrorMessage(error), error);
    });
    return this.pendingSession;
  }

  private async openSession(): Promise<Session> {
    const credential = await resolveCredential(this.context);
    const pool = new Http2Pool(
      this.server,
      createDialer(this.context.cluster, credential, this.timeouts.connect),
    );
    if (this.closed) pool.destroy();
    return (this.session = { credential, pool });
  }

  /** The next request gets a fresh credential and connection. */
  private discardSession(session: Session): Http2Pool {
    if (this.session === session) this.session = this.pendingSession = undefined;
    return session.pool;
  }

  private createResponseError({ path }: ApiRequest, status: number, text: string): Error {
    if (status === 401) {
      const message =
        'The API server does not accept the credential; it may have expired. Register the cluster again with a fresh kubeconfig.';
      return new ApiError(status, { reason: 'Unauthorized', message });
    }
    const body = parseStatus(text);
    if (body) return new ApiError(status, body);
    // An unavailable aggregated API also returns a plain 503, which does not mean that the cluster is down.
    const isGatewayError = status === 502 || status === 504 || (status === 503 && !path.startsWith('/apis/'));
    if (isGatewayError) return this.createUnreachableError(`a gateway responded with HTTP ${status}`);
    return new ApiError(status, { message: `The API server responded with HTTP ${status} for ${path}.` });
  }

  private createUnreachableError(reason: string, cause?: unknown): UnreachableError {
    return new UnreachableError(`Cannot reach ${this.context.cluster.server}: ${reason}.`, { cause });
  }
}

export function buildMetadataAccept(suffix: '' | 'List'): string {
  return `application/json;as=PartialObjectMetadata${suffix};g=meta.k8s.io;v=v1,application/json`;
}

function formatQuery(query: ApiRequest['query'] = {}): string {
  const entries = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  return entries.length > 0
    ? `?${new URLSearchParams(entries.map(([key, value]) => [key, String(value)] as [string, string]))}`
    : '';
}

/** Not `toArray`, whose iterator costs more than the rest of a small request. */
async function readBody({ headers, body }: RawResponse): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await finished(
    body.on('data', (chunk: Buffer) => chunks.push(chunk)),
    { writable: false },
  );
  const bytes = Buffer.concat(chunks);
  if (headers['content-encoding'] !== 'gzip') return bytes;
  // The gzip trailer has the uncompressed size, so one output buffer is enough.
  const chunkSize = Math.min(bytes.readUInt32LE(bytes.length - 4), MAX_CHUNK_BYTES) + 64;
  // Asynchronous gunzip takes twice the CPU, and parsing the result blocks the thread for longer anyway.
  return gunzipSync(bytes, { chunkSize });
}

async function readText(response: RawResponse): Promise<string> {
  return (await readBody(response)).toString();
}

function parseStatus(text: string): KubeStatus | undefined {
  try {
    const body: unknown = JSON.parse(text);
    return isRecord(body) && body.kind === 'Status' ? body : undefined;
  } catch {
    return undefined;
  }
}

function getRetryAfterMs({ status, headers }: RawResponse): number | undefined {
  const seconds = Number.parseInt(String(headers['retry-after']), 10);
  if (status === 429) return 1000 * Math.min(Number.isNaN(seconds) ? 1 : seconds, 60);
  return status >= 500 && seconds >= 0 ? 1000 * Math.min(seconds, 60) : undefined;
}
