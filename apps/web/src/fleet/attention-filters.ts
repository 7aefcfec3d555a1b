import type { FleetRow, ProductSummary } from '#model';
import { formatCount } from '../format.js';
import type { StatusVariant } from '../ui/indicators.js';

const EXPIRY_WARNING_MS = 30 * 86_400_000;

export function isCredentialExpiring({ credentialExpiresAt: expiresAt }: FleetRow): boolean {
  return expiresAt !== undefined && Date.parse(expiresAt) - Date.now() < EXPIRY_WARNING_MS;
}

const hasHealth = (health: ProductSummary['health']) => (row: FleetRow) =>
  row.products.some((item) => item.health === health);

/** Most severe first. Only `urgent` filters affect the sort order, since an outdated version is normal. */
export const ATTENTION_FILTERS = [
  { id: 'unreachable', label: 'Unreachable', tone: 'bad', urgent: true, matches: hasHealth('unreachable') },
  { id: 'degraded', label: 'Degraded', tone: 'bad', urgent: true, matches: hasHealth('degraded') },
  { id: 'expiring', label: 'Credential expiring', tone: 'warn', urgent: true, matches: isCredentialExpiring },
  {
    id: 'behind',
    label: 'Behind',
    tone: 'idle',
    urgent: false,
    matches: (row: FleetRow) => row.products.some(({ outdated }) => outdated),
  },
] as const;

export function sortByUrgency(rows: FleetRow[]): FleetRow[] {
  const buckets = [...ATTENTION_FILTERS, undefined].map((): FleetRow[] => []);
  for (const row of rows)
    buckets.at(ATTENTION_FILTERS.findIndex(({ urgent, matches }) => urgent && matches(row)))?.push(row);
  return buckets.flat();
}

export function describeVersionLag({ minorsBehind, outdated }: ProductSummary): {
  text: string;
  tone: StatusVariant;
} {
  if (minorsBehind === undefined) return { text: '', tone: 'idle' };
  if (minorsBehind > 0)
    return { text: `${formatCount(minorsBehind, 'minor')} behind`, tone: minorsBehind > 2 ? 'bad' : 'warn' };
  return outdated ? { text: 'patch available', tone: 'fair' } : { text: 'latest', tone: 'good' };
}
