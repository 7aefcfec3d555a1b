import { isTransientError } from './errors.js';
import { sendHubRequest, type ClientOptions } from './http.js';
import { waitWithBackoff, type RetryOptions } from './retry.js';

/** Three times the hub's ping interval. */
const IDLE_TIMEOUT_MS = 45_000;

/**
 * Yields server-sent events indefinitely. After the first connection, it reconnects on transient errors. No
 * update is lost, because the hub starts each connection with the full state.
 */
export async function* streamEvents<Event>(
  connection: ClientOptions,
  path: string,
  { signal, onDisconnect }: RetryOptions,
): AsyncGenerator<Event, never> {
  const { createParser } = await import('eventsource-parser');
  let connected = false;
  let reported = false;
  for (let failureCount = 0; ; failureCount++) {
    try {
      const response = await sendHubRequest(connection, 'GET', path, {
        accept: 'text/event-stream',
        idleTimeoutMs: IDLE_TIMEOUT_MS,
        signal,
      });
      connected = true;
      const pendingEvents: string[] = [];
      const parser = createParser({ onEvent: ({ data }) => pendingEvents.push(data) });
      for await (const chunk of response.text) {
        parser.feed(chunk);
        for (const data of pendingEvents.splice(0)) {
          failureCount = 0;
          reported = false;
          yield JSON.parse(data) as Event;
        }
      }
    } catch (error) {
      if (!connected || !isTransientError(error)) throw error;
      if (!reported) onDisconnect?.(error);
      reported = true;
    }
    await waitWithBackoff(failureCount, signal);
  }
}
