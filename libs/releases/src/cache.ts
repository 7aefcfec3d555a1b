import { LRUCache } from 'lru-cache';
import { UserError } from '#model';

/** An LRU cache of promises. Concurrent calls of `get` for one key share one computation. */
export class AsyncCache<T> {
  private readonly entries: LRUCache<string, Promise<T>>;

  constructor(
    maxBytes: number,
    private readonly getByteSize: (value: T) => number,
  ) {
    this.entries = new LRUCache({ max: 5000, maxSize: maxBytes });
  }

  get(key: string, compute: () => Promise<T>): Promise<T> {
    const cached = this.entries.get(key);
    if (cached) return cached;
    const pending = compute();
    this.entries.set(key, pending, { size: 1 });
    pending.then(
      (value) => {
        // Setting the same value again would keep its old size.
        this.entries.delete(key);
        this.entries.set(key, pending, {
          size: Math.min(this.entries.maxSize, Math.max(1, this.getByteSize(value))),
        });
      },
      (error: unknown) => {
        // Validation errors stay cached: they are permanent, and every cluster may request the same key.
        if (!(error instanceof UserError && error.kind === 'invalid')) this.entries.delete(key);
      },
    );
    return pending;
  }
}
