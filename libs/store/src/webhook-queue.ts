import { Queue, Worker, type Job } from 'bullmq';
import type { Redis } from 'ioredis';
import { buildRedisKey } from './keys.js';
import { SCHEMA } from './schema.js';

/** One notification for one endpoint. The URL and the secret stay in the endpoint's encrypted record. */
export interface WebhookDelivery {
  /** The same for every attempt. It has no colon and is not all digits, as BullMQ requires. */
  id: string;
  endpoint: string;
  /** Distinguishes the endpoint from a later one with the same name. */
  endpointCreatedAt: string;
  body: string;
}

/** `attempt` starts at 1. Returns the delay before the next attempt in milliseconds, or `undefined` to stop. */
export type DeliveryHandler = (delivery: WebhookDelivery, attempt: number) => Promise<number | undefined>;

class RetryError extends Error {
  constructor(readonly delay: number) {
    super('Not delivered yet.');
  }
}

const QUEUE_NAME = 'notifications';
const CONCURRENCY = 50;
const prefix = buildRedisKey(SCHEMA.queues);
/** The handler decides when to stop retrying. These apply only to attempts in which it throws. */
const MAX_ATTEMPTS = 20;
const ERROR_RETRY_DELAY_MS = 30_000;

export class WebhookQueue {
  private queue?: Queue<WebhookDelivery>;

  constructor(private readonly redis: Redis) {}

  /** Skips a delivery whose id is queued or among the last 500 completed. */
  async add(deliveries: WebhookDelivery[]): Promise<void> {
    if (deliveries.length === 0) return;
    this.queue ??= new Queue<WebhookDelivery>(QUEUE_NAME, {
      connection: this.redis,
      prefix,
      defaultJobOptions: {
        attempts: MAX_ATTEMPTS,
        backoff: { type: 'custom' },
        removeOnComplete: { count: 500 },
        removeOnFail: true,
        stackTraceLimit: 0,
      },
      streams: { events: { maxLen: 100 } },
    }).on('error', () => {});
    await this.queue.addBulk(
      deliveries.map((data) => ({ name: QUEUE_NAME, data, opts: { jobId: data.id } })),
    );
  }

  /** Returns a function that stops the consumer. An interrupted attempt is retried later. */
  consume(handler: DeliveryHandler, onError: (error: Error) => void): () => Promise<void> {
    const connection = this.redis.duplicate({ maxRetriesPerRequest: null }).on('error', () => {});
    const processJob = async ({ data, attemptsMade }: Job<WebhookDelivery>): Promise<void> => {
      const delayMs = await handler(data, attemptsMade + 1);
      if (delayMs !== undefined) throw new RetryError(delayMs);
    };
    const worker = new Worker<WebhookDelivery>(QUEUE_NAME, processJob, {
      connection,
      prefix,
      concurrency: CONCURRENCY,
      maxStalledCount: MAX_ATTEMPTS,
      settings: {
        backoffStrategy: (_attempts, _type, error) =>
          error instanceof RetryError ? error.delay : ERROR_RETRY_DELAY_MS,
      },
    }).on('error', onError);
    return async () => {
      // Forced, because a graceful close waits for Redis, which may be unreachable.
      await worker.close(true);
      connection.disconnect();
    };
  }

  async close(): Promise<void> {
    await this.queue?.close();
  }
}
