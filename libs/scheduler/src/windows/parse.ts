import { Cron, CronPattern } from 'croner';
import { getErrorMessage, UserError } from '#model';
import { createInstantResolver, toZonedDateTime, type WallClockTime } from './wall-clock.js';
import { DAY_MS } from './intervals.js';

const WEEKDAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const TIME = /^([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d))?$/;
const DATE_TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(Z|[-+]\d\d:?\d\d)?)?$/i;

export function throwInvalid(message: string): never {
  throw new UserError('invalid', message);
}

export function parseZone(name = 'UTC'): string {
  const remedy = 'Write an IANA name such as Europe/Berlin or America/New_York.';
  // Abbreviations mislead: EST has no summer time, and IST is used in three countries.
  if (/^(?!utc|gmt)[a-z]{2,3}t$/i.test(name))
    throwInvalid(`timeZone "${name}" is an abbreviation. ${remedy}`);
  try {
    return toZonedDateTime(0, name).timeZoneId;
  } catch {
    return throwInvalid(`timeZone "${name}" is not known. ${remedy}`);
  }
}

/** Days of the week, with Sunday as 0. */
export function parseDays(days: string[] = WEEKDAYS): Set<number> {
  return new Set(
    days.flatMap((entry) => {
      const ends = entry.split('-').map((word) => word.trim().toLowerCase());
      const [first = -1, last = first] = ends.map((word) =>
        word.length < 2 ? -1 : WEEKDAYS.findIndex((name) => name.startsWith(word)),
      );
      if (first < 0 || last < 0 || ends.length > 2) {
        throwInvalid(
          `"${entry}" in days is not a day. Write a list of names or ranges, such as [mon-wed, sat].`,
        );
      }
      return Array.from({ length: ((last - first + 7) % 7) + 1 }, (_, step) => (first + step) % 7);
    }),
  );
}

/** Milliseconds after midnight. */
export function parseTime(field: 'start' | 'end', text: string): number {
  const [, hours, minutes, seconds = 0] = TIME.exec(text.trim()) ?? [];
  const time = (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1000;
  if (time < DAY_MS || (time === DAY_MS && field === 'end')) return time;
  return throwInvalid(
    `${field} "${text}" is not a time of day. Write it on the 24-hour clock, such as "22:00".`,
  );
}

/** The first and last instant that `from` or `until` can denote. A date without a time covers that whole day. */
export function parseInstants(field: 'from' | 'until', text: string, zone: string): [number, number] {
  const [whole, time, offset] = DATE_TIME.exec(text.trim()) ?? [];
  try {
    if (whole && offset) {
      const { epochMilliseconds } = Temporal.Instant.from(whole);
      return [epochMilliseconds, epochMilliseconds];
    }
    const localTime = Temporal.PlainDateTime.from(whole ?? '').toZonedDateTime('UTC').epochMilliseconds;
    return createInstantResolver(zone)(localTime + (!time && field === 'until' ? DAY_MS : 0));
  } catch {
    return throwInvalid(
      `${field} "${text}" is not a date or time. Write 2030-12-24, 2030-12-24T18:00 or 2030-12-24T18:00:00Z.`,
    );
  }
}

export interface CronSchedule {
  /** Milliseconds after midnight. */
  times: number[];
  everyHour: boolean;
  matchesDay(midnight: WallClockTime): boolean;
}

/** Croner parses the pattern and matches dates. It runs in UTC here, and so on `WallClockTime` values. */
export function parseCron(text: string): CronSchedule {
  const remedy = 'Write five fields, minute first: "0 22 * * sat" is 22:00 on Saturdays.';
  let pattern: CronPattern;
  try {
    pattern = new CronPattern(text.trim(), undefined, { mode: '5-part' });
  } catch (error) {
    return throwInvalid(
      `cron "${text}" is not valid (${getErrorMessage(error).replace('CronPattern: ', '')}). ${remedy}`,
    );
  }
  const cron = new Cron(text.trim(), { mode: '5-part', utcOffset: 0 });
  if (!cron.nextRun(new Date('2000-01-01')))
    throwInvalid(`cron "${text}" names no day that exists. ${remedy}`);

  const listSetIndexes = (flags: number[]): number[] => flags.flatMap((flag, index) => (flag ? [index] : []));
  const minutes = listSetIndexes(pattern.minute);
  const times = listSetIndexes(pattern.hour).flatMap((hour) =>
    minutes.map((minute) => (hour * 60 + minute) * 60_000),
  );
  return {
    times,
    everyHour: pattern.hour.every(Boolean),
    matchesDay: (midnight) => cron.match(new Date(midnight + (times[0] ?? 0))),
  };
}
