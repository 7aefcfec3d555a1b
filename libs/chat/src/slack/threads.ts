import { setTimeout as sleep } from 'node:timers/promises';
import { WebAPIPlatformError, WebAPIRateLimitedError, WebClient } from '@slack/web-api';
import type { Dispatcher } from 'undici';
import { getErrorMessage, parseDuration, UserError } from '#model';
import { watchRollouts, getNewEvents, type NotifierDependencies, type RolloutSnapshot } from '#notifications';
import { getOriginChannel } from '../commands/upgrade.js';
import type { ChatSettings } from '../settings.js';
import { buildSlackMessage } from './message.js';
import {
  buildApprovalRequest,
  buildFailureReport,
  buildResolvedRequest,
  buildSummary,
} from './rollout-messages.js';
import { buildClientOptions, noopLogger } from './client-options.js';

/** Slack allows 50 updates a minute, and one post a second in a channel. This keeps all hubs below both. */
const CALL_INTERVAL_MS = 1250;
/** A rollout that ended longer ago gets no thread, for example when Slack has just been configured. */
const MAX_ENDED_AGE_MS = parseDuration('1h');
const TRANSIENT_ERROR_CODES = new Set([
  'ratelimited',
  'rate_limited',
  'internal_error',
  'fatal_error',
  'service_unavailable',
  'request_timeout',
]);
const CHANNEL_ACCESS_ERROR_CODES = new Set([
  'channel_not_found',
  'not_in_channel',
  'is_archived',
  'restricted_action',
]);

interface Thread {
  channel: string;
  ts: string;
  /** The root message as last sent to Slack, in JSON. */
  shown: string;
  told: string[];
  /** The approval requests that still have their button. */
  requests: { stage: string; ts: string }[];
}

/** Keeps one message up to date for each rollout. Returns a function that stops the updates. */
export function startThreadSync(
  hub: NotifierDependencies,
  settings: ChatSettings,
  dispatcher: Dispatcher,
): () => Promise<void> {
  const client = new WebClient(settings.botToken, {
    ...buildClientOptions(settings.slackApi, dispatcher),
    logger: noopLogger,
  });
  const threads = new ThreadSynchronizer(hub, client.chat, settings.channel);
  return watchRollouts(hub, {
    name: 'slack',
    onChange: (id, snapshot, signal) => threads.syncThread(id, snapshot, signal),
  });
}

class ThreadSynchronizer {
  private readonly records;

  constructor(
    private readonly hub: NotifierDependencies,
    private readonly chat: WebClient['chat'],
    private readonly defaultChannel: string | undefined,
  ) {
    this.records = hub.store.records.slackThreads;
  }

  async syncThread(id: string, snapshot: RolloutSnapshot | undefined, signal: AbortSignal): Promise<void> {
    const thread = await this.records.get<Thread>(id);
    if (!snapshot) return this.records.delete(id);
    const current = thread ?? (await this.createThread(id, snapshot, signal));
    if (!current) return;
    try {
      await this.updateThread(id, current, snapshot, signal);
    } catch (error) {
      if (getSlackErrorCode(error) !== 'message_not_found') throw error;
      // The root message was deleted. Later failures and approval requests need a new thread.
      await this.records.delete(id);
      if (thread) await this.syncThread(id, snapshot, signal);
    }
  }

  private async createThread(
    id: string,
    snapshot: RolloutSnapshot,
    signal: AbortSignal,
  ): Promise<Thread | undefined> {
    const { plan, endedAt } = snapshot.status;
    if (endedAt && Date.now() - Date.parse(endedAt) > MAX_ENDED_AGE_MS) return undefined;
    const message = buildSlackMessage(buildSummary(snapshot));
    for (const channel of new Set([await getOriginChannel(this.hub.store, plan), this.defaultChannel])) {
      if (!channel) continue;
      try {
        return await callThrottled(signal, async () => {
          const posted = await this.chat.postMessage({ ...message, channel, unfurl_links: false });
          const thread = {
            channel: posted.channel ?? channel,
            ts: posted.ts ?? '',
            shown: JSON.stringify(message),
            told: [],
            requests: [],
          };
          await this.records.put(id, thread);
          return thread;
        });
      } catch (error) {
        const cause = getSlackErrorCode(error);
        if (!cause || !CHANNEL_ACCESS_ERROR_CODES.has(cause)) throw error;
        this.hub.log.warn({ channel, cause }, 'Cannot post in this Slack channel; invite the app to it');
      }
    }
    return undefined;
  }

  /** Stores the thread after each API call, so that a hub that takes over does not repeat the call. */
  private async updateThread(
    id: string,
    thread: Thread,
    snapshot: RolloutSnapshot,
    signal: AbortSignal,
  ): Promise<void> {
    const { chat } = this;
    const { channel, ts } = thread;
    const callAndSave = (call: () => Promise<Partial<Thread>>): Promise<void> =>
      callThrottled(signal, async () => this.records.put(id, Object.assign(thread, await call())));
    const inThread = { channel, thread_ts: ts, unfurl_links: false };

    const summary = buildSlackMessage(buildSummary(snapshot));
    const lastMessage = JSON.stringify(summary);
    if (lastMessage !== thread.shown)
      await callAndSave(() => chat.update({ ...summary, channel, ts }).then(() => ({ shown: lastMessage })));

    const events = getNewEvents(snapshot, thread.told, new Date().toISOString());
    const clusters = events.flatMap(({ cluster }) => cluster ?? []);
    if (clusters.length > 0) {
      const sentKeys = [...thread.told, ...events.filter(({ cluster }) => cluster).map(({ key }) => key)];
      const reportedCount = sentKeys.filter((key) => key.startsWith('cluster/')).length;
      const message = buildSlackMessage(buildFailureReport(snapshot, clusters, reportedCount));
      await callAndSave(() => chat.postMessage({ ...message, ...inThread }).then(() => ({ told: sentKeys })));
    }

    for (const request of thread.requests) {
      const resolved = buildResolvedRequest(snapshot, request.stage);
      if (!resolved) continue;
      await callAndSave(async () => {
        await chat
          .update({ ...buildSlackMessage(resolved), channel, ts: request.ts })
          .catch((error: unknown) => {
            if (getSlackErrorCode(error) !== 'message_not_found') throw error;
          });
        return {
          requests: thread.requests.filter((other) => other !== request),
          // After a retry the stage may wait again.
          told: thread.told.filter((key) => key !== `approval/${request.stage}`),
        };
      });
    }

    const { key, stage } = events.find(({ type }) => type === 'rollout.approval_needed') ?? {};
    if (key === undefined || stage === undefined) return;
    await callAndSave(async () => {
      const message = buildSlackMessage(buildApprovalRequest(snapshot));
      // Also shown in the channel, since nobody follows the thread yet.
      const posted = await chat.postMessage({ ...message, ...inThread, reply_broadcast: true });
      return { told: [...thread.told, key], requests: [...thread.requests, { stage, ts: posted.ts ?? '' }] };
    });
  }
}

/** The delay elapses under the watcher's lease, so the rate limit applies across all hubs. */
async function callThrottled<Result>(signal: AbortSignal, call: () => Promise<Result>): Promise<Result> {
  signal.throwIfAborted();
  let delayMs = CALL_INTERVAL_MS;
  try {
    return await call();
  } catch (error) {
    if (error instanceof WebAPIRateLimitedError) delayMs = Math.max(delayMs, error.retryAfter * 1000);
    const errorCode = getSlackErrorCode(error);
    if (errorCode && !TRANSIENT_ERROR_CODES.has(errorCode)) throw error;
    throw new UserError('unavailable', `A Slack API call failed: ${getErrorMessage(error)}`);
  } finally {
    await sleep(delayMs, undefined, { signal }).catch(() => {});
  }
}

function getSlackErrorCode(error: unknown): string | undefined {
  return error instanceof WebAPIPlatformError ? error.data.error : undefined;
}
