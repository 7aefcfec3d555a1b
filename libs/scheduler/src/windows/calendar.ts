import { formatDuration, type Labels, type Window } from '#model';
import { getCompiledWindow, type CompiledWindow } from './compile.js';
import { findContainingInterval } from './intervals.js';
import { findNextStart, getTimeline } from './timeline.js';

export type WindowAdmission =
  | { state: 'open' }
  /** `until` is the next moment at which the work may start. It is absent under an open-ended freeze. */
  | { state: 'shut'; reason: string; until?: number }
  | { state: 'never'; reason: string };

export interface WindowCalendar {
  /** Whether work that should take `neededMs` may start on a cluster at `now`, in epoch milliseconds. */
  admit(labels: Labels | undefined, now: number, neededMs: number): WindowAdmission;
  /**
   * `estimateMs`, or half the length of the cluster's longest upcoming window if none is long enough. An estimate
   * that was never measured must not block a short window permanently.
   */
  capEstimate(labels: Labels | undefined, now: number, estimateMs: number): number;
}

/** A window must exceed an estimate by this much, so that a worker has time to start the hop. */
const START_MARGIN_MS = 10_000;

/** Cheap to create and to query: results are cached by the content of `windows`. */
export function createCalendar(windows: Window[]): WindowCalendar {
  const all = windows.map(getCompiledWindow);
  return {
    admit(labels, now, neededMs) {
      const rules = all.filter(({ selects: matchesSelector }) => matchesSelector(labels));
      return rules.length ? computeAdmission(rules, now, Math.ceil(neededMs)) : { state: 'open' };
    },
    capEstimate(labels, now, estimateMs) {
      const selected = all.filter(
        ({ freeze, selects: matchesSelector }) => !freeze && matchesSelector(labels),
      );
      const longestMs = selected.length > 0 ? getLongestOpeningMs(selected, now) : Infinity;
      return longestMs >= estimateMs + START_MARGIN_MS ? estimateMs : Math.min(estimateMs, longestMs / 2);
    },
  };
}

/** The full length, not the remainder, of the longest opening in the days from the next one. 0 if none is to come. */
function getLongestOpeningMs(windows: CompiledWindow[], now: number): number {
  const nextOpening = findNextStart(windows, now, 0);
  if (nextOpening === Infinity) return 0;
  return getTimeline(windows, nextOpening).open.reduce(
    (longestMs, { start, end }) => (end > nextOpening ? Math.max(longestMs, end - start) : longestMs),
    0,
  );
}

function computeAdmission(rules: CompiledWindow[], now: number, neededMs: number): WindowAdmission {
  // An open-ended freeze is expected to be deleted, so it never results in the state `never`.
  const openEnded = rules.filter(({ freeze, once }) => freeze && once?.end === Infinity);
  const timed = rules.filter((rule) => !openEnded.includes(rule));
  const start = findNextStart(timed, now, neededMs);
  if (start === Infinity) return { state: 'never', reason: describeNeverOpen(timed, now, neededMs) };

  const blockingFreeze = openEnded.find(({ once }) => once && once.start <= start);
  if (blockingFreeze) {
    return {
      state: 'shut',
      reason: `${describeFreeze(blockingFreeze)}, until "fleetstep unfreeze ${blockingFreeze.name}"`,
    };
  }
  if (start === now) return { state: 'open' };
  return { state: 'shut', reason: describeClosed(timed, now, neededMs), until: start };
}

function describeClosed(rules: CompiledWindow[], now: number, neededMs: number): string {
  const freeze = rules.find((rule) => findContainingInterval(getTimeline([rule], now).frozen, now));
  if (freeze) return describeFreeze(freeze);
  const windows = rules.filter((rule) => !rule.freeze);
  return findContainingInterval(getTimeline(rules, now).open, now)
    ? `Too little is left of ${formatNames('window', windows)} for work that takes about ${formatDuration(neededMs)}`
    : `Waiting for ${formatNames('window', windows)} to open`;
}

function describeNeverOpen(rules: CompiledWindow[], now: number, neededMs: number): string {
  const windows = rules.filter(({ freeze }) => !freeze);
  if (findNextStart(windows, now, 0) === Infinity) {
    return `No opening of ${formatNames('window', windows)} is to come. Change or delete it, or add a Window that selects this cluster.`;
  }
  if (findNextStart(windows, now, neededMs) === Infinity) {
    return `The work takes about ${formatDuration(neededMs)}, and no opening of ${formatNames('window', windows)} is that long. Lengthen it, or add a longer Window that selects this cluster.`;
  }
  const freezes = rules.filter(({ freeze }) => freeze);
  return `Every moment at which the work could start is inside ${formatNames('freeze', freezes)}. Shorten the freeze, or add a Window outside it.`;
}

function describeFreeze({ name, reason }: CompiledWindow): string {
  return `Frozen by ${name}${reason ? ` (${reason})` : ''}`;
}

function formatNames(kind: string, rules: CompiledWindow[]): string {
  return `the ${kind} ${rules.map(({ name }) => name).join(' or ')}`;
}
