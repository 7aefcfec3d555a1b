import { describe, expect, it } from 'vitest';
import type { Plan, PlanStep } from '#model';
import { formatUpgradePath, groupDiffs, groupUpgradePaths, summarizePlan } from '#presentation/view-models';

const formatCount = (count: number, noun: string) => `${count} ${noun}s`;
const buildSteps = (cluster: string, versions: string[], overrides = {}): PlanStep[] =>
  versions
    .slice(1)
    .map((to, index) => ({ cluster, part: 'main', from: versions[index]!, to, stage: 'all', ...overrides }));
const buildPlan = (overrides: Partial<Plan>) =>
  ({
    phase: 'Ready',
    steps: [],
    blocked: [],
    deferred: [],
    warnings: [],
    upToDate: [],
    ...overrides,
  }) as Plan;
const formatGroups = (steps: PlanStep[]) =>
  groupUpgradePaths(steps).map(({ clusters, paths }) => [
    clusters.join(),
    ...paths.map(({ parts, hops }) => `${parts.join()}: ${formatUpgradePath(hops)}`),
  ]);

describe('summarizePlan', () => {
  const deferred = [{ cluster: 'a', reason: 'timeout' }];
  const steps = ['api', 'webhook'].flatMap((part) =>
    ['a', 'b'].flatMap((cluster) => buildSteps(cluster, ['v1', 'v2', 'v3'], { part })),
  );

  it.each<[string, Partial<Plan>]>([
    ['refused', { phase: 'Refused', steps }],
    ['planning failed', { phase: 'Failed' }],
    ['still planning', { phase: 'Planning' }],
    ['no cluster could be checked', { deferred }],
    ['nothing to do yet', { deferred, upToDate: [{ cluster: 'b', version: 'v3' }] }],
    ['nothing to do', {}],
    ['4 hops on 2 clusters', { steps }],
  ])('returns "%s"', (expected, overrides) => {
    expect(summarizePlan(buildPlan(overrides), formatCount)).toBe(expected);
  });
});

describe('groupUpgradePaths', () => {
  it('sorts the longest path first, and separates clusters whose hop is irreversible', () => {
    const steps = [
      ...buildSteps('a', ['v2', 'v3'], { irreversible: 'storage migration' }),
      ...buildSteps('b', ['v2', 'v3']),
      ...buildSteps('c', ['v1', 'v2', 'v3']),
      ...buildSteps('d', ['v2', 'v3']),
    ];
    expect(formatGroups(steps)).toEqual([
      ['c', 'main: v1 → v2 → v3'],
      ['b,d', 'main: v2 → v3'],
      ['a', 'main: v2 → v3!'],
    ]);
  });

  it('keeps the plan order of several parts, and merges parts with equal paths', () => {
    const steps = [
      ...buildSteps('host', ['v2', 'v3'], { part: 'api' }),
      ...buildSteps('host', ['v2', 'v3'], { part: 'webhook' }),
      ...buildSteps('member', ['v0', 'v1', 'v2', 'v3'], { part: 'agent' }),
    ];
    expect(formatGroups(steps)).toEqual([
      ['host', 'api,webhook: v2 → v3'],
      ['member', 'agent: v0 → v1 → v2 → v3'],
    ]);
  });
});

it('groupDiffs merges only the clusters that have the same hop and diff', () => {
  const objects = [{ object: 'Service/a', action: 'create' as const, changes: [], kept: [] }];
  const steps = [
    ...['a', 'b'].flatMap((cluster) => buildSteps(cluster, ['v1', 'v2'], { diff: 'd' })),
    ...buildSteps('c', ['v1', 'v2']),
  ];
  expect(groupDiffs(buildPlan({ steps, diffs: { d: objects } }))).toEqual([
    { hop: 'v1 → v2', clusters: ['a', 'b'], objects },
    { hop: 'v1 → v2', clusters: ['c'], objects: [] },
  ]);
});
