import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import {
  parseGoDuration,
  joinTarget,
  getNextPlanOpening,
  computePlanHash,
  getNodePlanSet,
  findPlanVersion,
} from '#objects';

const buildPlan = (name, spec = '', metadata = '') =>
  `apiVersion: upgrade.cattle.io/v1\nkind: Plan\nmetadata: {name: ${name}, ${metadata}}\nspec: {upgrade: {image: i, args: [x, z]}, ${spec}}\n`;
const buildPlanSet = (...documents) =>
  getNodePlanSet({ nodes: [{ file: 'f.yaml', text: documents.join('---\n') }] } as never);
const buildPrepareSpec = (name) => `prepare: {image: i, args: [prepare, ${name}]}`;

test('a Plan comes after the one that it waits for, and otherwise in file order', () => {
  const { plans } = buildPlanSet(
    buildPlan('c', buildPrepareSpec('b')),
    buildPlan('d'),
    buildPlan('b', buildPrepareSpec('a')),
    buildPlan('a'),
  );
  expect(plans.map(({ metadata }) => metadata.name)).toEqual(['a', 'b', 'c', 'd']);
});

test.each([
  [[buildPlan('a', buildPrepareSpec('b')), buildPlan('b', buildPrepareSpec('a'))], 'in a cycle'],
  [[buildPlan('a', buildPrepareSpec('b'))], "none of the part's files"],
  [[buildPlan('a'), buildPlan('a')], 'a second Plan is named a'],
  [['# nothing\n'], 'f.yaml: there is no Plan'],
  [
    [buildPlan('a'), 'apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\n'],
    'Deployment/d is not allowed',
  ],
  [[buildPlan('a', 'version: 1.10')], 'spec.version: must be text; put it in quotes'],
  [[buildPlan('a', 'drain: {timeout: 60}')], 'nanoseconds'],
  [[buildPlan('a', 'drain: {deleteLocalData: true, deleteEmptydirData: true}')], 'has both'],
  [[buildPlan('a', 'postCompleteDelay: -1s')], 'must be a duration'],
  [[buildPlan('a', 'nodeSelector: {matchExpressions: [{key: k, operator: In}]}')], 'need values'],
  [[buildPlan('a', 'window: {days: [], startTime: "1", endTime: "2"}')], 'days: must not be empty'],
  [[buildPlan('a', 'window: {days: [mo], startTime: "25:00", endTime: "2"}')], 'must be a time of day'],
])('refuses bad Plans (%#)', (documents, message) => {
  expect(() => buildPlanSet(...documents)).toThrow(message);
});

test('a field with no value is absent, so a bare "drain:" drains nothing and "drain: {}" does', () => {
  const { plans } = buildPlanSet(buildPlan('a', 'drain: null'), buildPlan('b', 'drain: {}'));
  expect(plans.map(({ spec }) => spec.drain)).toEqual([undefined, {}]);
});

test('the hash covers the version, the account and what the digest annotation names, as Go prints it', () => {
  const digest = 'annotations: {upgrade.cattle.io/digest: "spec.upgrade.args,spec.none,spec.upgrade"}';
  const [plain, named] = buildPlanSet(
    buildPlan('a', 'serviceAccountName: sa'),
    buildPlan('b', '', digest),
  ).plans;
  const computeSha224 = (text) => createHash('sha224').update(text).digest('hex');
  expect(computePlanHash(plain!, 'v1.30.4+k3s1', [])).toBe(computeSha224('v1.30.4-k3s1sa'));
  expect(computePlanHash(named!, 'v', [])).toBe(computeSha224('vxmap[args:[x z] image:i]'));
});

test.each([
  // 2025-03-29 is a Saturday, and Berlin's clocks go forward in the night after it.
  [['sat'], '9am', '5pm', '2025-03-29T10:00Z', '2025-03-29T10:00Z'],
  [['sat'], '9am', '5pm', '2025-03-29T16:00Z', '2025-03-29T16:00Z'],
  [['sa', '0'], '09:00', '17', '2025-03-29T16:01Z', '2025-03-30T07:00Z'],
  [['saturday'], '22:00', '04:00', '2025-03-29T12:00Z', '2025-03-29T21:00Z'],
  [['sat'], '22:00', '04:00', '2025-03-29T23:30Z', '2025-04-04T22:00Z'],
  [['sat'], '12am', '12:30pm', '2025-03-28T12:00Z', '2025-03-28T23:00Z'],
])('the window %j from %s to %s, queried at %s, opens at %s', (days, startTime, endTime, now, opens) => {
  const window = { days, startTime, endTime, timeZone: 'Europe/Berlin' };
  expect(getNextPlanOpening(window, Date.parse(now))).toBe(Date.parse(opens));
});

test('durations are read as Go reads them', () => {
  expect(['1h30m', '1.5s', '250ms', '0', 2e9].map(parseGoDuration)).toEqual([5_400_000, 1500, 250, 0, 2000]);
});

test('a target contains the version of each Plan', () => {
  const differing = joinTarget(Object.entries({ kernel: '6.8', os: 'noble' }));
  expect(['kernel', 'os', 'o'].map((name) => findPlanVersion(differing, name))).toEqual([
    '6.8',
    'noble',
    undefined,
  ]);
  expect(joinTarget(Object.entries({ kernel: 'noble', os: 'noble' }))).toBe('noble');
});
