import type { Logger } from 'pino';
import { toOutageError, parseRedisUrl, Store } from '#store';
import { startWorker } from '#worker';
import { createLogger, watchLogLevel } from '#runtime';
import { readAccessSettings, type AccessOptions } from './auth/settings.js';
import { stopAndLogError } from './background-component.js';
import { loadChat } from './chat.module.js';
import { openDataDirectory } from './data-directory/data-directory.js';
import { startEmbeddedRedis } from './data-directory/embedded-redis.js';
import { serveApi } from './http/server.js';

export interface HubOptions extends AccessOptions {
  data: string;
  host?: string;
  /** 0 selects a free port. */
  port?: number;
  /** Default: an embedded Redis in the data directory. */
  redis?: string;
  worker?: boolean;
  log?: Logger;
  /** The Slack and Mattermost settings. Default: `process.env`. */
  chat?: NodeJS.ProcessEnv;
}

export interface RunningHub {
  url: string;
  token: string;
  tokenFile: string;
  /** The Redis URL, for additional workers. */
  redis: string;
  stop(): Promise<void>;
}

/** Resolves once the hub is listening. A failed start releases everything that it opened. */
export async function runHub(options: HubOptions): Promise<RunningHub> {
  const { host = '127.0.0.1', port = 7440, worker = true, log = createLogger() } = options;
  // Disposed in reverse order: the worker, the Nest application, the store, Redis, the data directory.
  const resources = new AsyncDisposableStack();
  const deferStop = (stop: () => Promise<void>): void => resources.defer(() => stopAndLogError(stop, log));
  let disposal: Promise<void> | undefined;
  try {
    if (options.redis !== undefined) parseRedisUrl(options.redis);
    const access = await readAccessSettings(host, options);
    const startChat = await loadChat(options.chat ?? process.env);
    const directory = await openDataDirectory(options.data);
    deferStop(directory.close);

    let { redis } = options;
    if (redis === undefined) {
      const server = await startEmbeddedRedis(directory.redisDirectory, log);
      deferStop(server.stop);
      redis = server.url;
    }
    const store = await Store.open({ url: redis, key: directory.key });
    deferStop(() => store.close());
    resources.defer(watchLogLevel(store.logLevel, log));

    const api = await serveApi({ host, port, token: directory.token, access, store, startChat, log });
    deferStop(api.close);
    await directory.writeUrlFile(api.url);

    // Started last, so that a hub that cannot bind its port touches no cluster.
    if (worker) deferStop((await startWorker(store, log)).stop);
    return {
      url: api.url,
      token: directory.token,
      tokenFile: directory.tokenFile,
      redis,
      stop: () => (disposal ??= resources.disposeAsync()),
    };
  } catch (error) {
    await resources.disposeAsync();
    throw toOutageError(error) ?? error;
  }
}
