import { setTimeout as sleep } from 'node:timers/promises';
import { SocketModeClient } from '@slack/socket-mode';
import { WebAPIRateLimitedError } from '@slack/web-api';
import type { Logger } from 'pino';
import type { Dispatcher } from 'undici';
import { getErrorMessage } from '#model';
import { buildClientOptions, noopLogger } from './client-options.js';

const MAX_BACKOFF_MS = 60_000;
/** A connection that lasts this long resets the backoff. */
const STABLE_CONNECTION_MS = 10_000;
const SHUTDOWN_GRACE_MS = 2000;

interface SocketModeOptions {
  appToken: string;
  slackApi?: string;
  dispatcher: Dispatcher;
  log: Logger;
  receive(payload: unknown): void;
}

/**
 * Keeps a Socket Mode connection open, and returns a function that closes it. The SDK's reconnection is
 * disabled: on a permanent failure it throws from an event handler, which would crash the hub.
 */
export function startSocketMode(options: SocketModeOptions): () => Promise<void> {
  const stop = new AbortController();
  const runReconnectLoop = async (): Promise<void> => {
    for (let failures = 0; !stop.signal.aborted;) {
      const openedAt = Date.now();
      const minDelayMs = await runConnection(options, stop.signal).then(
        () => 0,
        (error: unknown) => {
          const cause = getErrorMessage(error ?? 'the connection closed');
          if (!stop.signal.aborted) options.log.warn({ cause }, 'Cannot connect to Slack; trying again');
          return error instanceof WebAPIRateLimitedError ? error.retryAfter * 1000 : 1;
        },
      );
      failures = minDelayMs === 0 && Date.now() - openedAt > STABLE_CONNECTION_MS ? 0 : failures + 1;
      const delayMs = Math.max(minDelayMs, Math.min(250 * (2 ** failures - 1), MAX_BACKOFF_MS));
      await sleep(delayMs, undefined, { signal: stop.signal }).catch(() => {});
    }
  };
  const running = runReconnectLoop();
  return () => {
    stop.abort();
    return Promise.race([running, sleep(SHUTDOWN_GRACE_MS, undefined, { ref: false })]);
  };
}

/** Resolves when the connection closes. */
async function runConnection(
  { appToken, slackApi, dispatcher, log, receive }: SocketModeOptions,
  stop: AbortSignal,
): Promise<void> {
  const client = new SocketModeClient({
    appToken,
    autoReconnectEnabled: false,
    logger: noopLogger,
    clientOptions: buildClientOptions(slackApi, dispatcher),
    // The SDK can terminate an unresponsive connection only without a custom dispatcher.
    dispatcher: (process.env.https_proxy ?? process.env.HTTPS_PROXY) ? dispatcher : undefined,
  });
  client.on('slack_event', ({ ack, body }: { ack(): Promise<void>; body: unknown }) => {
    // If the acknowledgement is lost, Slack may redeliver the event, which is deduplicated.
    ack().catch(() => {});
    receive(body);
  });
  const closed = new Promise((resolve) => client.once('disconnected', resolve));
  const disconnect = (): void => void client.disconnect();
  stop.addEventListener('abort', disconnect);
  try {
    await client.start();
    log.info('Connected to Slack');
    await closed;
  } finally {
    stop.removeEventListener('abort', disconnect);
  }
}
