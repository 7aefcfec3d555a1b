import { createAuditEntry, redactFields, type AuditEntry, type Page } from '#model';
import type { Store } from '#store';

/** A page ends after scanning this many entries, even if fewer than `limit` matched. */
const MAX_SCANNED_ENTRIES = 20_000;

/** An operation, as the audit log records it. It never contains a live value or a secret. */
export interface AuditAction {
  /** KIND.VERB, as in rollout.approve. */
  action: string;
  target?: string;
  detail?: string;
}

export interface AuditQuery {
  limit: number;
  continue?: string;
  who?: string;
  /** An action, or the kind before its dot. */
  action?: string;
  target?: string;
  outcome?: AuditEntry['outcome'];
  since?: string;
}

export class AuditService {
  constructor(
    private readonly store: Store,
    private readonly logEntry: (entry: AuditEntry) => void,
  ) {}

  /** Logs the entry first, so that the hub's log has it even if Redis is unreachable. */
  async record(
    actor: Parameters<typeof createAuditEntry>[0],
    auditAction: AuditAction,
    outcome: AuditEntry['outcome'],
  ): Promise<void> {
    const entry = createAuditEntry(actor, { ...redactFields(auditAction), outcome }, new Date());
    this.logEntry(entry);
    await this.store.audit.append(entry);
  }

  async list(query: AuditQuery): Promise<Page<AuditEntry>> {
    const since = query.since ? Date.parse(query.since) : 0;
    const items: AuditEntry[] = [];
    let scanned = 0;
    let lastCursor: string | undefined;
    for await (const { entry, cursor } of this.store.audit.read(query.continue)) {
      if (Date.parse(entry.at) < since) break;
      if (items.length === query.limit || scanned++ === MAX_SCANNED_ENTRIES)
        return { items, continue: lastCursor };
      if (matchesQuery(entry, query)) items.push(entry);
      lastCursor = cursor;
    }
    return { items };
  }
}

function matchesQuery(entry: AuditEntry, { who, action, target, outcome }: AuditQuery): boolean {
  return (
    (!who || entry.who === who || entry.user === who) &&
    (!action || entry.action === action || entry.action.startsWith(`${action}.`)) &&
    (!target || entry.target === target) &&
    (!outcome || entry.outcome === outcome)
  );
}
