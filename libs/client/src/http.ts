import type { ProblemDetails } from '#model';
import { getErrorMessage } from '#model/core';
import { HubError, HubUnreachableError } from './errors.js';
import { waitForDelay } from './retry.js';

/** Sends one request. Injected, because browsers have only `fetch`, which is slow to load in Node.js. */
export type HttpTransport = (request: {
  method: string;
  url: URL;
  headers: Record<string, string>;
  body?: string | Uint8Array | AsyncIterable<Uint8Array>;
  /** The request, or reading its response, must fail after this long without data. */
  idleTimeoutMs: number;
  signal?: AbortSignal;
}) => Promise<{
  status: number;
  header(name: string): string | undefined;
  text: AsyncIterable<string>;
}>;

export interface ClientOptions {
  url: string;
  token: string;
  transport: HttpTransport;
}

export interface HubRequestOptions {
  query?: Record<string, string | number | boolean | undefined>;
  /** A `Uint8Array` is sent as `application/gzip`, any other value as JSON. */
  body?: object;
  /** A streamed alternative to `body`. `open` is called once per attempt. */
  upload?: { type: string; open(): AsyncIterable<Uint8Array> };
  accept?: string;
  idleTimeoutMs?: number;
  signal?: AbortSignal;
}

type HubResponse = Awaited<ReturnType<HttpTransport>>;

/** Longer than the hub's longest long poll, which is 60 s. */
const IDLE_TIMEOUT_MS = 90_000;
const MAX_THROTTLE_RETRIES = 30;
const MAX_RETRY_AFTER_SECONDS = 10;

/** Resolves when the headers of a successful response arrive. */
export async function sendHubRequest(
  connection: ClientOptions,
  method: string,
  path: string,
  requestOptions: HubRequestOptions,
): Promise<HubResponse> {
  const {
    query = {},
    body,
    upload,
    accept = 'application/json',
    idleTimeoutMs = IDLE_TIMEOUT_MS,
    signal,
  } = requestOptions;
  const url = new URL(`${connection.url.replace(/\/+$/, '')}/api/v1${path}`);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) url.searchParams.set(name, String(value));
  }
  const binary = body instanceof Uint8Array;
  const headers = {
    accept,
    authorization: `Bearer ${connection.token}`,
    ...(body && { 'content-type': binary ? 'application/gzip' : 'application/json' }),
    ...(upload && { 'content-type': upload.type }),
  };
  const throwUnreachable = (error: unknown): never => {
    signal?.throwIfAborted();
    throw new HubUnreachableError(connection.url, getErrorMessage(error));
  };
  const sendOnce = async (): Promise<HubResponse> => {
    const raw = await connection
      .transport({
        method,
        url,
        headers,
        body: upload?.open() ?? (binary ? body : JSON.stringify(body)),
        idleTimeoutMs,
        signal,
      })
      .catch(throwUnreachable);
    return { ...raw, text: catchStreamErrors(raw.text, throwUnreachable) };
  };
  let response = await sendOnce();
  // The hub does not process a throttled request, so a retry is safe for every method.
  for (let retryCount = 0; response.status === 429 && retryCount < MAX_THROTTLE_RETRIES; retryCount++) {
    const seconds = Number(response.header('retry-after'));
    if (!(seconds <= MAX_RETRY_AFTER_SECONDS)) break;
    await readBodyText(response);
    await waitForDelay(seconds * 1000, signal);
    response = await sendOnce();
  }
  if (response.status >= 300) throw await readHubError(connection, response);
  if (response.status !== 204 && !response.header('content-type')?.startsWith(accept)) {
    await readBodyText(response);
    throw createNotAHubError(connection, response);
  }
  return response;
}

export async function readJson<Result>(response: HubResponse): Promise<Result> {
  const text = await readBodyText(response);
  return (text === '' ? undefined : JSON.parse(text)) as Result;
}

async function* catchStreamErrors(
  text: AsyncIterable<string>,
  throwUnreachable: (error: unknown) => never,
): AsyncIterable<string> {
  try {
    yield* text;
  } catch (error) {
    throwUnreachable(error);
  }
}

async function readBodyText(response: HubResponse): Promise<string> {
  let text = '';
  for await (const chunk of response.text) text += chunk;
  return text;
}

async function readHubError(connection: ClientOptions, response: HubResponse): Promise<HubError> {
  const text = await readBodyText(response);
  if (!response.header('content-type')?.startsWith('application/problem+json'))
    return createNotAHubError(connection, response);
  const { detail, errors } = JSON.parse(text) as ProblemDetails;
  return new HubError(response.status, detail, errors);
}

/** For a proxy's error page, a redirect, or a different server on that port. */
function createNotAHubError({ url }: ClientOptions, { status }: HubResponse): HubError {
  return new HubError(
    502,
    `The server at ${url} is not a fleetstep hub (HTTP ${status}). Check the address, and any proxy in front of the hub.`,
  );
}
