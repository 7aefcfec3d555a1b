import { Agent, type IncomingHttpHeaders, request as requestOverHttp1 } from 'node:http';
import { type ClientHttp2Session, connect, constants } from 'node:http2';
import type { Readable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { callbackify } from 'node:util';
import type { Dialer } from './dial.js';

export interface RawRequest {
  method: string;
  path: string;
  headers: Record<string, string | string[]>;
  body?: string | Buffer;
  signal: AbortSignal;
}

export interface RawResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

export type SendRequest = (request: RawRequest) => Promise<RawResponse>;

/** An API server's default limit for one connection. Above it, watches would starve other requests. */
const MAX_STREAMS = 100;
const WINDOW_BYTES = 4 * 1024 * 1024;
/** Shorter than the idle timeout after which load balancers silently drop a connection. */
const IDLE_TIMEOUT_MS = 45_000;

/**
 * Connections to one server: HTTP/2, or HTTP/1.1 if a gateway supports only that. undici is not used because it
 * handles a graceful GOAWAY by aborting and resending open requests, and an API server sends GOAWAY with every
 * 401, and at random under --goaway-chance.
 */
export class Http2Pool {
  private readonly streamCounts = new Map<ClientHttp2Session, number>();
  private agent?: Agent;
  private pendingConnection?: Promise<void>;
  private isClosed = false;

  constructor(
    private readonly server: URL,
    private readonly dial: Dialer,
  ) {}

  /** Calls `use` when a connection has a free stream. Concurrent callers share one connection attempt. */
  async withConnection(use: (send: SendRequest) => Promise<RawResponse>): Promise<RawResponse> {
    for (;;) {
      if (this.isClosed) throw new Error('the connection was closed');
      const { agent } = this;
      if (agent) return use((request) => this.sendHttp1(agent, request));
      for (const [session, openCount] of this.streamCounts) {
        const limit = Math.min(MAX_STREAMS, session.remoteSettings?.maxConcurrentStreams || MAX_STREAMS);
        if (!session.closed && !session.destroyed && openCount < limit)
          return use((request) => this.sendHttp2(session, request));
      }
      await (this.pendingConnection ??= this.addConnection().finally(
        () => (this.pendingConnection = undefined),
      ));
    }
  }

  /** Closes gracefully: open requests complete. */
  close(): void {
    this.isClosed = true;
    for (const session of this.streamCounts.keys()) session.close();
  }

  destroy(): void {
    this.isClosed = true;
    for (const session of this.streamCounts.keys()) session.destroy(new Error('the connection was closed'));
    this.agent?.destroy();
  }

  private async addConnection(): Promise<void> {
    const socket = await this.dial(['h2', 'http/1.1']);
    if (this.isClosed || (socket as TLSSocket).alpnProtocol !== 'h2') {
      socket.destroy();
      this.agent = this.createHttp1Agent();
      return;
    }
    const settings = { enablePush: false, initialWindowSize: WINDOW_BYTES };
    const session = connect(this.server.origin, { createConnection: () => socket, settings });
    this.streamCounts.set(session, 0);
    session.once('connect', () => session.destroyed || session.setLocalWindowSize(4 * WINDOW_BYTES));
    // Its streams get the error too.
    session.on('error', () => undefined);
    session.once('close', () => {
      this.streamCounts.delete(session);
      socket.destroy();
    });
    session.setTimeout(IDLE_TIMEOUT_MS, () => session.close());
    session.unref();
  }

  private createHttp1Agent(): Agent {
    const agent = new Agent({ keepAlive: true, timeout: IDLE_TIMEOUT_MS });
    agent.createConnection = callbackify(() => this.dial(['http/1.1'])) as never;
    return agent;
  }

  private sendHttp1(agent: Agent, { method, path, headers, body, signal }: RawRequest): Promise<RawResponse> {
    const length = body && { 'content-length': Buffer.byteLength(body) };
    return new Promise((resolve, reject) => {
      requestOverHttp1({
        agent,
        method,
        path,
        headers: { ...headers, ...length, host: this.server.host },
        signal,
      })
        .on('response', (response) =>
          resolve({ status: response.statusCode ?? 0, headers: response.headers, body: response }),
        )
        .on('error', reject)
        .end(body);
    });
  }

  private sendHttp2(
    session: ClientHttp2Session,
    { method, path, headers, body, signal }: RawRequest,
  ): Promise<RawResponse> {
    const addToStreamCount = (delta: number): void => {
      const openCount = this.streamCounts.get(session);
      if (openCount === undefined) return;
      this.streamCounts.set(session, openCount + delta);
      if (openCount === 0) session.ref();
      else if (openCount + delta === 0) session.unref();
    };
    return new Promise((resolve, reject) => {
      const stream = session.request({ ...headers, ':method': method, ':path': path }, { endStream: !body });
      addToStreamCount(1);
      signal.addEventListener('abort', () => {
        stream.close(constants.NGHTTP2_CANCEL);
        stream.destroy();
      });
      const rejectRequest = (cause: Error): void =>
        reject(stream.rstCode === constants.NGHTTP2_REFUSED_STREAM ? new NotSentError(cause.message) : cause);
      stream
        .on('response', (response) =>
          resolve({ status: response[':status'] ?? 0, headers: response, body: stream }),
        )
        .on('error', rejectRequest)
        .on('close', () => {
          addToStreamCount(-1);
          rejectRequest(new Error('the connection was lost'));
        });
      if (body) stream.end(body);
    });
  }
}

/** The server refused the stream without processing it, as it does during a graceful GOAWAY. */
export class NotSentError extends Error {}
