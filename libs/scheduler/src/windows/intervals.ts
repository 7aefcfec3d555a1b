export const DAY_MS = 86_400_000;

/** Epoch milliseconds. `start` is inclusive and `end` is exclusive; either may be infinite. */
export interface Interval {
  start: number;
  end: number;
}

/** Sorts `intervals`, drops empty ones, and merges those that are adjacent or overlap. */
export function mergeIntervals(intervals: Interval[]): Interval[] {
  const merged: Interval[] = [];
  for (const { start, end } of intervals.toSorted((a, b) => a.start - b.start || 0)) {
    const last = merged.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else if (start < end) merged.push({ start, end });
  }
  return merged;
}

/** The first of the merged `intervals` that ends after `time`. */
export function findNextInterval(intervals: Interval[], time: number): Interval | undefined {
  let [low, high] = [0, intervals.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((intervals[middle]?.end ?? Infinity) > time) high = middle;
    else low = middle + 1;
  }
  return intervals[low];
}

export function findContainingInterval(intervals: Interval[], time: number): Interval | undefined {
  const interval = findNextInterval(intervals, time);
  return interval && interval.start <= time ? interval : undefined;
}
