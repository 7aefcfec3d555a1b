import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  selectMergeBase,
  buildCatalog,
  compareVersions,
  listReleases,
  getMinor,
  getMinorRank,
  computeUpgradePath,
  resolveTarget,
  satisfiesRange,
} from '#versions';

const RELEASES = process.env.FLEETSTEP_TEST_RELEASES;
const AVAILABLE_VERSIONS = 'v1.1.3 v1.1.9 v1.2.0 v1.2.1 v1.2.2 v1.3.4 v1.3.10 v1.4.0-rc.1';

/** Each entry of `versionsByPart` lists the versions of one part's source. */
function createCatalog(versionsByPart, { skip = [], stops = [] } = {}) {
  const parts = [versionsByPart].flat().map((available) => ({
    source: {
      directory: '.',
      releases: Object.fromEntries(available.split(/\s+/).map((version) => [version, ''])),
    },
  }));
  return buildCatalog({ name: 'app', skip, stops, parts });
}

const getPath = (from, to, available = AVAILABLE_VERSIONS, options = {}) => {
  const releases = createCatalog(available, options);
  return computeUpgradePath(releases, from, resolveTarget(releases, to)).join(' ');
};

function getRefusal(action) {
  try {
    return action();
  } catch (error) {
    return `${error.refusal.code}: ${error.refusal.message}`;
  }
}

describe('releases', () => {
  test('are listed oldest first, each with its status', () => {
    const available = 'v1.2.10 v1.3.0-rc.1 v1.2.9 v1.2.2 v1.1.0 v1.0.0 notes';
    const listed = listReleases(
      createCatalog([`${available} v1.1.1`, available.replaceAll('v', '')], { skip: ['1.2.10', 'v1.0'] }),
    );
    expect(listed.map(({ version, status }) => `${version} ${status}`)).toEqual([
      'v1.0.0 skipped',
      'v1.1.0 recommended',
      'v1.1.1 unsupported',
      'v1.2.2 superseded',
      'v1.2.9 recommended',
      'v1.2.10 skipped',
      'v1.3.0-rc.1 prerelease',
    ]);
  });

  test.each([
    ['latest', 'v1.3.10'],
    ['1.2', 'v1.2.2'],
    ['v1.3', 'v1.3.10'],
    ['1.2.1', 'v1.2.1'],
    ['1.4.0-rc.1', 'v1.4.0-rc.1'],
  ])('--to %s is %s', (to, target) =>
    expect(resolveTarget(createCatalog(AVAILABLE_VERSIONS), to)).toBe(target),
  );

  test.each([
    ['1.4', 'v1.4.0-rc.1 is a pre-release'],
    ['1.4.0', 'has no release 1.4.0'],
    ['1.30', 'has no release 1.30'],
    ['1.2.2', 'skip list'],
    ['stable', '"stable" is not a minor'],
    ['constructor', 'is not a minor'],
  ])('--to %s is refused', (to, cause) => {
    const message = getRefusal(() =>
      resolveTarget(createCatalog(AVAILABLE_VERSIONS, { skip: ['v1.2.2'] }), to),
    );
    expect(message).toMatch(/^unknown-version: .*fleetstep releases app/);
    expect(message).toContain(cause);
  });

  test('a version named without its revision is the newest revision', () => {
    const available = 'v1.24.9+k3s1 v1.24.9+k3s2 v1.24.9-rc1+k3s3 v1.24.8+k3s1';
    expect(resolveTarget(createCatalog(available), '1.24.9')).toBe('v1.24.9+k3s2');
    expect(resolveTarget(createCatalog(available), 'v1.24.9-k3s1')).toBe('v1.24.9+k3s1');
    expect(resolveTarget(createCatalog(available, { skip: ['1.24.9'] }), '1.24')).toBe('v1.24.8+k3s1');
  });

  test.each([
    ['1.2.1', 'v1.2.1'],
    ['v1.1.5', 'v1.1.3'],
    ['v1.1.6', 'v1.1.3'],
    ['v1.1.7', 'v1.1.9'],
    ['v1.3.0', 'v1.3.4'],
    ['v1.2.2-rc.1', 'v1.2.2'],
    ['v1.4.0', 'v1.4.0-rc.1'],
  ])('the merge base of %s is %s, withdrawn or not', (installed, base) => {
    expect(selectMergeBase(createCatalog(AVAILABLE_VERSIONS, { skip: ['v1.2.1'] }), installed)).toBe(base);
  });

  test('another minor is not a merge base', () => {
    expect(getRefusal(() => selectMergeBase(createCatalog(AVAILABLE_VERSIONS), 'v1.0.4'))).toMatch(
      /^unknown-version: .*Add v1.0.4/,
    );
  });
});

describe('paths', () => {
  test.each([
    ['v1.1.3', 'latest', 'v1.2.2 v1.3.10'],
    ['v1.2.0', 'latest', 'v1.3.10'],
    ['v1.2.0', '1.2', 'v1.2.2'],
    ['v1.1.4', '1.3.4', 'v1.2.2 v1.3.4'],
    ['v1.2.0', 'v1.4.0-rc.1', 'v1.3.10 v1.4.0-rc.1'],
    ['v1.3.10-rc.2', 'latest', 'v1.3.10'],
    ['1.3.10', 'latest', ''],
    ['v1.3.10+ours', 'latest', ''],
  ])('%s to %s: %j', (from, to, expected) => expect(getPath(from, to)).toBe(expected));

  test.each([
    ['v1.3.4', '1.2'],
    ['v1.2.2', '1.2.1'],
    ['v1.4.0-rc.1', 'latest'],
  ])('%s to %s is a downgrade', (from, to) =>
    expect(getRefusal(() => getPath(from, to))).toMatch(/^downgrade: /),
  );

  test('the last minor of a major leads to the first of the next', () => {
    expect(getPath('v2.13.9', 'latest', 'v2.13.9 v2.14.21 v2.15.0-rc1 v3.0.23 v3.1.16')).toBe(
      'v2.14.21 v3.0.23 v3.1.16',
    );
    expect(getPath('7.0.1', 'latest', '7.0.1 8.0.0 9.0.2')).toBe('8.0.0 9.0.2');
  });

  test.each([
    ['v1.1.0 v1.3.0', [], '1.2'],
    ['v1.1.0 v1.2.0-rc.1 v1.3.0', [], '1.2'],
    ['v1.1.0 v1.2.0 v1.3.0', ['v1.2.0'], '1.2'],
    ['v1.1.0 v2.1.0', [], '2.0'],
    ['v1.1.0 v3.0.0', [], '2.0'],
    [['v1.1.0 v1.2.0 v2.0.0', 'v1.1.0 v2.0.0'], [], '1.2'],
  ])('%s without %j is missing a minor, unless that minor is skipped', (available, skip, missingMinor) => {
    expect(getRefusal(() => getPath('v1.1.0', 'latest', available, { skip }))).toContain(
      `missing-minor: No release of app ${missingMinor} `,
    );
    expect(getPath('v1.1.0', 'latest', available, { skip: [...skip, missingMinor] })).toBe(
      resolveTarget(createCatalog(available), 'latest'),
    );
  });

  test.each([
    ['v1.7.1', '1.8', ['>=1.7.3'], 'v1.7.5 v1.8.0'],
    ['v1.7.3', '1.8', ['>=1.7.3'], 'v1.8.0'],
    ['v1.6.0', '1.8', ['>=1.7.3'], 'v1.7.5 v1.8.0'],
    ['v1.6.0', '1.8', ['1.7.3'], 'v1.7.3 v1.8.0'],
    ['v1.7.5', '1.8', ['1.7.3'], 'v1.8.0'],
    ['v1.7.1', '1.7', ['1.7.3'], 'v1.7.3 v1.7.5'],
    ['v1.6.0', '1.7.1', ['>=1.7.3'], 'v1.7.1'],
    ['v1.7.1', '1.7', ['>=1.7.3'], 'v1.7.5'],
    ['v1.7.0', '1.8', ['>=1.7.1', '1.7.3'], 'v1.7.3 v1.8.0'],
    ['v1.6.0', '1.8', ['1.6.1 || 1.7.1', '>1.7.3'], 'v1.6.1 v1.7.1 v1.7.5 v1.8.0'],
  ])('%s to %s with the stops %j: %s', (from, to, stops, expected) => {
    expect(getPath(from, to, 'v1.6.0 v1.6.1 v1.7.1 v1.7.3 v1.7.5 v1.8.0', { stops })).toBe(expected);
  });

  test('a stop with no available release is refused', () => {
    expect(getRefusal(() => getPath('v1.1.3', '1.3', AVAILABLE_VERSIONS, { stops: ['>=1.2.5'] }))).toMatch(
      /^missing-minor: .*">=1.2.5"/,
    );
  });

  test('minors with no available release have a rank too', () => {
    const releases = createCatalog('v1.5.0 v1.7.0 v2.0.0', { skip: ['1.6'] });
    const ranks = ['1.3.1', '1.4', '1.5.0', '1.7.0', '2.0.0', '2.1.0-rc.1'].map((version) =>
      getMinorRank(releases, version),
    );
    expect(ranks.map((rank) => rank - ranks[0])).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test('any path visits each existing minor once, in order, on its latest patch', () => {
    const patches = fc.uniqueArray(fc.nat(12), { maxLength: 3 });
    const majors = fc.array(fc.array(patches, { minLength: 1, maxLength: 12 }), {
      minLength: 1,
      maxLength: 3,
    });
    const property = fc.property(majors, fc.nat(), fc.nat(), (shape, a, b) => {
      const minors = shape.flatMap((major, x) =>
        major.map((majorMinors, y) => ({
          name: `${x}.${y}`,
          versions: majorMinors.toSorted((p, q) => p - q).map((z) => `v${x}.${y}.${z}`),
        })),
      );
      const real = minors.filter(({ versions }) => versions.length);
      const all = real.flatMap(({ versions }) => versions);
      fc.pre(all.length > 1 && a % all.length < b % all.length);
      const [from, target] = [all[a % all.length], all[b % all.length]];
      const skip = minors.filter(({ versions }) => !versions.length).map(({ name }) => name);
      const releases = createCatalog(all.toReversed().join(' '), { skip });

      const getIndex = (version) => real.findIndex(({ versions }) => versions.includes(version));
      const between = real.slice(getIndex(from) + 1, getIndex(target)).map(({ versions }) => versions.at(-1));
      expect(computeUpgradePath(releases, from, target)).toEqual([...between, target]);
      expect(getMinorRank(releases, target) - getMinorRank(releases, from)).toBe(
        getIndex(target) - getIndex(from),
      );
    });
    return fc.assert(property, { seed: 3, numRuns: 1000 });
  });
});

describe.skipIf(!RELEASES)('real tags', () => {
  const readTags = (file) => readFileSync(join(RELEASES, file), 'utf8').trim();

  test('the stray tag of Gateway API is named, with the entry that skips it', () => {
    const available = readTags('gateway-api/tags.txt');
    expect(getRefusal(() => getPath('v0.7.1', '1.2', available))).toMatch(
      /^missing-minor: .*skip: \[v0\.15\.25\]/,
    );
    expect(getPath('v0.7.1', '1.2', available, { skip: ['v0.15.25'] })).toBe('v0.8.1 v1.0.0 v1.1.1 v1.2.1');
  });

  test.each([
    ['tags/k3s-upgrade.txt', 'v1.20.4+k3s1'],
    ['tags/rke2.txt', 'v1.20.4+rke2r1'],
    ['tags/rancher.txt', 'v1.5.0'],
    ['argo-cd/tags.txt', 'v1.7.0'],
    ['karmada/tags.txt', 'v1.0.0'],
    ['cert-manager/tags.txt', 'v0.15.0'],
    ['cluster-api/tags.txt', 'v0.3.0'],
  ])('%s leads from %s to its latest by final releases', (file, from) => {
    const releases = createCatalog(readTags(file));
    const hops = computeUpgradePath(releases, from, resolveTarget(releases, 'latest'));
    expect(hops.length).toBeGreaterThan(8);
    const finals = readTags(file)
      .split(/\s+/)
      .filter((tag) => /^v[\d.]+(\+(k3s|rke2r)\d+)?$/.test(tag));
    for (const [index, hop] of hops.entries()) {
      expect(getMinorRank(releases, hop)).toBe(getMinorRank(releases, from) + index + 1);
      expect(hop).not.toMatch(/rc|alpha|beta|hotfix/);
      expect(
        finals.filter((tag) => satisfiesRange(tag, `${getMinor(hop)}.x`) && compareVersions(tag, hop) > 0),
      ).toEqual([]);
    }
  });
});

test('a stop keeps a path from skipping the last minor of a major that is missing from the source', () => {
  const stops = ['>=2.14.0'];
  expect(() => computeUpgradePath(createCatalog('v2.13.9 v3.0.1', { stops }), 'v2.13.9', 'v3.0.1')).toThrow(
    '2.14',
  );
  const complete = createCatalog('v2.13.9 v2.14.2 v3.0.1', { stops });
  expect(computeUpgradePath(complete, 'v2.13.9', 'v3.0.1')).toEqual(['v2.14.2', 'v3.0.1']);
});
