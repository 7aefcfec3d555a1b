const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 } as const;
const DURATION = /^(?:\d{1,6}(?:\.\d{1,3})?[dhms]){1,4}$/;

export function isDuration(text: string): boolean {
  return DURATION.test(text);
}

/** Returns milliseconds. `text` must satisfy `isDuration`. */
export function parseDuration(text: string): number {
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+)([dhms])/g)) {
    total += Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
  }
  return Math.round(total);
}

/** The two largest units: `1h30m`, `45s`, `0.4s`. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds < 9950) return `${Number((milliseconds / 1000).toFixed(1))}s`;
  let rest = Math.round(milliseconds / 1000) * 1000;
  const amounts = Object.entries(UNIT_MS).map(([unit, size]) => {
    const amount = Math.floor(rest / size);
    rest -= amount * size;
    return amount > 0 ? `${amount}${unit}` : '';
  });
  const first = amounts.findIndex(Boolean);
  return amounts.slice(first, first + 2).join('');
}
