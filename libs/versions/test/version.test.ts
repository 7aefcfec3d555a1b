import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import semver from 'semver';
import { describe, expect, test } from 'vitest';
import { compareMinors, compareVersions, isVersion, getMinor, satisfiesRange } from '#versions';

const RELEASES = process.env.FLEETSTEP_TEST_RELEASES;

describe('order', () => {
  test.each([
    ['v1.2.9 v1.2.10 v1.10.0 v2.0.0'],
    ['v1.24.9+rke2r2 v1.24.10+rke2r1 v1.24.10+rke2r2 v1.24.10+rke2r10'],
    ['v1.24.9-rc1+k3s1 v1.24.9+k3s1 v1.24.9-rc1+k3s2 v1.24.9-rc10-k3s2 v1.24.9+k3s2'],
    ['v1.15.5 v1.15.5-rancher1 v1.15.5-rancher1-2 v1.15.5-rancher1-10 v1.15.5-rancher2-1'],
    ['v1.27.3-rc.1 v1.27.3 v1.27.3-gke.100 v1.27.3-gke.1700 v1.27.4-eks-2d98532'],
    ['1.0.0-1 1.0.0-alpha 1.0.0-alpha.2 1.0.0-alpha.10 1.0.0-beta1 1.0.0-rc2 1.0.0-rc10 1.0.0'],
    ['1.0.0-rc.1+zzz 1.0.0 1.0.0+2 1.0.0+10'],
    ['1.0.0-9007199254740992 1.0.0-9007199254740993'],
  ])('%s', (line) => {
    const versions = line.split(' ');
    for (const [i, a] of versions.entries()) {
      for (const [j, b] of versions.entries())
        expect(compareVersions(a, b), `${a} ${b}`).toBe(Math.sign(i - j));
    }
  });

  test.each([
    ['v1.2.3', '1.2.3'],
    ['v1.30.4-k3s1', 'v1.30.4+k3s1'],
    ['v1.30.4-rc1-rke2r1', 'v1.30.4-rc1+rke2r1'],
    ['v1.17.0+k3s.1', 'v1.17.0+k3s1'],
  ])('%s is %s', (a, b) => expect(compareVersions(a, b)).toBe(0));

  test('agrees with semver for versions without a revision', () => {
    const small = fc.nat(11);
    const label = fc.tuple(fc.constantFrom('alpha', 'beta', 'rc'), small).map(([word, n]) => `-${word}.${n}`);
    const version = fc
      .tuple(fc.nat(1), fc.nat(1), small, fc.oneof(fc.constant(''), label))
      .map(([major, minor, patch, suffix]) => `${major}.${minor}.${patch}${suffix}`);
    return fc.assert(
      fc.property(version, version, (a, b) => compareVersions(a, b) === semver.compare(a, b)),
      { seed: 1, numRuns: 3000 },
    );
  });

  test('an invalid version is refused, and named in the error', () => {
    expect(() => compareVersions('latest', 'v1.0.0')).toThrow('"latest" is not a version');
  });
});

test.each([
  'latest',
  '',
  'v1',
  '1.2',
  'v1.2.3.4',
  'vv1.2.3',
  'agent-v1.2.3',
  'v1.2.3-',
  'v1.2.3\n',
  'v1.2.x',
])('%j is not a version', (text) => expect(isVersion(text)).toBe(false));

test('minors', () => {
  expect(['v1.10.3+k3s1', 'v1.10', '2024.01.5'].map(getMinor)).toEqual(['1.10', '1.10', '2024.1']);
  expect(compareMinors('v1.9.9', '1.10')).toBe(-1);
  expect(compareMinors('v1.9.9', 'v1.9.0-rc.1')).toBe(0);
  expect(compareMinors('2.0', '1.30')).toBe(1);
});

test.each([
  ['v1.27.0-eks-2d98532', '>=1.27.0', true],
  ['v1.27.0-gke.100', '1.27.x', true],
  ['v1.15.5-rancher1-2', '1.15.5', true],
  ['v1.30.4-k3s1', '>=1.25 <1.31', true],
  ['v1.16.0-rc.1', '>=1.16', true],
  ['v1.7.3-rc.1', '>=1.7.3', false],
  ['v1.31.0+k3s1', '<=1.30', false],
  ['latest', '*', false],
])('%s satisfies %s: %s', (version, range, expected) =>
  expect(satisfiesRange(version, range)).toBe(expected),
);

describe.skipIf(!RELEASES)('real tags', () => {
  const readTags = (file) =>
    readFileSync(join(RELEASES, 'tags', file), 'utf8')
      .trim()
      .split(/\s+/);

  test.each(['k3s-upgrade.txt', 'rke2.txt'])(
    'every tag in %s is a version, and equals its image tag',
    (file) => {
      const tags = readTags(file);
      expect(tags.filter((tag) => !isVersion(tag))).toEqual([]);
      const differing = tags.filter((tag) => compareVersions(tag, tag.replace('+', '-')) !== 0);
      expect(differing.filter((tag) => !tag.includes('+rk3s'))).toEqual([]);
    },
  );

  test('the sort order is independent of the input order', async () => {
    const tags = ['k3s-upgrade.txt', 'rke2.txt', 'rancher.txt'].flatMap(readTags).filter(isVersion);
    const sorted = tags.toSorted(compareVersions);
    expect(sorted.length).toBeGreaterThan(4300);
    for (const shuffled of await fc.sample(fc.shuffledSubarray(tags, { minLength: tags.length }), {
      seed: 2,
      numRuns: 3,
    })) {
      const again = shuffled.toSorted(compareVersions);
      expect(again.filter((tag, index) => compareVersions(tag, sorted[index]) !== 0)).toEqual([]);
    }
  });
});
