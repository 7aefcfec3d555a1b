import { parseSelector } from '#model';
import { assemblePlan, groupClusters, type EstimateInputs } from '#planner';
import * as schedule from '#scheduler';
import { buildCatalog, resolveTarget } from '#versions';
import { planClusters } from './clusters.js';
import { createRandom, generateFleet, START } from './fleet.js';
import { Simulation } from './simulation.js';

/** The phase in which the seed's rollout ends. Throws if an invariant is violated. */
export function simulateRollout(seed: number): string {
  const random = createRandom(seed);
  const fleet = generateFleet(random);
  const { spec, product } = fleet;
  const catalog = buildCatalog(product);
  const planInput = { spec, product, catalog, target: resolveTarget(catalog, spec.to!) };
  const selects = parseSelector(spec.clusterSelector);
  const members = [...fleet.clusters.values()].map(({ member }) => member);
  const groups = groupClusters(members, ({ labels }) => selects(labels)).map((group) =>
    planClusters(
      fleet,
      planInput,
      group.map(({ name }) => name),
    ),
  );
  const clock: EstimateInputs = {
    now: START,
    calendar: schedule.createCalendar(fleet.windows),
    getDurationMs: () => undefined,
  };
  const { view, executionPlan } = assemblePlan(planInput, groups, clock);
  return executionPlan
    ? new Simulation(random, fleet, planInput, { id: '', ...view }).run(executionPlan)
    : 'Refused';
}
