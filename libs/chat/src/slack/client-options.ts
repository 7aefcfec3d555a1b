import { LogLevel, type FetchFunction, type Logger, type WebClientOptions } from '@slack/web-api';
import { fetch, type Dispatcher, type RequestInit } from 'undici';

const TIMEOUT_MS = 10_000;

const noop = (): void => {};

/** The SDK's log lines may contain a payload or a ticket, so its callers log errors instead. */
export const noopLogger: Logger = {
  debug: noop,
  info: noop,
  warn: noop,
  error: noop,
  setLevel: noop,
  setName: noop,
  getLevel: () => LogLevel.ERROR,
};

/** Disables the SDK's retries and rate-limit waits, which cannot be aborted. */
export function buildClientOptions(
  slackApiUrl: string | undefined,
  dispatcher: Dispatcher,
): WebClientOptions {
  const send: FetchFunction = (url, init) => fetch(url, { ...(init as RequestInit), dispatcher });
  return {
    slackApiUrl,
    fetch: send,
    timeout: TIMEOUT_MS,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
  };
}
