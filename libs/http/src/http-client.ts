import type { IncomingHttpHeaders } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { request } from 'undici';
import {
  BlockedUrlError,
  createGuardedAgent,
  resolveRedirect,
  parseUrl,
  REDIRECT_STATUSES,
} from './address-guard.js';
import { LIMITS, UserError, type Credentials } from '#model';

const MiB = 2 ** 20;
const MAX_REDIRECTS = 10;
const MAX_PAGES = 200;
const MAX_ATTEMPTS = 3;
/** A longer retry delay is not awaited: requests to that server fail until it has elapsed. */
const MAX_RETRY_DELAY_MS = 10_000;
const IDLE_TIMEOUT_MS = 20_000;

/** An `Authorization` header, and the only origin to which it is sent. */
export interface Authorization {
  origin: string;
  header: string;
}

export interface GetOptions {
  signal: AbortSignal;
  authorization?: Authorization;
  headers?: Record<string, string>;
  /** Statuses other than 200 that are returned to the caller. A redirect among them is not followed. */
  accept?: number[];
  /** Caches the response, and revalidates it by ETag on the next request. */
  revalidate?: boolean;
  /**
   * Skips decompression. Some servers label a gzip archive `Content-Encoding: gzip`, and its digest covers the
   * raw bytes.
   */
  skipDecompression?: boolean;
}

export interface HttpResponse {
  /** After redirects. */
  url: URL;
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** Another attempt may succeed. */
class TransientError extends UserError {
  constructor(
    message: string,
    readonly retryDelayMs?: number,
  ) {
    super('unavailable', message);
  }
}

export function buildAuthorization(url: string, credentials: Credentials): Authorization | undefined {
  const { token, username = '', password } = credentials;
  const basic = password && `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
  const header = token ? `Bearer ${token}` : basic;
  return header ? { origin: new URL(url).origin, header } : undefined;
}

/** Omits the query string, which may contain a signature. */
export function formatUrl(url: URL | string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

/** Sends GET requests through the address guard, with retries, and throws a `UserError` on failure. */
export class HttpClient {
  private readonly dispatcher = createGuardedAgent({
    useProxy: true,
    headersTimeout: IDLE_TIMEOUT_MS,
    bodyTimeout: IDLE_TIMEOUT_MS,
    maxResponseSize: LIMITS.downloadBytes,
  });
  private readonly responseCache = new LRUCache<string, HttpResponse>({
    maxSize: 64 * MiB,
    sizeCalculation: ({ body }) => body.length + 1,
  });
  /** The rate-limit error for each credential and origin, until the limit resets. */
  private readonly rateLimitErrors = new LRUCache<string, UserError>({ max: 1000 });

  async get(address: string, options: GetOptions): Promise<HttpResponse> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.followRedirects(address, options);
      } catch (error) {
        const delayMs =
          error instanceof TransientError ? (error.retryDelayMs ?? 250 * attempt ** 2) : Infinity;
        if (attempt === MAX_ATTEMPTS || delayMs > MAX_RETRY_DELAY_MS) throw error;
        await sleep(delayMs, undefined, { signal: options.signal });
      }
    }
  }

  /** Follows `Link: <…>; rel="next"`. */
  async *getPages(address: string, options: GetOptions): AsyncGenerator<HttpResponse> {
    let next: string | undefined = address;
    for (let count = 0; next; count++) {
      if (count === MAX_PAGES)
        throw new UserError('invalid', `${formatUrl(address)} has over ${MAX_PAGES} pages.`);
      const response = await this.get(next, { ...options, revalidate: true });
      yield response;
      const link = /<([^>]*)>\s*;\s*rel="?next\b/.exec(String(response.headers.link))?.[1];
      next = link && new URL(link, response.url).href;
    }
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  private async followRedirects(address: string, options: GetOptions): Promise<HttpResponse> {
    try {
      let url = parseUrl(address);
      for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const response = await this.sendRequest(url, options);
        const { status, headers } = response;
        if (status === 200 || options.accept?.includes(status)) return response;
        if (!REDIRECT_STATUSES.includes(status) || !headers.location)
          throw createStatusError(address, response);
        url = resolveRedirect(url, headers.location);
      }
      throw new BlockedUrlError(`it redirects more than ${MAX_REDIRECTS} times`);
    } catch (error) {
      options.signal.throwIfAborted();
      throw error instanceof UserError ? error : toUserError(address, error as NodeJS.ErrnoException);
    }
  }

  private async sendRequest(url: URL, options: GetOptions): Promise<HttpResponse> {
    const { signal, revalidate } = options;
    const authorization = options.authorization?.origin === url.origin ? options.authorization.header : '';
    const caller = `${authorization} ${url.origin}`;
    const rateLimitError = this.rateLimitErrors.get(caller);
    if (rateLimitError) throw rateLimitError;

    const key = `${caller} ${url.href}`;
    const cached = revalidate ? this.responseCache.get(key) : undefined;
    const rawResponse = await request(url, {
      dispatcher: this.dispatcher,
      signal,
      headers: {
        'user-agent': 'fleetstep',
        ...options.headers,
        ...(authorization && { authorization }),
        ...(revalidate && { 'accept-encoding': 'gzip' }),
        ...(cached && { 'if-none-match': cached.headers.etag }),
      },
    });
    const { statusCode: status, headers } = rawResponse;
    if (Number(headers['content-length']) > LIMITS.downloadBytes) {
      rawResponse.body.on('error', () => {}).destroy();
      throw createTooLargeError(url);
    }
    let body = Buffer.from(await rawResponse.body.arrayBuffer());
    if (cached && status === 304) return cached;
    if (headers['content-encoding'] === 'gzip' && !options.skipDecompression && body.length > 0) {
      body = await promisify(gunzip)(body, { maxOutputLength: LIMITS.downloadBytes });
    }

    const response = { url, status, headers, body };
    const delayMs = getRateLimitDelayMs(response, Date.now());
    if (delayMs !== undefined) {
      const until = new Date(Date.now() + delayMs).toISOString().replace(/\.\d+/, '');
      const remedy = authorization ? 'Try again then' : 'Try again then, or give the source a token';
      const error = new TransientError(
        `${url.host} limits the rate of requests until ${until}. ${remedy}.`,
        delayMs,
      );
      if (delayMs > MAX_RETRY_DELAY_MS) this.rateLimitErrors.set(caller, error, { ttl: Math.ceil(delayMs) });
      throw error;
    }
    if (revalidate && status === 200 && headers.etag) this.responseCache.set(key, response);
    return response;
  }
}

/** Converts a `Retry-After` header to milliseconds from `now`. Returns NaN if it is missing or invalid. */
export function parseRetryAfter(header: string | undefined, now: number): number {
  return /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - now;
}

/** GitHub also reports rate limits with HTTP 403, and its docs specify a 60s delay if no header gives one. */
function getRateLimitDelayMs({ status, headers, body }: HttpResponse, now: number): number | undefined {
  if (status !== 429 && status !== 403) return undefined;
  const isExhausted = headers['x-ratelimit-remaining'] === '0';
  const requestedMs = [
    parseRetryAfter(headers['retry-after'], now),
    isExhausted ? Number(headers['x-ratelimit-reset']) * 1000 - now : NaN,
    body.includes('secondary rate limit') ? 60_000 : NaN,
    status === 429 ? 1000 : NaN,
  ].find(Number.isFinite);
  return requestedMs === undefined ? undefined : Math.min(Math.max(requestedMs, 0), 3_600_000);
}

export function createStatusError(address: string, { status }: HttpResponse): UserError {
  const summary = `${formatUrl(address)} returned HTTP ${status}`;
  if (status >= 500 || status === 408) return new TransientError(`${summary}. Try again later.`);
  if (status === 401 || status === 403) {
    return new UserError(
      'forbidden',
      `${summary}. Give the source a token, or a username and password, that may read it.`,
    );
  }
  return new UserError('not-found', `${summary}. Check the address; a private one also needs credentials.`);
}

function toUserError(address: string, error: NodeJS.ErrnoException): UserError {
  const { code = error.name } = error;
  const prefix = `${formatUrl(address)} cannot be fetched`;
  if (error instanceof BlockedUrlError) return new UserError('forbidden', `${prefix}: ${error.message}.`);
  if (code === 'UND_ERR_RES_EXCEEDED_MAX_SIZE' || code === 'ERR_BUFFER_TOO_LARGE')
    return createTooLargeError(address);
  if (/CERT|UNABLE_TO_(?:VERIFY|GET_ISSUER)/.test(code)) {
    return new UserError(
      'unavailable',
      `${prefix}: its certificate is not trusted (${code}). Set NODE_EXTRA_CA_CERTS on the workers to its CA file.`,
    );
  }
  const isTruncated = /SOCKET|CONTENT_LENGTH|ECONNRESET|^Z_/.test(code);
  const message = `${prefix}: ${isTruncated ? 'the response was truncated' : 'it is unreachable'} (${code}). Check that the workers can reach it.`;
  // A timeout is not retried, because it has already taken a long time.
  return code.endsWith('TIMEOUT') ? new UserError('unavailable', message) : new TransientError(message);
}

function createTooLargeError(url: URL | string): UserError {
  return new UserError(
    'invalid',
    `${formatUrl(url)} is larger than ${LIMITS.downloadBytes / MiB} MiB. Publish the manifests by themselves, or use a directory source.`,
  );
}
