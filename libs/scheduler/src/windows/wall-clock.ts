import { LRUCache } from 'lru-cache';
import { DAY_MS } from './intervals.js';

/** A local date and time, as the epoch milliseconds of the same date and time in UTC. */
export type WallClockTime = number;

const offsets = new LRUCache<string, number>({ max: 100_000 });

export function toZonedDateTime(time: number, zone: string): Temporal.ZonedDateTime {
  return Temporal.Instant.fromEpochMilliseconds(time).toZonedDateTimeISO(zone);
}

function getOffsetMs(day: number, zone: string): number {
  const key = `${day} ${zone}`;
  const offset = offsets.get(key) ?? toZonedDateTime(day * DAY_MS, zone).offsetNanoseconds / 1e6;
  offsets.set(key, offset);
  return offset;
}

/**
 * Returns a function from a local time in `zone` to its first and last instant. They differ only for a time that a
 * DST transition repeats. For a time that it skips, both are the instant of the transition.
 */
export function createInstantResolver(
  zone: string,
): (localTime: WallClockTime) => [first: number, last: number] {
  let cachedOffsets = { day: NaN, before: 0, after: 0 };
  return (localTime) => {
    const day = Math.floor(localTime / DAY_MS);
    if (day !== cachedOffsets.day) {
      cachedOffsets = { day, before: getOffsetMs(day - 1, zone), after: getOffsetMs(day + 2, zone) };
    }
    const { before, after } = cachedOffsets;
    if (before === after) return [localTime - before, localTime - before];

    const transition =
      toZonedDateTime((day - 1) * DAY_MS, zone).getTimeZoneTransition('next')?.epochMilliseconds ?? 0;
    const first =
      localTime - before < transition ? localTime - before : Math.max(localTime - after, transition);
    return [first, localTime - after >= transition ? localTime - after : first];
  };
}
