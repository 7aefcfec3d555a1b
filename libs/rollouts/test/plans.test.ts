import { expect, test } from 'vitest';
import { planSchema } from '#model';
import { createEmptyPlan } from '#planner';
import { migratePlan } from '../src/plan-repository.js';

test.each([
  [undefined, []],
  [['It is down.'], [{ cluster: '*', code: 'source-unavailable', message: 'It is down.' }]],
])('a plan that an older release stored with the warnings %j opens', (warnings, expected) => {
  const view = { ...createEmptyPlan('mesh', 'Ready'), id: 'p', accepted: undefined, warnings };
  expect(planSchema.parse(migratePlan({ view }).view)).toMatchObject({ accepted: [], warnings: expected });
});
