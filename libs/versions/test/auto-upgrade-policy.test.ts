import { expect, test } from 'vitest';
import { buildCatalog, decideAutoUpgrade, satisfiesRange } from '#versions';

const NOW = 1000;
const AVAILABLE_VERSIONS = 'v1.1.3 v1.1.9 v1.2.0 v1.2.1 v1.2.2 v1.3.4 v1.3.5 v1.4.0-rc.1'.split(' ');

function getDecision(follow, installed, { skip = [], ...rest } = {}) {
  const releases = Object.fromEntries(AVAILABLE_VERSIONS.map((version) => [version, '']));
  const catalog = buildCatalog({ name: 'app', skip, stops: [], parts: [{ source: { releases } }] });
  return decideAutoUpgrade({
    follow,
    catalog,
    installed,
    eligibleAt: {},
    tried: [],
    failed: [],
    now: NOW,
    ...rest,
  });
}

test.each([
  ['selects the newest patch', 'patch', ['v1.2.0'], {}, 'v1.2.2'],
  ['selects the oldest minor first', 'patch', ['v1.3.4', 'v1.1.3', 'v1.2.0'], {}, 'v1.1.9'],
  ['continues with the next minor in use', 'patch', ['v1.1.3', 'v1.2.0'], { failed: ['v1.1.9'] }, 'v1.2.2'],
  ['skips a withdrawn release', 'patch', ['v1.2.0'], { skip: ['v1.2.2'] }, 'v1.2.1'],
  [
    'selects an older patch while the newest is younger than minAge',
    'patch',
    ['v1.2.0'],
    { eligibleAt: { 'v1.2.2': 2000 } },
    'v1.2.1',
  ],
  ['selects the fix for a failed release', 'patch', ['v1.2.0'], { failed: ['v1.2.1'] }, 'v1.2.2'],
  ['selects no pre-release', 'minor', ['v1.1.3'], {}, 'v1.3.5'],
  [
    'stops before a hop that is younger than minAge',
    'minor',
    ['v1.1.3'],
    { eligibleAt: { 'v1.2.2': 2000 } },
    'v1.2.1',
  ],
  [
    'ignores minAge for a release outside the path',
    'minor',
    ['v1.2.0'],
    { eligibleAt: { 'v1.2.2': 2000 } },
    'v1.3.5',
  ],
  [
    'leaves a missing minor for the rollout to refuse',
    'minor',
    ['v0.9.0'],
    { skip: ['v1.1.3', 'v1.1.9'] },
    'v1.3.5',
  ],
])('it %s', (_, follow, installed, rest, to) => {
  expect(getDecision(follow, installed, rest)).toMatchObject({ action: 'start', to });
});

test.each([
  ['patch', ['v1.2.2', 'v1.1.9'], {}, 'Waiting for a new release'],
  ['minor', ['v1.4.0-rc.1'], {}, 'Waiting for a new release'],
  ['minor', ['v1.2.0'], { tried: ['v1.3.5'] }, 'Waiting for a new release'],
  ['minor', [], {}, 'No selected cluster is known to run app'],
  ['patch', ['v1.2.0'], { failed: ['v1.2.2'] }, 'v1.2.2 failed'],
  ['minor', ['v1.1.3', 'v1.2.2'], { failed: ['v1.2.2'] }, 'The upgrade path to v1.3.5 leads through v1.2.2'],
])('%s on %j with %j waits', (follow, installed, rest, reason) => {
  expect(getDecision(follow, installed, rest)).toEqual({
    action: 'wait',
    reason: expect.stringContaining(reason),
  });
});

test('it waits until the first release reaches minAge, and no longer', () => {
  const eligibleAt = { 'v1.2.1': 1500, 'v1.2.2': 2000 };
  expect(getDecision('patch', ['v1.2.0'], { eligibleAt })).toEqual({
    action: 'wait',
    reason: 'v1.2.1 is younger than minAge',
    until: 1500,
  });
  expect(getDecision('patch', ['v1.2.0'], { eligibleAt, now: 1500 }).to).toBe('v1.2.1');
});

test('a rollout excludes clusters on newer versions and, for a patch, those on other minors', () => {
  const fleet = ['v1.1.9', 'v1.2.0-rc.1', 'v1.2.0', 'v1.2.2', 'v1.2.3', 'v1.3.5', 'v1.4.0-rc.1'];
  const getSelectedVersions = (follow) =>
    fleet.filter((version) => satisfiesRange(version, getDecision(follow, fleet).from));
  expect(getSelectedVersions('patch')).toEqual(['v1.2.0-rc.1', 'v1.2.0', 'v1.2.2']);
  expect(getSelectedVersions('minor')).toEqual(fleet.slice(0, -1));
});
