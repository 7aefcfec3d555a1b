import { LRUCache } from 'lru-cache';
import { HORIZON_MS, type CompiledWindow } from './compile.js';
import {
  DAY_MS,
  mergeIntervals,
  findContainingInterval,
  findNextInterval,
  type Interval,
} from './intervals.js';

/** Most queries are resolved within this range, which is cheap to compute. */
const SHORT_RANGE_MS = 16 * DAY_MS;
const ALWAYS: Interval[] = [{ start: -Infinity, end: Infinity }];

/** The combined open and frozen intervals of a set of Windows, up to `to`. */
interface Timeline {
  open: Interval[];
  frozen: Interval[];
  to: number;
}

const timelines = new LRUCache<string, Timeline>({
  maxSize: 2_000_000,
  sizeCalculation: ({ open, frozen }) => 10 + open.length + frozen.length,
});
/** A cached result is valid from its query time until `start`. */
const startCache = new LRUCache<string, { queriedAt: number; start: number }>({ max: 20_000 });

function buildCacheKey(rules: CompiledWindow[]): string {
  return rules.map(({ id }) => id).join();
}

export function getTimeline(rules: CompiledWindow[], time: number, rangeMs = SHORT_RANGE_MS): Timeline {
  const from = Math.floor(time / DAY_MS) * DAY_MS;
  const key = `${buildCacheKey(rules)} ${from} ${rangeMs}`;
  const cached = timelines.get(key);
  if (cached) return cached;

  const to = from + rangeMs;
  const mergeRules = (subset: CompiledWindow[]): Interval[] =>
    mergeIntervals(subset.flatMap((rule) => rule.getIntervals(from, to)));
  const windows = rules.filter(({ freeze }) => !freeze);
  const frozen = mergeRules(rules.filter(({ freeze }) => freeze));
  const timeline = { open: windows.length ? mergeRules(windows) : ALWAYS, frozen, to };
  timelines.set(key, timeline);
  return timeline;
}

/** The first instant from `now` that is outside every freeze and leaves `neededMs` of a window, or Infinity. */
export function findNextStart(rules: CompiledWindow[], now: number, neededMs: number): number {
  const key = `${buildCacheKey(rules)} ${neededMs}`;
  const cached = startCache.get(key);
  if (cached && cached.queriedAt <= now && now <= Math.min(cached.start, cached.queriedAt + DAY_MS))
    return cached.start;

  const start = searchNextStart(rules, now, neededMs);
  startCache.set(key, { queriedAt: now, start });
  return start;
}

function searchNextStart(rules: CompiledWindow[], now: number, neededMs: number): number {
  // Recurring windows repeat within the horizon. After it, only a one-off window or the end of a freeze can change the
  // result.
  const boundaries = rules
    .flatMap(({ once, freeze }) => (once ? [freeze ? once.end : once.start] : []))
    .filter((time) => time > now && time < Infinity)
    .sort((a, b) => a - b);

  for (const from of [now, ...boundaries]) {
    const start =
      findFirstFit(getTimeline(rules, from), from, neededMs) ??
      findFirstFit(getTimeline(rules, from, HORIZON_MS), from, neededMs);
    if (start !== undefined) return start;
  }
  return Infinity;
}

function findFirstFit({ open, frozen, to }: Timeline, from: number, neededMs: number): number | undefined {
  let time = from;
  for (let interval = findNextInterval(open, time); interval; interval = findNextInterval(open, time)) {
    time = Math.max(time, interval.start);
    time = findContainingInterval(frozen, time)?.end ?? time;
    if (time + neededMs >= to) return undefined;
    if (time < interval.end && time + neededMs <= interval.end) return time;
    time = Math.max(time, interval.end);
  }
  return undefined;
}
