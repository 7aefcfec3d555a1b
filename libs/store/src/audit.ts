import type { Redis } from 'ioredis';
import { UserError, type AuditEntry } from '#model';
import { buildRedisKey } from './keys.js';
import { SCHEMA } from './schema.js';

/** Denials have a separate stream, so that many denials cannot evict a change. */
const MAX_ENTRIES = { done: 500_000, denied: 50_000 };
const OUTCOMES = ['done', 'denied'] as const;
const BATCH_SIZE = 500;

const CURSOR_PATTERN = /^(?:\d{1,15}-\d{1,15})?_(?:\d{1,15}-\d{1,15})?$/;

interface Row {
  id: string;
  entry: AuditEntry;
}

export class AuditLog {
  constructor(private readonly redis: Redis) {}

  async append(entry: AuditEntry): Promise<void> {
    const { outcome } = entry;
    await this.redis.xadd(
      buildRedisKey(SCHEMA.audit, outcome),
      'MAXLEN',
      '~',
      MAX_ENTRIES[outcome],
      '*',
      'e',
      JSON.stringify(entry),
    );
  }

  /** Yields entries newest first, each with the cursor that continues after it. */
  async *read(cursor = '_'): AsyncGenerator<{ entry: AuditEntry; cursor: string }> {
    if (!CURSOR_PATTERN.test(cursor)) {
      throw new UserError(
        'invalid',
        '"continue" is not from a page of the audit log. Start again without it.',
      );
    }
    const sources = await Promise.all(
      OUTCOMES.map(async (outcome, index) => {
        const last = cursor.split('_')[index] ?? '';
        const rows = this.readRows(outcome, last);
        return { last, rows, head: (await rows.next()).value };
      }),
    );
    for (;;) {
      const [newest] = sources.toSorted((a, b) => getRowTime(b.head) - getRowTime(a.head));
      if (!newest?.head) return;
      newest.last = newest.head.id;
      yield { entry: newest.head.entry, cursor: sources.map(({ last }) => last).join('_') };
      newest.head = (await newest.rows.next()).value;
    }
  }

  private async *readRows(outcome: AuditEntry['outcome'], before: string): AsyncGenerator<Row, undefined> {
    for (let last = before; ;) {
      const start = last ? `(${last}` : '+';
      const batch = await this.redis.xrevrange(
        buildRedisKey(SCHEMA.audit, outcome),
        start,
        '-',
        'COUNT',
        BATCH_SIZE,
      );
      for (const [id, [, text = '']] of batch) yield { id: (last = id), entry: JSON.parse(text) };
      if (batch.length < BATCH_SIZE) return;
    }
  }
}

function getRowTime(row: Row | undefined): number {
  return row ? Number.parseInt(row.id) : 0;
}
