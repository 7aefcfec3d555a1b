import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { packRelease } from '#model';
import { RELEASES } from '#test';
import {
  selectMergeBase,
  buildCatalog,
  compareVersions,
  decideAutoUpgrade,
  getListingKey,
  computeUpgradePath,
  resolveTarget,
  partitionVersions,
  withListings,
} from '#versions';
import { fetchAvailableVersions, mergeChannelHistory } from '../src/registry.js';
import { createSourceContext, resolveSpec, stopAfterTest } from './source-harness.js';
import { respondWith, mockGitHub, startServer } from './support.js';

async function loadAvailability(versions: object, content: string | Buffer = '', candidates: string[] = []) {
  const load = () => packRelease(new Map([['file', Buffer.from(content)]])).bundle();
  return (await fetchAvailableVersions(versions, { ...createSourceContext(), load, candidates })).offer;
}

async function loadCatalog(versions: object, content?: string) {
  const offer = await loadAvailability(versions, content);
  const product = resolveSpec({ source: { url: 'https://example.com/{version}' }, versions });
  return buildCatalog(
    withListings(product, { [getListingKey(versions)]: { releases: {}, setAside: {}, offer } }),
  );
}

const buildKdmSource = (distribution: string, rancher?: string) => ({
  kdm: 'file',
  digest: '0'.repeat(64),
  distribution,
  rancher,
});
const filterByStatus = ({ releases }, expected: string) =>
  releases.filter(({ status }) => status === expected).map(({ version }) => version);

describe("Rancher's metadata", () => {
  const names =
    '11.9-rancher1-2 12.7-rancher1-3 13.5-rancher1-3 14.1-rancher1-2 14.2-rancher1-1 14.2-rancher1-2 15.1-rancher1-1 15.1-rancher1-2';
  const data = JSON.stringify({
    K8sVersionRKESystemImages: Object.fromEntries(names.split(' ').map((name) => [`v1.${name}`, {}])),
    K8sVersionInfo: {
      'v1.11': { maxRancherVersion: '2.4' },
      'v1.14.2-rancher1-2': { minRancherVersion: '2.4' },
      'v1.15.1-rancher1-1': { minRancherVersion: '2.4' },
      'v1.15.1-rancher1-2': { minRancherVersion: '2.4' },
      'v1.14.1-rancher1-2': { deprecateRancherVersion: '2.5' },
    },
  });
  const old = ['v1.11.9-rancher1-2', 'v1.12.7-rancher1-3', 'v1.13.5-rancher1-3'];
  const recent = ['v1.14.2-rancher1-2', 'v1.15.1-rancher1-2'];

  test.each([
    ['2.3', [...old, 'v1.14.2-rancher1-1'], [], 5],
    ['2.4.0-rc1', [...old, 'v1.14.2-rancher1-1'], [], 5],
    ['2.4', [...old, ...recent], [], 8],
    ['v2.4.1', [...old.slice(1), ...recent], old.slice(0, 1), 8],
    ['2.5', [...old.slice(1), ...recent], old.slice(0, 1), 7],
  ])('for RKE under Rancher %s', async (rancher, recommended, unsupported, listed) => {
    const catalog = await loadCatalog(buildKdmSource('rke', rancher), data);
    expect(filterByStatus(catalog, 'recommended')).toEqual(recommended);
    expect(filterByStatus(catalog, 'unsupported')).toEqual(unsupported);
    expect(catalog.releases).toHaveLength(listed);
  });

  test('an unsupported release can be upgraded from, but is not a valid target', async () => {
    const catalog = await loadCatalog(buildKdmSource('rke', '2.5'), data);
    expect(selectMergeBase(catalog, old[0])).toBe(old[0]);
    expect(computeUpgradePath(catalog, old[0], resolveTarget(catalog, '1.13'))).toEqual(old.slice(1));
    for (const to of ['1.11', old[0]]) expect(() => resolveTarget(catalog, to)).toThrow('is not supported');
  });

  const channels = `
channels: [{name: default, latest: v1.20.1+k3s1}]
appDefaults:
  - appName: rancher
    defaults: [{appVersion: '>= 2.7.0-0 < 2.7.5-0', defaultVersion: 1.21.x}]
releases:
  - &old {version: v1.20.1+k3s1, minChannelServerVersion: v2.6.0-alpha1, maxChannelServerVersion: v2.6.99}
  - {<<: *old, version: v1.21.1+k3s1, maxChannelServerVersion: v2.7.99}
  - {<<: *old, version: v1.21.2+k3s1, minChannelServerVersion: v2.7.2, maxChannelServerVersion: v2.7.99}
  - {version: v1.22.1+k3s1, minChannelServerVersion: v2.6.0}
`;

  test.each([
    ['2.6', ['v1.20.1+k3s1', 'v1.21.1+k3s1'], 'v1.20.1+k3s1'],
    ['2.7.1', ['v1.21.1+k3s1'], 'v1.21.1+k3s1'],
    ['2.7.2', ['v1.21.2+k3s1'], 'v1.21.2+k3s1'],
    [undefined, ['v1.20.1+k3s1', 'v1.21.2+k3s1', 'v1.22.1+k3s1'], 'v1.20.1+k3s1'],
  ])('for k3s under Rancher %s', async (rancher, recommended, preferred) => {
    const catalog = await loadCatalog(buildKdmSource('k3s', rancher), channels);
    expect(filterByStatus(catalog, 'recommended')).toEqual(recommended);
    expect(resolveTarget(catalog, 'default')).toBe(preferred);
  });

  test('rejects a file for another distribution', async () => {
    await expect(loadAvailability(buildKdmSource('rke2'), channels)).rejects.toThrow(
      'has no release of rke2',
    );
    await expect(loadAvailability(buildKdmSource('rke'), channels)).rejects.toThrow(
      "is not Rancher's metadata for rke",
    );
  });
});

describe('channels', () => {
  const serveText = async (text: string) =>
    stopAfterTest(await startServer((_request, response) => response.end(text)));

  test('a redirecting channel is named by its URL, and its redirect is not followed', async () => {
    const server = await serveText('');
    server.injectFault(/stable/, respondWith(302, { location: `${server.url}/tag/v1.30.2%2Bk3s1` }));
    const catalog = await loadCatalog({ channel: `${server.url}/channels/stable` });
    expect(resolveTarget(catalog, 'stable')).toBe('v1.30.2+k3s1');
    expect(() => resolveTarget(catalog, 'stabel')).toThrow('Its channels are stable.');
    expect(server.requests).toHaveLength(1);
  });

  test("a channel server's list defines several channels, and an AutoUpgrade follows one", async () => {
    const heads = { stable: 'v1.30.2+k3s1', latest: 'v1.31.0+k3s1', 'v1.29': 'v1.29.6+k3s2', empty: '' };
    const data = Object.entries(heads).map(([name, latest]) => ({ id: name, type: 'channel', name, latest }));
    const catalog = await loadCatalog({
      channel: (await serveText(JSON.stringify({ type: 'collection', data }))).url,
    });
    expect(computeUpgradePath(catalog, 'v1.28.1+k3s1', resolveTarget(catalog, 'stable'))).toEqual([
      heads['v1.29'],
      heads.stable,
    ]);

    const decide = (follow: string, installed: string) =>
      decideAutoUpgrade({
        follow,
        catalog,
        installed: [installed],
        eligibleAt: {},
        tried: [],
        failed: [],
        now: 0,
      });
    expect(decide('stable', 'v1.29.1+k3s1')).toEqual({ action: 'start', to: heads.stable, from: '<=1.30.2' });
    expect(decide('stable', heads.stable).action).toBe('wait');
    expect(decide('stabel', heads.stable)).toMatchObject({
      reason: expect.stringContaining('no channel stabel'),
    });
  });

  const file = String.raw`
channels:
  - {name: stable, latest: v1.29.1+rke2r1, latestRegexp: '.*'}
  - {name: latest, latestRegexp: '.*', excludeRegexp: '(^[^+]+-|v1\.30\.3\+rke2r1)'}
  - {name: testing, latestRegexp: '(?i)-(ALPHA|RC)'}
`;
  const tags = ['v1.29.1+rke2r1', 'v1.30.2+rke2r2', 'v1.30.2+rke2r1', 'v1.30.3+rke2r1', 'v1.31.0-rc1+rke2r1'];
  const expected = { stable: tags[0], latest: tags[1], testing: tags[4] };

  test("a channels.yaml chooses among its repository's releases, or else the source's", async () => {
    const releases = {
      ...Object.fromEntries(tags.map((tag) => [tag, {}])),
      'v1.32.0+rke2r1': { prerelease: true },
    };
    const { url: api } = stopAfterTest(await mockGitHub(releases));
    const { url: channel } = await serveText(`${file}github: {owner: o, repo: r}`);
    expect((await loadAvailability({ channel, api })).channels).toEqual(expected);
    expect((await loadAvailability({ channel: (await serveText(file)).url }, '', tags)).channels).toEqual(
      expected,
    );
  });

  test.each([
    ['<html>', 'is a web page'],
    ['a: b', 'names no version'],
    ['channels: [{name: a, latestRegexp: "("}]', 'is not a regexp'],
  ])('%s is refused', async (text, reason) => {
    await expect(loadAvailability({ channel: (await serveText(text)).url })).rejects.toThrow(reason);
  });

  test('keeps earlier heads, except those above the current head', () => {
    expect(mergeChannelHistory(['v1.30.2'], ['v1.29.5', 'v1.30.1', 'v1.30.2', 'v1.30.3', 'v1.31.0'])).toEqual(
      ['v1.29.5', 'v1.30.1', 'v1.30.2'],
    );
  });
});

describe.skipIf(!RELEASES)('real data', () => {
  const listFiles = (directory: string) =>
    readdirSync(join(RELEASES, directory), { recursive: true }).map((name) =>
      join(RELEASES, directory, String(name)),
    );

  test('every KDM file loads, with the releases that a second parser finds for its Rancher', async () => {
    const files = listFiles('kdm').filter((path) => /\.(?:yaml|json)$/.test(path));
    expect(files).toHaveLength(12);
    for (const path of files) {
      const text = readFileSync(path, 'utf8');
      const rancher = `${/release-v(2\.\d+)/.exec(path)![1]}.98`;
      const document = path.endsWith('.json')
        ? JSON.parse(text)
        : { [path.endsWith('rke2.yaml') ? 'rke2' : 'k3s']: parse(text, { merge: true, maxAliasCount: -1 }) };
      for (const distribution of ['k3s', 'rke2'].filter((name) => document[name])) {
        const { releases } = document[distribution];
        const stripPrerelease = (bound: string) => bound.replace(/-.*/, '');
        const served = releases.filter(
          (release) =>
            compareVersions(stripPrerelease(release.minChannelServerVersion), rancher) <= 0 &&
            compareVersions(rancher, stripPrerelease(release.maxChannelServerVersion)) <= 0,
        );
        const { versions, unsupported } = await loadAvailability(buildKdmSource(distribution, rancher), text);
        const supported = versions!.filter((version) => !unsupported!.includes(version));
        expect(supported, path).toEqual([...new Set(served.map(({ version }) => version))]);
      }
      if (!document.K8sVersionInfo) continue;
      const catalog = await loadCatalog(buildKdmSource('rke', rancher), text);
      expect(catalog.releases.map(({ version }) => version)).toContain(
        document.RKEDefaultK8sVersions.default,
      );
      expect(filterByStatus(catalog, 'unsupported')).toContain('v1.11.9-rancher1-2');
      expect(filterByStatus(catalog, 'recommended').length).toBeGreaterThan(2);
    }
  });

  test('every tag is ordered, or excluded with a reason', () => {
    for (const path of listFiles('tags')) {
      const tags = readFileSync(path, 'utf8').trim().split(/\s+/);
      const { versions, setAside } = partitionVersions(tags);
      expect([...versions, ...Object.keys(setAside)].sort()).toEqual(tags.toSorted());
      expect(
        versions.filter((version, index) => index > 0 && compareVersions(versions[index - 1], version) >= 0),
      ).toEqual([]);
      expect(Object.values(setAside).filter((reason) => !reason.startsWith('it '))).toEqual([]);
      expect(versions.length).toBeGreaterThan(tags.length * 0.9);
      expect(partitionVersions(tags.toReversed()).versions).toEqual(versions);
    }
  });
});
