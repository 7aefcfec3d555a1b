import type { Window, WindowView } from '#model';
import { HORIZON_MS, getCompiledWindow } from './compile.js';
import { DAY_MS, findContainingInterval } from './intervals.js';

const MAX_LISTED_INTERVALS = 3;
const LOOKBACK_MS = 32 * DAY_MS;

/** Whether `now` is inside the window or freeze, and its next intervals, the current one first. */
export function toWindowView(window: Window, now: number): WindowView {
  const rule = getCompiledWindow(window);
  const [from, to] = rule.once ? [-Infinity, Infinity] : [now - LOOKBACK_MS, now + HORIZON_MS];
  const intervals = rule.getIntervals(from, to);
  const next = intervals
    .filter(({ start, end }) => end > now && start < to)
    .slice(0, MAX_LISTED_INTERVALS)
    .map(({ start, end }) => ({
      start: new Date(start > from ? start : now).toISOString(),
      end: end < to ? new Date(end).toISOString() : null,
    }));
  return { ...window, status: { open: findContainingInterval(intervals, now) !== undefined, next } };
}

/** The window's intervals, clipped to `from` and `to`. */
export function listWindowIntervals(
  window: Window,
  from: number,
  to: number,
): { start: string; end: string }[] {
  return getCompiledWindow(window)
    .getIntervals(from, to)
    .filter(({ start, end }) => end > from && start < to)
    .map(({ start, end }) => ({
      start: new Date(Math.max(start, from)).toISOString(),
      end: new Date(Math.min(end, to)).toISOString(),
    }));
}
