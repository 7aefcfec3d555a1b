import { cp, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { getDisplayName, getObjectKey, extractObjects, parseDocuments } from '#objects';
import { getCommandOutput, createTemporaryDirectory } from '#sandbox';
import { RELEASES } from '#test';

export const getReleasePath = (...path) => join(RELEASES, ...path);

export const parseManifests = (text) => extractObjects(parseDocuments(text, 'manifest'), 'manifest');

/** A Product that is a preset and a directory of releases, and nothing else. */
export const createPresetProduct = (preset, spec = {}) => ({
  kind: 'Product',
  metadata: { name: preset },
  spec: { preset, source: { directory: getReleasePath(preset) }, ...spec },
});

/** Fills `{{name}}` in the raw text, as upstream's install scripts do with sed. */
const substituteVariables = (text, values) =>
  text.replace(/\{\{(\w+)\}\}/g, (whole, name) => values[name] ?? whole);

export async function readManifests(paths, values = {}) {
  const texts = await Promise.all(paths.map((path) => readFile(path, 'utf8')));
  return substituteVariables(texts.join('\n---\n'), values);
}

/** Builds a copy of a kustomization whose patches have been through `sed`. */
export async function buildKustomization(directory, values) {
  const copy = createTemporaryDirectory('kustomization');
  await cp(directory, copy.path, { recursive: true });
  for (const name of await readdir(join(copy.path, 'patches'))) {
    const path = join(copy.path, 'patches', name);
    await writeFile(path, substituteVariables(await readFile(path, 'utf8'), values));
  }
  return getCommandOutput('kustomize', ['build', copy.path]).finally(() => copy.remove());
}

/** The live objects that a manifest names. */
export async function readLiveObjects(cluster, manifest, ...flags) {
  const text = await cluster.kubectl(
    ['get', '-f', '-', '--ignore-not-found', '-o', 'json', ...flags],
    manifest,
  );
  return parseManifests(text);
}

/** An object without the fields that the server and its controllers set. */
export function normalizeObject({ metadata, status: _status, ...rest }) {
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) =>
      !/^(kubectl\.kubernetes\.io\/last-applied|deployment\.kubernetes\.io\/revision|fleetstep)/.test(key),
  );
  const object = structuredClone({
    ...rest,
    labels: metadata.labels,
    annotations: Object.fromEntries(annotations),
  });
  if (rest.kind === 'Service') Object.assign(object.spec, { clusterIP: undefined, clusterIPs: undefined });
  return object;
}

/** Expects what the manifest names to be the same on an upgraded cluster as on one where it was just installed. */
export async function expectSameAsFresh(
  upgraded,
  fresh,
  manifest,
  { flags = [], view = normalizeObject } = {},
) {
  const [actual, expected] = await Promise.all(
    [upgraded, fresh].map((cluster) => readLiveObjects(cluster, manifest, ...flags)),
  );
  expect(expected).toHaveLength(parseManifests(manifest).length);
  expect(actual.map(getObjectKey)).toEqual(expected.map(getObjectKey));
  for (const [index, object] of actual.entries())
    expect(view(object), getDisplayName(object)).toEqual(view(expected[index]));
}

/** The hops of one cluster's part in a plan, as "from>to". */
export const listHops = ({ steps }, cluster, part = 'main') =>
  steps
    .filter((step) => step.cluster === cluster && step.part === part)
    .map(({ from, to }) => `${from}>${to}`);

export async function listVersions(hub, product) {
  const { items } = await hub.json(`versions ${product} --refresh`);
  return [...new Set(items.flatMap(({ version }) => version ?? []))];
}
