import type { AuditEntry } from '#model';
import { isDuration, parseDuration, UserError } from '#model/core';
import { truncateText } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, isStructuredOutput, printWarning, type OutputOptions } from '../output.js';
import { renderColumns } from '../render/tables.js';

interface Options extends OutputOptions {
  who?: string;
  action?: string;
  target?: string;
  denied?: boolean;
  since?: string;
  limit: string;
}

const MAX_PAGE_SIZE = 5000;

export async function showAuditLog(options: Options): Promise<void> {
  if (!/^[1-9]\d*$/.test(options.limit))
    throw new UserError('invalid', '--limit must be a count such as 100.');
  const limit = Number(options.limit);
  const { who, action, target } = options;
  const filter = {
    who,
    action,
    target,
    since: parseSinceFlag(options.since),
    outcome: options.denied ? 'denied' : undefined,
  };
  const hub = connectToHub();
  const items: AuditEntry[] = [];
  let next: string | undefined;
  do {
    const page = await hub.listAuditEntries({
      ...filter,
      limit: Math.min(limit - items.length, MAX_PAGE_SIZE),
      continue: next,
    });
    items.push(...page.items);
    next = page.continue;
  } while (next && items.length < limit);

  if (items.length === 0 && !isStructuredOutput(options)) return printWarning('No entries found.');
  await printOutput(options, { items }, () =>
    renderColumns<AuditEntry>(
      [
        ['TIME', ({ at }) => `${at.slice(0, 19)}Z`],
        ['WHO', (entry) => entry.who],
        ['VIA', ({ via }) => via],
        ['FROM', ({ from }, { wide }) => wide && from],
        ['ACTION', (entry) => entry.action],
        ['TARGET', (entry, { wide }) => entry.target && truncateText(entry.target, wide ? Infinity : 40)],
        ['OUTCOME', ({ outcome }) => outcome],
        ['DETAIL', ({ detail }, { wide }) => detail && truncateText(detail, wide ? Infinity : 70)],
      ],
      items,
      { wide: options.output === 'wide', now: Date.now() },
    ),
  );
  if (next) printWarning(`These are the latest ${limit}; --limit shows more.`);
}

function parseSinceFlag(text: string | undefined): string | undefined {
  if (text === undefined) return undefined;
  if (isDuration(text)) return new Date(Math.max(0, Date.now() - parseDuration(text))).toISOString();
  // Requires a time zone, because the hub's and the user's may differ.
  const timestamp = /^\d{4}-\d\d-\d\d(?:T[\d:.]+(?:Z|[+-]\d\d:\d\d))?$/.test(text) ? Date.parse(text) : NaN;
  if (!Number.isNaN(timestamp)) return new Date(timestamp).toISOString();
  throw new UserError(
    'invalid',
    '--since must be a duration such as 24h, a date, or a time such as 2026-03-01T12:00:00Z.',
  );
}
