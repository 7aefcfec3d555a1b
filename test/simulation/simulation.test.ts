import { expect, test, vi } from 'vitest';
import { getErrorMessage } from '#model';
import { simulateRollout } from './simulate-rollout.js';

const FLEET_COUNT = Number(process.env.FLEETSTEP_TEST_FLEETS ?? 4000);
// It only computes, so its time grows with the count, and with whatever shares the cores.
vi.setConfig({ testTimeout: 60_000 + 200 * FLEET_COUNT });

test(`${FLEET_COUNT} random fleets violate no invariant under crashes, lost jobs, outages and broken releases`, () => {
  const phaseCounts: Record<string, number> = {};
  const violations: string[] = [];
  for (let seed = 1; seed <= FLEET_COUNT; seed++) {
    try {
      const phase = simulateRollout(seed);
      phaseCounts[phase] = (phaseCounts[phase] ?? 0) + 1;
    } catch (error) {
      violations.push(`seed ${seed}: ${getErrorMessage(error)}`);
    }
  }
  expect(violations.slice(0, 40), `${violations.length} fleets violated an invariant`).toEqual([]);
  for (const phase of ['Succeeded', 'Failed', 'Aborted', 'Refused', 'Waiting']) {
    expect(phaseCounts[phase], `fleets that ended ${phase}`).toBeGreaterThan(FLEET_COUNT / 1000);
  }
  expect(phaseCounts.Succeeded).toBeGreaterThan(FLEET_COUNT / 3);
});
