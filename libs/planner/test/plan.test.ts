import { describe, expect, test } from 'vitest';
import { assemblePlan, planClusterGroup, groupClusters } from '#planner';
import { createCalendar } from '#scheduler';
import { buildCatalog, resolveTarget } from '#versions';

const VERSIONS = ['v1.1.3', 'v1.2.0', 'v1.2.2', 'v1.3.4'];
const NOW = Date.UTC(2030, 0, 7);
const FEDERATED = [
  { name: 'apis', role: 'apiserver' },
  { name: 'plane', role: 'host' },
  { name: 'agent', role: 'member' },
];

/** A cluster is `{name, parts: {part: versions, or a whole observation}, ...member}`. */
function createPlan(
  clusters,
  { parts = [{ name: 'main' }], windows = [], duration: durationMs, now = NOW, ...options } = {},
) {
  const source = {
    directory: '.',
    releases: Object.fromEntries(VERSIONS.map((version) => [version, version])),
  };
  const resolved = parts.map((part) => ({ source, requires: [], maxSkew: 1, ...part }));
  const product = { name: 'thing', skip: [], stops: [], variables: {}, defaults: {}, parts: resolved };
  const spec = { product: 'thing', to: '1.3', ...options };
  const catalog = buildCatalog(product);
  const planInput = { spec, product, catalog, target: resolveTarget(catalog, spec.to ?? 'latest') };

  const observations = clusters.map(({ parts: observed, unreachable, ...member }) => ({
    member: { labels: {}, roles: [], managed: true, requireApproval: false, ...member },
    unreachable,
    parts: new Map(
      Object.entries(observed).map(([part, reported]) => [
        part,
        {
          installed: true,
          versions: [],
          health: { state: 'healthy' },
          ...(Array.isArray(reported) ? { versions: reported } : reported),
        },
      ]),
    ),
  }));
  const groups = groupClusters(
    observations.map(({ member }) => member),
    () => true,
  ).map((group) =>
    planClusterGroup(
      planInput,
      observations.filter(({ member }) => group.includes(member)),
    ),
  );
  const calendar = createCalendar(windows.map((window) => ({ metadata: { name: 'w' }, spec: window })));
  return assemblePlan(planInput, groups, { now, calendar, getDurationMs: () => durationMs }).view;
}

const createCluster = (main, overrides = {}) => ({ name: 'c', parts: { main }, ...overrides });
const listHops = ({ steps }, part = 'main') =>
  steps.filter((step) => step.part === part).map(({ from, to }) => `${from}>${to}`);
const listCodes = ({ blocked }) => blocked.map(({ cluster, code }) => `${cluster} ${code}`);

describe('the installed version', () => {
  const open = { record: { open: { from: 'v1.1.3', to: 'v1.2.0' } } };

  test.each([
    ['is the lowest of mixed ones', ['v1.2.2', 'v1.1.3'], {}, ['v1.1.3>v1.2.2', 'v1.2.2>v1.3.4']],
    ['may be missing from the source', ['v1.2.1'], {}, ['v1.2.1>v1.3.4']],
    [
      'is assumed where it is unreadable',
      { unreadable: 'latest' },
      { assumeVersion: 'v1.2.0' },
      ['v1.2.0>v1.3.4'],
    ],
    ['is not assumed if the objects report one', ['v1.2.2'], { assumeVersion: 'v1.1.3' }, ['v1.2.2>v1.3.4']],
    [
      'is taken from the ConfigMap in preference to assumeVersion',
      { record: { version: 'v1.2.2' } },
      { assumeVersion: 'v1.1.3' },
      ['v1.2.2>v1.3.4'],
    ],
    [
      'has its open hop finished first',
      { versions: ['v1.2.0'], ...open },
      {},
      ['v1.1.3>v1.2.0', 'v1.2.0>v1.3.4'],
    ],
    [
      'skips an open hop that a later patch supersedes',
      { versions: ['v1.2.0'], ...open },
      { to: '1.2' },
      ['v1.2.0>v1.2.2'],
    ],
    ['is none in a fresh install', { installed: false }, { install: true }, ['null>v1.3.4']],
  ])('%s', (_, main, options, expected) => {
    expect(listHops(createPlan([createCluster(main)], options))).toEqual(expected);
  });

  test.each([
    ['c downgrade', ['v1.1.3', 'v1.3.4'], { to: '1.2' }],
    ['c unknown-version', { unreadable: 'It is tagged latest' }, {}],
    ['c unknown-version', ['v1.0.9'], {}],
    ['c unhealthy', { versions: ['v1.2.0'], health: { state: 'degraded' } }, {}],
    ['* not-installed', { installed: false }, {}],
  ])('refuses with %s', (expected, main, options) => {
    const refused = createPlan([createCluster(main)], options);
    expect([refused.phase, ...listCodes(refused)]).toEqual(['Refused', expected]);
  });
});

describe('a versionless part', () => {
  const member = (name, roles, parts, overrides = {}) => ({
    name,
    roles,
    parts,
    federation: 'f',
    ...overrides,
  });
  const apis = member('api', ['apiserver'], { apis: [] });

  test('follows the next part, and not an agent that lags on the same cluster', () => {
    const host = member('host', ['host', 'member'], { plane: ['v1.2.2'], agent: ['v1.1.3'] });
    expect(listHops(createPlan([apis, host], { parts: FEDERATED }), 'apis')).toEqual(['v1.2.2>v1.3.4']);
  });

  test('does not trust a record from before a reinstall', () => {
    const stale = member('api', ['apiserver'], { apis: { record: { version: 'v1.3.4' } } });
    const host = member('host', ['host'], { plane: ['v1.1.3'] });
    expect(listHops(createPlan([stale, host], { parts: FEDERATED }), 'apis')).toEqual([
      'v1.1.3>v1.2.2',
      'v1.2.2>v1.3.4',
    ]);
  });

  test('is deferred if the part that it follows was never observed', () => {
    const { deferred, steps } = createPlan(
      [apis, member('host', ['host'], {}, { unreachable: 'No response' })],
      {
        parts: FEDERATED,
      },
    );
    expect([deferred.map(({ cluster }) => cluster), steps]).toEqual([['api', 'host'], []]);
  });
});

describe('stages', () => {
  const fleet = Array.from({ length: 12 }, (_, index) =>
    createCluster(['v1.2.2'], {
      name: `c${index}`,
      labels: { env: index < 2 ? 'test' : 'prod' },
      requireApproval: index === 11,
    }),
  );
  const stages = [{ name: 'first', clusterSelector: 'env=test', concurrency: '10%', soak: '1h' }];

  test('apply a concurrency percentage to their own members, and honor requireApproval', () => {
    expect(createPlan(fleet, { stages, concurrency: '25%' }).stages).toEqual([
      { name: 'first', clusters: 2, concurrency: 1, soak: '1h', approval: false },
      { name: 'rest', clusters: 10, concurrency: 2, soak: undefined, approval: true },
    ]);
  });

  test('add up to the estimate, with their soaks and windows', () => {
    const options = { stages, concurrency: 5, duration: 600_000 };
    expect(createPlan(fleet, options).estimatedEnd).toBe('2030-01-07T01:40:00.000Z');
    const windows = [{ clusterSelector: 'env=prod', start: '22:00', end: '23:00' }];
    expect(createPlan(fleet, { ...options, windows }).estimatedEnd).toBe('2030-01-07T22:20:00.000Z');
  });

  test('are in the digest, with the path of each cluster', () => {
    const { digest } = createPlan(fleet, { stages });
    const moved = fleet.with(0, { ...fleet[0], parts: { main: ['v1.3.4'] } });
    const relabeled = fleet.with(0, { ...fleet[0], labels: { env: 'prod' } });
    expect(createPlan(fleet.toReversed(), { stages }).digest).toBe(digest);
    expect(createPlan(moved, { stages }).digest).not.toBe(digest);
    expect(createPlan(relabeled, { stages }).digest).not.toBe(digest);
    expect(createPlan(fleet, { stages, maxFailures: 1 }).digest).not.toBe(digest);
  });
});

test('a window that is too short for the work is refused', () => {
  const windows = [{ start: '02:00', end: '02:05' }];
  expect(listCodes(createPlan([createCluster(['v1.2.2'])], { windows, duration: 600_000 }))).toEqual([
    'c no-window',
  ]);
});

test('a blocked cluster refuses the plan, unless it is left out', () => {
  const fleet = [createCluster(['v1.2.2'], { name: 'fine' }), createCluster(['v1.0.0'], { name: 'old' })];
  expect(createPlan(fleet).phase).toBe('Refused');
  expect(createPlan(fleet, { skipBlocked: true })).toMatchObject({
    phase: 'Ready',
    steps: [{ cluster: 'fine' }],
  });
});

describe('an empty stage', () => {
  const fleet = ['staging', 'prod'].map((env) => createCluster(['v1.2.2'], { name: env, labels: { env } }));
  const staging = { name: 'staging', clusterSelector: 'env=staging' };
  const prod = { name: 'prod', clusterSelector: 'env=prod', approval: true };
  const misspelled = { ...prod, clusterSelector: 'env=production' };

  test.each([
    ['clusters fall through to rest', { stages: [staging, misspelled] }],
    ['blocked clusters are skipped', { stages: [staging, misspelled], skipBlocked: true }],
    ['a last stage has no selector', { stages: [misspelled, { name: 'others' }] }],
    [
      'a negative selector takes its clusters',
      { stages: [{ name: 'others', clusterSelector: 'env!=production' }, misspelled] },
    ],
    [
      'an earlier stage without approval shadows it',
      { stages: [{ name: 'any', clusterSelector: 'env' }, prod] },
    ],
  ])('is refused if %s', (_, options) => {
    const refused = createPlan(fleet, options);
    expect([refused.phase, ...listCodes(refused)]).toEqual(['Refused', '* empty-selector']);
  });

  test.each([
    [
      'no cluster falls through',
      [staging, prod, { name: 'lab', clusterSelector: 'env=lab' }],
      ['env=prod, env=staging'],
    ],
    [
      'only one of its values is unknown',
      [{ name: 'first', clusterSelector: 'env in (staging,prdo)' }],
      ['env=prdo'],
    ],
    ['it has allowEmpty', [staging, { ...misspelled, allowEmpty: true }], []],
    ['it has no selector and no cluster is left', [staging, prod, { name: 'others', approval: true }], []],
  ])('is not refused if %s', (_, stages, expectedWarnings) => {
    expect(createPlan(fleet, { stages })).toMatchObject({
      phase: 'Ready',
      warnings: expectedWarnings.map((text) => ({
        cluster: '*',
        code: 'empty-selector',
        message: expect.stringContaining(text),
      })),
    });
  });
});

describe('a hop that was never timed', () => {
  const getOpenings = (window, now) => {
    const { openings, blocked } = createPlan([createCluster(['v1.2.2'])], {
      windows: [window],
      now: Date.parse(`2030-01-07T${now}Z`),
    });
    return [...blocked.map(({ code }) => code), ...openings.map(({ at }) => at)];
  };

  test('needs the estimated minute of its window', () => {
    const window = { start: '02:00', end: '03:00' };
    expect(getOpenings(window, '02:58:00')).toEqual([]);
    expect(getOpenings(window, '02:59:57')).toEqual(['2030-01-08T02:00:00.000Z']);
    expect(getOpenings({ until: '2030-01-07T03:00' }, '02:59:57')).toEqual(['no-window']);
  });

  test('starts in the first half of a window that is shorter than the estimate', () => {
    const window = { start: '02:00:00', end: '02:00:30' };
    expect(getOpenings(window, '02:00:10')).toEqual([]);
    expect(getOpenings(window, '02:00:27')).toEqual(['2030-01-08T02:00:00.000Z']);
  });
});

test('a cluster that is at the target but unhealthy is not up to date', () => {
  const health = { state: 'degraded', message: 'web has no ready pod' };
  expect(createPlan([createCluster({ versions: ['v1.3.4'], health })])).toMatchObject({
    upToDate: [],
    warnings: [{ cluster: 'c', code: 'unhealthy', message: expect.stringContaining(health.message) }],
  });
});

describe('all refusals are reported', () => {
  test('among paths, health and windows', () => {
    const parts = { a: ['v1.4.0'], b: { unreadable: 'latest', health: { state: 'degraded' } } };
    const options = { parts: [{ name: 'a' }, { name: 'b' }], windows: [{ until: '2020-01-01' }] };
    expect(listCodes(createPlan([{ name: 'c', parts }], options))).toEqual([
      'c downgrade',
      'c unknown-version',
      'c unhealthy',
      'c no-window',
    ]);
  });

  test('in a federation', () => {
    const createMember = (name, role, parts) => ({
      name,
      roles: [role],
      parts,
      federation: 'f',
      labels: { role },
    });
    const fleet = [
      createMember('host', 'host', { plane: { versions: ['v1.1.3'], health: { state: 'degraded' } } }),
      createMember('m1', 'member', { agent: ['v1.1.3'] }),
      createMember('m2', 'member', { agent: ['v1.1.3'] }),
    ];
    const refused = createPlan(fleet, { parts: FEDERATED, clusterSelector: 'role=host' });
    expect(listCodes(refused)).toEqual(['host unhealthy', 'host skew']);
    expect(refused.blocked[1].message).toContain('--ignore-skew m1,m2');
  });
});

// Approvals and `upgrade --digest` are bound to the digest, so it must not change with a refactoring.
test('the digest of a plan is stable', () => {
  const clusters = [{ name: 'a', labels: { env: 'prod' }, parts: { main: ['v1.1.3'] } }];
  const stages = [{ name: 'prod', clusterSelector: 'env=prod', approval: true, soak: '1m' }];
  expect(createPlan(clusters, { stages }).digest).toMatchInlineSnapshot(
    `"8dff11fb2488e82d76444fd3ace47dd18236709b9bfe4edd0f2f5dcc9852c8a7"`,
  );
});
