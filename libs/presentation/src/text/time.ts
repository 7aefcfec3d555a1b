import { formatDuration } from '#model/core';

export function formatUtc(time: string): string {
  return `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;
}

/** `2027-01-09 21:00 UTC (in 4d3h)`. */
export function formatTime(time: string, now: number): string {
  const offsetMs = Date.parse(time) - now;
  return `${formatUtc(time)} (${offsetMs >= 0 ? `in ${formatRoundedDuration(offsetMs)}` : formatTimeAgo(time, now)})`;
}

export function formatTimeAgo(time: string, now: number): string {
  return `${formatRoundedDuration(Math.max(0, now - Date.parse(time)))} ago`;
}

export function formatRoundedDuration(durationMs: number): string {
  return formatDuration(Math.round(durationMs / 1000) * 1000);
}

export function getElapsedMs(start: string, end: string): number {
  return Date.parse(end) - Date.parse(start);
}
