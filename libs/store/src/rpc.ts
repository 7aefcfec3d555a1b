import { randomUUID } from 'node:crypto';
import type { KeyValueStore } from './key-value-store.js';
import type { PubSub } from './pub-sub.js';

const RESPONSE_TTL_MS = 60_000;

/**
 * Calls `readResponse` at once, after each message on the topic `requestId` and every second, until it returns a
 * value. Returns `undefined` after `timeoutMs`.
 */
export async function waitForResponse<Response>(
  pubSub: PubSub,
  requestId: string,
  timeoutMs: number,
  readResponse: () => Promise<Response | undefined>,
): Promise<Response | undefined> {
  for await (const _ of pubSub.poll(requestId, AbortSignal.timeout(timeoutMs))) {
    const response = await readResponse();
    if (response !== undefined) return response;
  }
  return undefined;
}

/** Request and response between processes. The responder stores the response, and publishes the request's id. */
export class RpcChannel<Response> {
  constructor(
    private readonly pubSub: PubSub,
    private readonly responses: KeyValueStore<Response>,
  ) {}

  /** Returns `undefined` if no response arrives within `timeoutMs`. */
  async sendRequest(
    send: (requestId: string) => Promise<void>,
    timeoutMs: number,
  ): Promise<Response | undefined> {
    const requestId = randomUUID();
    await send(requestId);
    return waitForResponse(this.pubSub, requestId, timeoutMs, () => this.responses.get(requestId));
  }

  async sendResponse(requestId: string, response: Response): Promise<void> {
    await this.responses.put(requestId, response, RESPONSE_TTL_MS);
    await this.pubSub.publish(requestId);
  }
}
