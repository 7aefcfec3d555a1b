import { LRUCache } from 'lru-cache';
import { parseDuration, parseSelector, UserError, type Selector, type Window } from '#model';
import { createInstantResolver, type WallClockTime } from './wall-clock.js';
import { throwInvalid, parseCron, parseDays, parseInstants, parseTime, parseZone } from './parse.js';
import { DAY_MS, mergeIntervals, type Interval } from './intervals.js';

/** How far ahead a recurring window is evaluated. It covers every month and both DST transitions. */
export const HORIZON_MS = 400 * DAY_MS;
const MAX_CRON_DURATION_DAYS = 366;

type Spec = Window['spec'];

interface Timing {
  /** Set where the window does not recur. */
  once?: Interval;
  /** Merged intervals. They are complete only between `from` and `to`. */
  getIntervals(from: number, to: number): Interval[];
}

export interface CompiledWindow extends Timing {
  /** Unique for each distinct name and spec. Used in cache keys. */
  id: number;
  name: string;
  freeze: boolean;
  reason?: string;
  selects: Selector;
}

const rules = new LRUCache<string, CompiledWindow>({ max: 20_000 });
let nextId = 0;

/** Avoids computing the cache key if the caller reuses its Window objects. */
const compiledByWindow = new WeakMap<Window, CompiledWindow>();

export function getCompiledWindow(window: Window): CompiledWindow {
  const rule = compiledByWindow.get(window) ?? compileWindow(window);
  compiledByWindow.set(window, rule);
  return rule;
}

function compileWindow({ metadata: { name }, spec }: Window): CompiledWindow {
  const key = JSON.stringify([name, spec]);
  const rule = rules.get(key) ?? {
    id: nextId++,
    name,
    freeze: spec.freeze ?? false,
    reason: spec.reason,
    selects: parseSelector(spec.clusterSelector),
    ...parseTiming(spec),
  };
  rules.set(key, rule);
  return rule;
}

/** Throws a `UserError` for a Window whose fields, though of the right types, describe no times. */
export function validateWindow(window: Window): void {
  try {
    getCompiledWindow(window);
  } catch (error) {
    if (error instanceof UserError) throwInvalid(`Window ${window.metadata.name}: ${error.message}`);
    throw error;
  }
}

function parseTiming(spec: Spec): Timing {
  const zone = parseZone(spec.timeZone);
  const isWeekly = Boolean(spec.days ?? spec.start ?? spec.end);
  const isCron = Boolean(spec.cron ?? spec.duration);
  const isOnce = Boolean(spec.from ?? spec.until);
  const forms = [isWeekly, isCron, isOnce].filter(Boolean).length;
  const choice = 'Set one of: days, start and end; cron and duration; from and until.';
  if (forms > 1) throwInvalid(`it has more than one kind of schedule. ${choice}`);
  if (forms === 0 && !spec.freeze) throwInvalid(`it has no schedule. ${choice}`);

  if (isWeekly) return parseWeeklyTiming(spec, zone);
  return isCron ? parseCronTiming(spec, zone) : parseOneOffTiming(spec, zone);
}

/** If a DST transition repeats the end time, selects the instant that allows less work. */
function selectEnd([first, last]: [number, number], { freeze }: Spec): number {
  return freeze ? last : first;
}

function parseWeeklyTiming(spec: Spec, zone: string): Timing {
  if (Boolean(spec.start) !== Boolean(spec.end)) {
    throwInvalid('start and end go together. Set both, or neither for whole days.');
  }
  const days = parseDays(spec.days);
  const start = parseTime('start', spec.start ?? '00:00');
  const end = parseTime('end', spec.end ?? '24:00');
  if (start === end) {
    throwInvalid(
      'start and end are the same. Leave both out for whole days, or use cron with duration: 24h.',
    );
  }
  const toInstants = createInstantResolver(zone);
  return createRecurringTiming(DAY_MS, (midnight) => {
    if (!days.has(new Date(midnight).getUTCDay())) return [];
    const [opens] = toInstants(midnight + start);
    return [{ start: opens, end: selectEnd(toInstants(midnight + end + (end < start ? DAY_MS : 0)), spec) }];
  });
}

function parseCronTiming({ cron, duration }: Spec, zone: string): Timing {
  if (!cron || !duration) throwInvalid('cron and duration go together: when it opens, and for how long.');
  const durationMs = parseDuration(duration);
  if (durationMs === 0 || durationMs > MAX_CRON_DURATION_DAYS * DAY_MS) {
    throwInvalid(`duration must be more than 0s and at most ${MAX_CRON_DURATION_DAYS}d.`);
  }
  const { times, everyHour, matchesDay: onDay } = parseCron(cron);
  const toInstants = createInstantResolver(zone);
  // As in cron itself, only an hourly pattern fires again in the hour that a DST transition repeats.
  const getFireTimes = (localTime: WallClockTime): number[] =>
    toInstants(localTime).slice(0, everyHour ? 2 : 1);
  return createRecurringTiming(durationMs, (midnight) =>
    onDay(midnight)
      ? times
          .flatMap((time) => getFireTimes(midnight + time))
          .map((start) => ({ start, end: start + durationMs }))
      : [],
  );
}

function createRecurringTiming(
  maxDurationMs: number,
  getOpenings: (midnight: WallClockTime) => Interval[],
): Timing {
  return {
    getIntervals(from, to) {
      // No zone is a whole day from UTC, so the margins cover every local date in the range.
      const first = Math.floor((from - maxDurationMs) / DAY_MS) - 1;
      const days = Array.from({ length: Math.ceil(to / DAY_MS) + 1 - first }, (_, index) => first + index);
      return mergeIntervals(days.flatMap((day) => mergeIntervals(getOpenings(day * DAY_MS))));
    },
  };
}

function parseOneOffTiming(spec: Spec, zone: string): Timing {
  const interval = {
    start: spec.from ? parseInstants('from', spec.from, zone)[0] : -Infinity,
    end: spec.until ? selectEnd(parseInstants('until', spec.until, zone), spec) : Infinity,
  };
  if (interval.end <= interval.start)
    throwInvalid(`until (${spec.until}) must be later than from (${spec.from}).`);
  return { once: interval, getIntervals: () => [interval] };
}
