import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool, type Dispatcher } from 'undici';

// oxlint-disable-next-line typescript/no-explicit-any -- tests read whichever field they like
export type Json = any;

const RETRY_DELAY_MS = 250;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A minimal client that is independent of `#kube`, so that each can verify the other. */
export class SandboxApiClient {
  private readonly pool: Pool;

  constructor(
    server: string,
    ca: string,
    private readonly token: string,
  ) {
    this.pool = new Pool(server, { connect: { ca }, bodyTimeout: 0 });
  }

  get(path: string): Promise<Json> {
    return this.request('GET', path);
  }

  /** As `get`, but returns undefined for a 404. */
  find(path: string): Promise<Json> {
    return this.get(path).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    });
  }

  create(path: string, body: Json): Promise<Json> {
    return this.request('POST', path, body);
  }

  /** A JSON patch if `body` is an array, else a merge patch. */
  patch(path: string, body: Json): Promise<Json> {
    return this.request(
      'PATCH',
      path,
      body,
      `application/${Array.isArray(body) ? 'json' : 'merge'}-patch+json`,
    );
  }

  delete(path: string, options?: Json): Promise<Json> {
    return this.request('DELETE', path, options);
  }

  /** Returns the parsed response, or its text if it is not JSON. Throws `ApiError` unless the status is 2xx. */
  async request(method: string, path: string, body?: Json, contentType = 'application/json'): Promise<Json> {
    const response = await this.send({ method, path, body: body && JSON.stringify(body) }, contentType);
    return response.headers['content-type'] === 'application/json'
      ? response.body.json()
      : response.body.text();
  }

  /** Lists and watches the collection at `path`, across API server restarts, until `signal` aborts. */
  async follow(
    path: string,
    onEvent: (object: Json, isDeleted: boolean) => void,
    signal: AbortSignal,
  ): Promise<void> {
    while (!signal.aborted) {
      try {
        const list = await this.get(path);
        for (const item of list.items) onEvent(item, false);
        const resourceVersion = list.metadata.resourceVersion;
        const { body } = await this.send({
          method: 'GET',
          path: `${path}?watch=1&resourceVersion=${resourceVersion}`,
          signal,
        });
        for await (const line of createInterface(body)) {
          const { type, object } = JSON.parse(line);
          if (type !== 'ERROR') onEvent(object, type === 'DELETED');
        }
      } catch {
        await sleep(RETRY_DELAY_MS);
      }
    }
  }

  close(): Promise<void> {
    return this.pool.destroy();
  }

  private async send(
    options: Dispatcher.RequestOptions,
    contentType?: string,
  ): Promise<Dispatcher.ResponseData> {
    const headers = {
      authorization: `Bearer ${this.token}`,
      'content-type': contentType,
      'user-agent': 'sandbox',
    };
    const response = await this.pool.request({ ...options, headers });
    if (response.statusCode < 300) return response;
    const cause = await response.body.text();
    throw new ApiError(
      response.statusCode,
      `${options.method} ${options.path}: ${response.statusCode} ${cause}`,
    );
  }
}
