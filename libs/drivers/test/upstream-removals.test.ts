import { readdir, readFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { ManifestState } from '#apply';
import { packRelease, resolveProduct } from '#model';
import { bindHop, parseDocuments, assignNamespaces } from '#objects';
import { ReleaseRenderer } from '#releases';
import { RELEASES, ROOT } from '#test';
import { indexByKey } from '../../apply/src/collections.js';
import { prepareHop } from '../../apply/src/prepare/prepare.js';
import { createHop } from './driver-harness.js';

/** Packs the YAML files under `subdirectory` of one upstream release. */
async function packDirectory(directory: string, subdirectory: string) {
  const entries = await readdir(join(directory, subdirectory), { recursive: true, withFileTypes: true });
  const paths = entries
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
  const files = paths.map(async (path) => [relative(directory, path), await readFile(path)] as const);
  return packRelease(new Map(await Promise.all(files)));
}

/** Prepares each hop of each part on a cluster that has exactly the older release. No server is needed for that. */
async function prepareHops(project: string, subdirectory: string, versions: string[], spec: any) {
  const packed = await Promise.all(
    versions.map((version) => packDirectory(join(RELEASES, project, version), subdirectory)),
  );
  const releases = new ReleaseRenderer((digest) =>
    packed.find((release) => release.digest === digest)!.bundle(),
  );
  const source = {
    directory: '.',
    releases: Object.fromEntries(versions.map((version, index) => [version, packed[index].digest])),
  };
  const product = resolveProduct(
    { metadata: { name: project }, spec: { ...spec, source } } as any,
    new Map(),
  );
  const cluster = { name: 'one', labels: {}, roles: [], variables: {}, mirrors: {} };
  const results = [];
  for (const part of product.parts) {
    const render = async (version: string) =>
      [
        version,
        assignNamespaces(await releases.render({ part, version, labels: {} }), { namespace: 'default' }),
      ] as const;
    const rendered = new Map(await Promise.all(versions.map(render)));
    for (const [index, to] of versions.slice(1).entries()) {
      const from = versions[index];
      const installed = bindHop({
        base: [],
        next: rendered.get(from),
        live: [],
        variables: {},
        defaults: product.defaults,
      });
      const state = {
        releases: rendered,
        live: indexByKey(installed.next),
        siblings: new Map(),
        moves: {},
        workloadPolicies: [],
        settledCrds: new Set<string>(),
        served: new Set<string>(),
        autoscaled: new Set<string>(),
      } satisfies Partial<ManifestState>;
      results.push(
        prepareHop(
          { cluster, product, part, siblings: [part], options: {} } as any,
          createHop(from, to),
          state as any,
        ),
      );
    }
  }
  return results;
}

async function getKarmadaSpec() {
  const [{ spec }]: any = parseDocuments(
    await readFile(join(ROOT, 'presets/karmada.yaml'), 'utf8'),
    'preset',
  );
  return { ...spec, parts: spec.parts.filter(({ kustomize }) => !kustomize) };
}

describe.skipIf(!RELEASES)('real releases', () => {
  test.for([
    [
      'karmada',
      'artifacts',
      'v1.0.5 v1.1.6 v1.2.7 v1.9.10 v1.10.11 v1.11.9 v1.12.10 v1.13.10 v1.14.10 v1.15.9 v1.16.8 v1.17.5 v1.18.2',
      undefined,
    ],
    ['calico', 'manifests', 'v3.27.5 v3.28.5 v3.29.7 v3.30.7', { files: ['manifests/calico.yaml'] }],
    ['calico', 'manifests', 'v3.29.7 v3.30.7', { files: ['manifests/{tigera-operator,operator-crds}.yaml'] }],
    ['argo-cd', 'manifests', 'v2.13.9 v2.14.21 v3.0.23 v3.1.16', { files: ['manifests/install.yaml'] }],
    ['strimzi', 'install', '0.44.0 0.45.1 0.46.1 0.47.0', {}],
    ['longhorn', 'deploy', 'v1.6.4 v1.7.3 v1.8.2 v1.9.2 v1.10.2', {}],
    ['ingress-nginx', 'deploy', 'v1.10.6 v1.11.8 v1.12.8 v1.13.9', {}],
    ['system-upgrade-controller', 'manifests', 'v0.14.2 v0.15.3 v0.16.3 v0.17.0', {}],
  ])('of %s lose nothing', async ([project, subdirectory, versions, spec]: any) => {
    const results = await prepareHops(
      project,
      subdirectory,
      versions.split(' '),
      spec ?? (await getKarmadaSpec()),
    );
    const losses = results
      .flatMap(({ refusals }) => refusals)
      .filter(({ code }) => ['missing-file', 'data-loss', 'conflict', 'invalid-object'].includes(code));
    expect(results.length).toBeGreaterThan(0);
    expect(losses).toEqual([]);
    expect(results.flatMap(({ warnings }) => warnings ?? [])).toEqual([]);
  });
});
