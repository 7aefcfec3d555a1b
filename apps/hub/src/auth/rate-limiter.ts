import { LRUCache } from 'lru-cache';

/** A token bucket for each key. */
export class RateLimiter {
  private readonly buckets = new LRUCache<string, { level: number; at: number }>({ max: 50_000 });

  constructor(
    private readonly perSecond: number,
    private readonly burst: number,
  ) {}

  /** Takes a token and returns 0, or returns the whole seconds until one is available. `now` is in milliseconds. */
  takeToken(key: string, now: number): number {
    const { level: previousLevel, at: updatedAt } = this.buckets.get(key) ?? { level: this.burst, at: now };
    const level = Math.min(this.burst, previousLevel + ((now - updatedAt) / 1000) * this.perSecond);
    this.buckets.set(key, { level: level >= 1 ? level - 1 : level, at: now });
    return level >= 1 ? 0 : Math.ceil((1 - level) / this.perSecond);
  }
}

export class TooManyRequestsError extends Error {
  readonly statusCode = 429;

  constructor(
    readonly retryAfterSeconds: number,
    cause: string,
  ) {
    super(`${cause}. Try again in ${retryAfterSeconds} s.`);
  }
}
