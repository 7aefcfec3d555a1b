import { expect, test } from 'vitest';
import { advanceSoak, isTaskDue } from '../src/task-timing.js';

const SOAK_MS = 60_000;
const HOUR_MS = 3_600_000;
const START = 10 * HOUR_MS;

/** Runs a soak to its end, and returns the time of each probe. `getProbeTime` may delay one, or move the clock. */
function runSoak(getProbeTime = (dueAt, _index) => dueAt) {
  let task = { id: 1, kind: 'soak', activeStage: 0, since: START, dueAt: START, until: START + SOAK_MS };
  const probeTimes: number[] = [];
  while (task) {
    const now = getProbeTime(task.dueAt, probeTimes.length);
    expect(isTaskDue(task, now)).toBe(true);
    probeTimes.push(now);
    task = advanceSoak(task, SOAK_MS, 0, now);
  }
  return probeTimes;
}

test('a soak that is probed on time ends after its duration', () => {
  expect(runSoak().at(-1)).toBe(START + SOAK_MS);
});

test.each([0, 3])('an hour without probe %i does not count as observed', (lateIndex) => {
  const probeTimes = runSoak((dueAt, index) => dueAt + (index === lateIndex ? HOUR_MS : 0));
  expect(probeTimes.at(-1)! - probeTimes[lateIndex]!).toBeGreaterThan(SOAK_MS - 10_000);
});

test('a clock that steps back neither stalls nor shortens a soak', () => {
  const probeTimes = runSoak((dueAt, index) => dueAt - (index === 3 ? HOUR_MS : 0));
  expect(probeTimes[2]! - START + probeTimes.at(-1)! - probeTimes[3]!).toBe(SOAK_MS);
});

test('time in which the cluster was unreachable does not count as observed', () => {
  const task = { since: 0, probedAt: 1000, dueAt: 20_000, until: 10_000, unreachableSince: 2000 };
  expect(advanceSoak(task, 10_000, 0, 20_000)).toMatchObject({ until: 29_000, unreachableSince: undefined });
});
