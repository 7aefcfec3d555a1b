import type { Redis } from 'ioredis';
import { buildRedisKey } from './keys.js';
import { SCHEMA } from './schema.js';

const COUNTERS_KEY = buildRedisKey(SCHEMA.counters);

/** Seconds. A hop of manifests takes a few, and one of nodes or of OpenShift takes hours. */
export const HOP_DURATION_BUCKETS = [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 10_800, Infinity];

export type Direction = 'upgrade' | 'rollback';
export type FailureCause = 'hop' | 'refused' | 'soak' | 'rollback';

type CounterKey =
  | [name: 'hops', product: string, direction: Direction, bucket: number]
  | [name: 'hop-seconds', product: string, direction: Direction]
  | [name: 'failures', product: string, cause: FailureCause]
  | [name: 'ended', product: string, phase: string];

/**
 * Counters shared by all processes, so that any hub reports the totals and a restart resets none.
 * Write errors are ignored, so that a counter cannot fail a hop.
 */
export class CounterStore {
  constructor(private readonly redis: Redis) {}

  increment(...counter: CounterKey): void {
    this.add([counter, 1]);
  }

  recordHopDuration(product: string, direction: Direction, seconds: number): void {
    const bucket = HOP_DURATION_BUCKETS.find((bound) => seconds <= bound) ?? Infinity;
    this.add([['hops', product, direction, bucket], 1], [['hop-seconds', product, direction], seconds]);
  }

  /** Returns a function that looks up a counter's current value. */
  async read(): Promise<(...counter: CounterKey) => number> {
    const values = await this.redis.hgetall(COUNTERS_KEY);
    return (...counter) => Number(values[counter.join(':')] ?? 0);
  }

  private add(...amounts: [CounterKey, number][]): void {
    for (const [counter, amount] of amounts)
      this.redis.hincrbyfloat(COUNTERS_KEY, counter.join(':'), amount).catch(() => {});
  }
}
