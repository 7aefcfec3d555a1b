import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { buildRedisKey } from './keys.js';
import type { PubSub } from './pub-sub.js';
import { waitForResponse } from './rpc.js';
import { SCHEMA } from './schema.js';

const TIMEOUT_MS = 10_000;

/** Requests the status of every worker. Only workers subscribe to its channel, so PUBLISH returns their count. */
export class WorkerStatusRpc {
  private readonly channel: string;

  constructor(
    private readonly redis: Redis,
    private readonly subscriber: Redis,
    private readonly pubSub: PubSub,
  ) {
    // Unlike keys, channels are shared by all databases of a server.
    this.channel = buildRedisKey(SCHEMA.workerStatus, String(redis.options.db ?? 0));
  }

  /** `unresponsiveCount` is the number of connected workers that did not respond in time. */
  async requestStatuses<Answer>(): Promise<{ responses: Answer[]; unresponsiveCount: number }> {
    const id = randomUUID();
    const workerCount = await this.redis.publish(this.channel, id);
    let responses: string[] = [];
    await waitForResponse(this.pubSub, id, TIMEOUT_MS, async () => {
      responses = await this.redis.lrange(buildRedisKey(SCHEMA.workerStatus, id), 0, -1);
      return responses.length >= workerCount ? responses : undefined;
    });
    return {
      responses: responses.map((text) => JSON.parse(text) as Answer),
      unresponsiveCount: Math.max(0, workerCount - responses.length),
    };
  }

  /** Returns a function that unsubscribes. */
  serve(getStatus: () => Promise<unknown>, onError: (error: unknown) => void): () => void {
    const sendResponse = async (id: string): Promise<void> => {
      const key = buildRedisKey(SCHEMA.workerStatus, id);
      const text = JSON.stringify(await getStatus());
      await Promise.all([this.redis.rpush(key, text), this.redis.pexpire(key, 2 * TIMEOUT_MS)]);
      await this.pubSub.publish(id);
    };
    const listener = (channel: string, id: string): void => {
      if (channel === this.channel) sendResponse(id).catch(onError);
    };
    this.subscriber.on('message', listener).subscribe(this.channel).catch(onError);
    return () =>
      void this.subscriber
        .off('message', listener)
        .unsubscribe(this.channel)
        .catch(() => {});
  }
}
