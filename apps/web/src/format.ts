const numberFormat = new Intl.NumberFormat('en');
const relativeTimeFormat = new Intl.RelativeTimeFormat('en');
const dateTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
const UNIT_MS = { day: 86_400_000, hour: 3_600_000, minute: 60_000 } as const;

/** Sorts v1.10 after v1.9, and edge-10 after edge-9. */
export const compareNatural = new Intl.Collator('en', { numeric: true }).compare;

export function formatNumber(amount: number): string {
  return numberFormat.format(amount);
}

export function formatCount(amount: number, noun: string): string {
  return `${formatNumber(amount)} ${noun}${amount === 1 ? '' : 's'}`;
}

export function formatDateTime(time: string): string {
  return dateTimeFormat.format(new Date(time));
}

export function formatRelativeTime(time: string, now: number): string {
  const offsetMs = Date.parse(time) - now;
  const [unit, size] = Object.entries(UNIT_MS).find(([, unitMs]) => Math.abs(offsetMs) >= unitMs) ?? [];
  if (!size) return offsetMs > 1000 ? 'in under a minute' : 'just now';
  return relativeTimeFormat.format(Math.round(offsetMs / size), unit as keyof typeof UNIT_MS);
}

/** Formats `RolledBack` as `Rolled back`. */
export function toSentenceCase(name: string): string {
  return name.replaceAll(/(?<=.)[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
}
