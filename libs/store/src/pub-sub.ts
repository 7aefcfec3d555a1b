import { EventEmitter } from 'node:events';
import type { Redis } from 'ioredis';
import { KEY_PREFIX } from './keys.js';

export const PUB_SUB_CHANNEL = `${KEY_PREFIX}:signal`;

/** Notifies other processes that a topic changed. A message may be lost, so it carries no data. */
export class PubSub {
  private readonly listeners = new EventEmitter().setMaxListeners(0);

  constructor(
    private readonly redis: Redis,
    private readonly subscriber: Redis,
  ) {
    subscriber.on(
      'message',
      (channel, topic: string) => channel === PUB_SUB_CHANNEL && this.listeners.emit(topic),
    );
  }

  async start(): Promise<void> {
    await this.subscriber.subscribe(PUB_SUB_CHANNEL);
  }

  on(topic: string, listener: () => void): void {
    this.listeners.on(topic, listener);
  }

  async publish(topic: string): Promise<void> {
    await this.redis.publish(PUB_SUB_CHANNEL, topic);
  }

  /**
   * Yields immediately, after each message on `topic`, and at least every second, until `stop` aborts.
   * A message that arrives while the caller is busy triggers the next iteration.
   */
  async *poll(topic: string, stop: AbortSignal): AsyncGenerator<void> {
    let isNotified = false;
    let wake = (): void => {};
    const listener = (): void => {
      isNotified = true;
      wake();
    };
    this.listeners.on(topic, listener);
    stop.addEventListener('abort', listener);
    const timer = setInterval(listener, 1000);
    try {
      do {
        isNotified = false;
        yield;
        if (!isNotified && !stop.aborted) await new Promise<void>((resolve) => (wake = resolve));
      } while (!stop.aborted);
    } finally {
      clearInterval(timer);
      stop.removeEventListener('abort', listener);
      this.listeners.off(topic, listener);
    }
  }
}
