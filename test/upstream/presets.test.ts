import { describe, expect, it } from 'vitest';
import { resolveProduct } from '#model';
import { getContainers, mergeObject, omitOptInFlags } from '#objects';
import { readPresets } from '#services';
import { buildCatalog, computeUpgradePath } from '#versions';

const presets = await readPresets();

function resolvePreset(preset: string, spec = {}) {
  const product = { apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name: preset } };
  return resolveProduct({ ...product, spec: { preset, ...spec } }, presets);
}

describe.each([
  ['k3s', '+k3s1'],
  ['rke2', '+rke2r1'],
])('the %s preset', (preset, suffix) => {
  const toVersions = (text: string) => text.split(' ').map((version) => `v${version}${suffix}`);
  const findPath = (offered: string, range: string, spec = {}) =>
    computeUpgradePath(
      buildCatalog(resolvePreset(preset, { versions: toVersions(offered), ...spec })),
      ...toVersions(range),
    );
  const OFFERED = '1.33.10 1.33.13 1.34.13 1.36.8 1.37.4';

  it('runs etcd 3.5.26 before etcd 3.6, which 1.33.11 already ships', () => {
    expect(findPath(OFFERED, '1.33.5 1.34.13')).toEqual(toVersions('1.33.10 1.34.13'));
    expect(findPath(OFFERED, '1.32.9 1.33.13')).toEqual(toVersions('1.33.10 1.33.13'));
    expect(findPath(OFFERED, '1.33.8 1.34.13')).toEqual(toVersions('1.34.13'));
    expect(() => findPath('1.33.13 1.34.13', '1.33.5 1.34.13')).toThrow('must run ">=1.33.8 <1.33.11"');
  });

  it("runs etcd 3.6.11 or later before etcd 3.7, whatever the Product's own stops", () => {
    expect(findPath(OFFERED, '1.36.1 1.37.4', { stops: ['>=1.30.2'] })).toEqual(toVersions('1.36.8 1.37.4'));
    expect(findPath(OFFERED, '1.36.2 1.37.4')).toEqual(toVersions('1.37.4'));
  });

  if (preset === 'k3s')
    it('never hops to a release that was built in an earlier month', () => {
      expect(findPath('1.32.5 1.32.13 1.33.1', '1.31.2 1.33.1')).toEqual(toVersions('1.32.5 1.33.1'));
      expect(findPath('1.33.8 1.33.10 1.34.4', '1.33.5 1.34.4')).toEqual(toVersions('1.33.8 1.34.4'));
      expect(() => findPath('1.33.6 1.33.10 1.34.2', '1.33.5 1.34.2')).toThrow('built in 2026-03 or later');
      expect(() => findPath('1.35.1', '1.34.13 1.35.1')).toThrow('was built in 2026-02, before v1.34.13');
      expect(findPath('1.38.0', '1.37.4 1.38.0')).toEqual(toVersions('1.38.0'));
    });
});

it('the k3s preset has a path from every listed release to the newest', () => {
  const versions = Object.values(presets.get('k3s').buildMonths).flat();
  const catalog = buildCatalog(resolvePreset('k3s', { versions }));
  const target = versions.at(-1);
  for (const version of versions.slice(0, -1))
    expect(computeUpgradePath(catalog, version, target).at(-1)).toBe(target);
});

it("the karmada preset adds no development flag, keeps the user's value, and follows a removal", () => {
  const { optInFlags } = resolvePreset('karmada').parts.find(({ name }) => name === 'controllers');
  const toDeployment = (flags: string[]) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'manager' },
    spec: { template: { spec: { containers: [{ name: 'manager', command: ['manager', ...flags] }] } } },
  });
  const mergeFlags = (...sides: string[][]) => {
    const [base, next, live] = sides.map(toDeployment);
    const { object, conflicts } = mergeObject(omitOptInFlags({ base, next, live }, optInFlags), {});
    expect(conflicts).toEqual([]);
    return getContainers(object)[0].command.slice(1);
  };
  const [enabled, disabled] = [true, false].map((value) => `--enable-no-execute-taint-eviction=${value}`);
  const timeout = '--failover-eviction-timeout=30s';
  expect(mergeFlags([], [enabled, '--v=4'], [])).toEqual(['--v=4']);
  expect(mergeFlags([], [enabled], [disabled])).toEqual([disabled]);
  expect(mergeFlags([enabled], [enabled], [enabled])).toEqual([enabled]);
  expect(mergeFlags(['--controllers=*,a'], ['--controllers=*,b'], [])).toEqual([]);
  expect(mergeFlags([timeout], [], [timeout])).toEqual([]);
});
