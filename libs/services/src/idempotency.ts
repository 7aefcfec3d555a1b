import { createHash } from 'node:crypto';
import { UserError } from '#model';
import type { Store } from '#store';

const RESPONSE_TTL_MS = 24 * 3_600_000;

interface StoredResponse<Reply> {
  fingerprint: string;
  reply: Reply;
}

/** Executes a request at most once per Idempotency-Key, across all hubs. */
export class IdempotencyService {
  constructor(private readonly store: Store) {}

  /** `fingerprint` identifies the request's content. Failures are not stored, so a failed request can be retried. */
  async runOnce<Reply>(key: string, fingerprint: string, execute: () => Promise<Reply>): Promise<Reply> {
    const id = createHash('sha256').update(key).digest('hex');
    const responses = this.store.records.idempotentResponses;
    // A lease, so that the key is released soon after a hub crashes during the request.
    const lease = await this.store.leases.acquire(`reply/${id}`);
    try {
      const stored = await responses.get<StoredResponse<Reply>>(id);
      if (stored?.fingerprint === fingerprint) return stored.reply;
      if (stored) {
        throw new UserError(
          'invalid',
          'This Idempotency-Key was used for a different request. Use a new key for each request.',
        );
      }
      if (!lease) {
        throw new UserError(
          'conflict',
          'The first request with this Idempotency-Key is still running. Send it again shortly.',
        );
      }
      const response = await execute();
      await responses.put(id, { fingerprint, reply: response }, RESPONSE_TTL_MS);
      return response;
    } finally {
      await lease?.release();
    }
  }
}
