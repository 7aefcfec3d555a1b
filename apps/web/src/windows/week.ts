import type { CalendarEntry } from '#model';

/**
 * Returns the 8 local midnights around the 7 days that start `weeks` weeks from `now`. A day may have 23 or
 * 25 hours.
 */
export function listMidnights(now: Date, weeks: number): Date[] {
  return Array.from(
    { length: 8 },
    (_, day) => new Date(now.getFullYear(), now.getMonth(), now.getDate() + 7 * weeks + day),
  );
}

/** The part of a span within one day. `top` and `bottom` are hours in the viewer's time zone. */
export interface CalendarBlock {
  window: string;
  start: Date;
  end: Date;
  top: number;
  bottom: number;
  /** Overlapping blocks get different columns. */
  lane: number;
}

export function getFractionalHour(time: Date): number {
  return time.getHours() + time.getMinutes() / 60;
}

export function buildCalendarBlocks(entries: CalendarEntry[], from: Date, to: Date): CalendarBlock[] {
  const laneEnds: number[] = [];
  return entries
    .flatMap(({ window, spans }) =>
      spans.map((span) => ({
        window,
        start: new Date(Math.max(Date.parse(span.start), +from)),
        end: new Date(Math.min(Date.parse(span.end), +to)),
      })),
    )
    .filter(({ start, end }) => start < end)
    .sort((a, b) => +a.start - +b.start)
    .map((part) => {
      const freeIndex = laneEnds.findIndex((end) => end <= +part.start);
      const lane = freeIndex === -1 ? laneEnds.length : freeIndex;
      laneEnds[lane] = +part.end;
      return {
        ...part,
        lane,
        top: getFractionalHour(part.start),
        bottom: part.end < to ? getFractionalHour(part.end) : 24,
      };
    });
}
