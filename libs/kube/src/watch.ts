import { setMaxListeners } from 'node:events';
import type { Readable } from 'node:stream';
import { setImmediate as yieldToEventLoop, setTimeout as sleep } from 'node:timers/promises';
import { getObjectKey, type KubeObject, parseJson } from '#objects';
import { hasStatus, type KubeStatus } from './errors.js';
import { type ApiContext, buildCollectionRequest, listPages, withType } from './list.js';
import { isTransientError } from './transient.js';
import { buildMetadataAccept } from './transport.js';
import type { ResourceQuery, WaitOptions } from './types.js';

type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: KubeObject }
  | { type: 'ERROR'; object: KubeStatus };

type Matches = Map<string, KubeObject>;

const INITIAL_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 2000;

export async function watchUntil<Result>(
  api: ApiContext,
  queries: ResourceQuery[],
  decide: (matches: KubeObject[][]) => Result | undefined | Promise<Result | undefined>,
  { timeout, signal, recheckIntervalMs }: WaitOptions,
): Promise<Result | undefined> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  setMaxListeners(0, controller.signal, ...(signal ? [signal] : []));
  const matchesByQuery = queries.map((): Matches | undefined => undefined);
  let changed = true;
  let isTimedOut = false;
  let wake = (): void => undefined;
  const markChanged = (): void => {
    changed = true;
    wake();
  };
  const abortWait = (reason: unknown): void => {
    controller.abort(reason);
    markChanged();
  };

  const onAbort = (): void => abortWait(signal?.reason);
  signal?.addEventListener('abort', onAbort);
  const recheckTimer =
    recheckIntervalMs === undefined ? undefined : setInterval(markChanged, recheckIntervalMs);
  const timer = setTimeout(
    () => {
      isTimedOut = true;
      markChanged();
    },
    // Longer delays overflow, and fire at once.
    Math.min(Math.max(timeout, 0), 2 ** 31 - 1),
  );
  queries.forEach((query, index) => {
    const publishMatches = (matches: Matches): void => {
      matchesByQuery[index] = matches;
      markChanged();
    };
    listAndWatch(api, query, publishMatches, controller.signal).catch(abortWait);
  });

  try {
    for (;;) {
      if (!changed) await new Promise<void>((resolve) => (wake = resolve));
      // Events that arrive together cause one call of `decide`.
      await yieldToEventLoop();
      changed = false;
      controller.signal.throwIfAborted();
      // `decide` is called at least once, however short `timeout` is.
      if (!matchesByQuery.every((matches) => matches !== undefined)) continue;
      const result = await decide(matchesByQuery.map((matches) => [...matches.values()]));
      if (result !== undefined || isTimedOut) return result;
    }
  } finally {
    clearTimeout(timer);
    clearInterval(recheckTimer);
    signal?.removeEventListener('abort', onAbort);
    controller.abort();
  }
}

/** Lists, watches from the list's resourceVersion, and lists again whenever the watch ends. */
async function listAndWatch(
  api: ApiContext,
  query: ResourceQuery,
  publishMatches: (matches: Matches) => void,
  signal: AbortSignal,
): Promise<never> {
  let failingSince: number | undefined;
  for (let delayMs = INITIAL_BACKOFF_MS; ; delayMs = Math.min(2 * delayMs, MAX_BACKOFF_MS)) {
    const startedAt = Date.now();
    let listed = false;
    try {
      const matches: Matches = new Map();
      let version = '';
      for await (const page of listPages(api, query, { signal })) {
        for (const item of page.items) matches.set(getObjectKey(item), item);
        // Only the first page's version is sure to be no newer than any item.
        version ||= page.resourceVersion;
      }
      publishMatches(matches);
      listed = true;
      failingSince = undefined;
      // Most waits end after the initial list, and need no watch.
      await sleep(1, undefined, { signal });
      await watchChanges(api, query, version, signal, (type, object) => {
        if (type === 'DELETED') matches.delete(getObjectKey(object));
        else matches.set(getObjectKey(object), object);
        publishMatches(matches);
      });
    } catch (error) {
      signal.throwIfAborted();
      if (hasStatus(error, 404)) publishMatches(new Map());
      else if (!(isTransientError(error) || hasStatus(error, 410)) || api.transport.closed) throw error;
      else if (!listed) {
        // Long enough for an API server to restart, and short enough not to delay other clusters.
        failingSince ??= startedAt;
        if (Date.now() - failingSince > 3 * api.transport.timeouts.connect) throw error;
      }
    }
    if (Date.now() - startedAt > MAX_BACKOFF_MS) delayMs = INITIAL_BACKOFF_MS;
    await sleep(delayMs, undefined, { signal });
  }
}

async function watchChanges(
  api: ApiContext,
  query: ResourceQuery,
  resourceVersion: string,
  signal: AbortSignal,
  onChange: (type: string, object: KubeObject) => void,
): Promise<void> {
  const { watch: watchTimeoutMs, connect } = api.transport.timeouts;
  const request = await buildCollectionRequest(api, query);
  let opened = false;
  await api.transport.send(
    {
      ...request,
      query: {
        ...request.query,
        watch: true,
        resourceVersion,
        timeoutSeconds: Math.ceil(watchTimeoutMs / 1000),
      },
      accept: query.metadataOnly ? buildMetadataAccept('') : undefined,
      // The server ends the watch after `timeoutSeconds`; if that is not received, the connection is dead.
      timeoutMs: watchTimeoutMs + connect,
      signal,
    },
    async ({ body }) => {
      try {
        // A retried request would replay events, and report stale states as current.
        if (opened) return;
        opened = true;
        for await (const line of readLines(body)) {
          const event = parseJson(line) as WatchEvent;
          if (event.type === 'ERROR') return;
          if (event.type !== 'BOOKMARK') onChange(event.type, withType(event.object, query));
        }
      } finally {
        body.destroy();
      }
    },
  );
}

/** Unlike readline, this ends when the stream is destroyed, and never yields a truncated line. */
async function* readLines(body: Readable): AsyncGenerator<string> {
  let partial = '';
  for await (const chunk of body.setEncoding('utf8')) {
    const lines = (chunk as string).split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? '';
    yield* lines;
  }
}
