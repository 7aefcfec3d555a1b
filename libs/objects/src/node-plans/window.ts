import { z } from 'zod';

const WEEKDAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const TIME = /^(\d{1,2})(?::([0-5]\d)(?::([0-5]\d))?)?(am|pm)?$/;
const MIDNIGHT = new Temporal.PlainTime();

/** Sunday is 0. */
function parseWeekday(word: string): number {
  const lowercase = word.toLowerCase();
  return WEEKDAYS.findIndex((name, day) =>
    [`${day}`, name.slice(0, 2), name.slice(0, 3), name].includes(lowercase),
  );
}

function parseTime(text: string): Temporal.PlainTime | undefined {
  const [, hours, minutes = 0, seconds = 0, meridiem] = TIME.exec(text.toLowerCase()) ?? [];
  if (!(Number(hours) <= (meridiem ? 12 : 23))) return undefined;
  const hour = meridiem ? (Number(hours) % 12) + (meridiem === 'pm' ? 12 : 0) : Number(hours);
  return new Temporal.PlainTime(hour, Number(minutes), Number(seconds));
}

function isTimeZone(name: string): boolean {
  try {
    return Boolean(new Temporal.ZonedDateTime(0n, name || 'UTC'));
  } catch {
    return false;
  }
}

const timeSchema = z.string().refine(parseTime, 'must be a time of day such as "22:00" or "10pm"');

export const windowSchema = z.strictObject({
  days: z
    .array(z.coerce.string().refine((word) => parseWeekday(word) >= 0, 'must be a day such as mon'))
    .min(1),
  startTime: timeSchema,
  endTime: timeSchema,
  timeZone: z.string().refine(isTimeZone, 'must be an IANA name such as Europe/Berlin').optional(),
});

/**
 * The earliest time at or after `now` inside a Plan's window. As in system-upgrade-controller, and unlike in a
 * Window, the hours after midnight belong to their calendar day.
 */
export function getNextPlanOpening(window: z.infer<typeof windowSchema>, now: number): number {
  const timeZone = window.timeZone || 'UTC';
  const days = window.days.map(parseWeekday);
  const [start = MIDNIGHT, end = MIDNIGHT] = [parseTime(window.startTime), parseTime(window.endTime)];
  const toEpochMs = (date: Temporal.PlainDate, plainTime: Temporal.PlainTime): number =>
    date.toZonedDateTime({ timeZone, plainTime }).epochMilliseconds;

  const today = Temporal.Instant.fromEpochMilliseconds(now).toZonedDateTimeISO(timeZone).toPlainDate();
  for (let date = today; ; date = date.add({ days: 1 })) {
    if (!days.includes(date.dayOfWeek % 7)) continue;
    const wraps = Temporal.PlainTime.compare(start, end) > 0;
    if (now <= toEpochMs(date, end)) return Math.max(now, toEpochMs(date, wraps ? MIDNIGHT : start));
    if (wraps && now < toEpochMs(date.add({ days: 1 }), MIDNIGHT))
      return Math.max(now, toEpochMs(date, start));
  }
}
