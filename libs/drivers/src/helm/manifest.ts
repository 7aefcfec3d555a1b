import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { mapConcurrently, getDefinedKind, getTypeKey } from '#apply';
import type { KubeReader } from '#kube';
import { groupBy, RefusalError, UserError } from '#model';
import {
  getGroupKind,
  isCrd,
  isRecord,
  type KubeObject,
  extractObjects,
  parseDocuments,
  getValueAt,
} from '#objects';
import { type ReleaseRecord, readReleaseRecord, type HelmRevision } from './release-storage.js';

export interface ReleaseName {
  name: string;
  namespace: string;
}

/** A chart's objects, grouped by writer. */
export interface ChartObjects {
  /** The release's manifest. */
  managed: KubeObject[];
  /** CRDs in `crds/` and in hooks, which `helm upgrade` would skip or create without validation. */
  standaloneCrds: KubeObject[];
  /** The objects that install and upgrade hooks create. */
  hooks: KubeObject[];
  sourcePaths: SourcePaths;
}

export const RELEASE_NAME = 'meta.helm.sh/release-name';
const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';
export const MANAGED_BY = 'app.kubernetes.io/managed-by';

export const getHookEvents = ({ metadata }: KubeObject): string | undefined =>
  metadata.annotations?.['helm.sh/hook'];
export const hasKeepPolicy = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.['helm.sh/resource-policy'] === 'keep';

/** Helm adopts an existing object only if it has this label and these annotations. */
export function isOwnedByRelease({ name, namespace }: ReleaseName, { metadata }: KubeObject): boolean {
  const { labels = {}, annotations = {} } = metadata;
  return (
    labels[MANAGED_BY] === 'Helm' &&
    annotations[RELEASE_NAME] === name &&
    annotations[RELEASE_NAMESPACE] === namespace
  );
}

function withOwnershipMetadata({ name, namespace }: ReleaseName, object: KubeObject): KubeObject {
  const labels = { ...object.metadata.labels, [MANAGED_BY]: 'Helm' };
  const annotations = {
    ...object.metadata.annotations,
    [RELEASE_NAME]: name,
    [RELEASE_NAMESPACE]: namespace,
  };
  return { ...object, metadata: { ...object.metadata, labels, annotations } };
}

/** Helm starts each object of a manifest, and each file of `crds/`, with these two lines. */
export function splitManifest(manifest: string): string[] {
  return manifest.split(/^(?=---\n# Source: )/m);
}

const getSectionSource = (section: string): string =>
  /^---\n# Source: (.*)/.exec(section)?.[1] ?? 'the manifest';

/** Most of a manifest is the same on every cluster, and its CRDs are most of its size. */
const sectionCache = new LRUCache<string, KubeObject[]>({
  maxSize: 32 * 2 ** 20,
  ttl: 600_000,
  ttlAutopurge: true,
});

export function parseSection(section: string): KubeObject[] {
  const key = createHash('sha256').update(section).digest('hex');
  const cached = sectionCache.get(key);
  if (cached) return cached;
  try {
    const file = getSectionSource(section);
    // An object with a generated name is new on each run, so it has no live counterpart.
    const isNamed = (document: unknown): boolean =>
      isRecord(document) && (Boolean(getValueAt(document, 'metadata', 'name')) || 'items' in document);
    const objects = extractObjects(parseDocuments(section, file).filter(isNamed), file);
    sectionCache.set(key, objects, { size: section.length + 1 });
    return objects;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new RefusalError({ code: 'invalid-object', message: error.message });
  }
}

/** The path in the chart of each object's template, by `getSourceKey`. */
export type SourcePaths = ReadonlyMap<string, string>;

/** Omits the namespace, which a template may leave to Helm. */
export function getSourceKey({ kind, metadata }: KubeObject): string {
  return `${kind}/${metadata.name}`;
}

/** Subcharts are left out: they may be archives, whose files a `Chart` does not list. */
export function findSourcePaths(manifest: string): SourcePaths {
  return new Map(
    splitManifest(manifest).flatMap((section) => {
      const [, path] = /^[^/]+\/(templates\/.+)/.exec(getSectionSource(section)) ?? [];
      return path ? parseSection(section).map((object) => [getSourceKey(object), path] as const) : [];
    }),
  );
}

/** Classifies the objects in the output of `helm template --include-crds`, without modifying them. */
export function parseTemplateOutput(output: string): ChartObjects {
  const contents: ChartObjects = {
    managed: [],
    standaloneCrds: [],
    hooks: [],
    sourcePaths: findSourcePaths(output),
  };
  for (const section of splitManifest(output)) {
    const isInCrdDirectory = /^[^/]+(?:\/charts\/[^/]+)*\/crds\//.test(getSectionSource(section));
    for (const object of parseSection(section)) {
      const events = getHookEvents(object);
      if (isInCrdDirectory) contents.standaloneCrds.push(...[object].filter(isCrd));
      else if (events === undefined) contents.managed.push(object);
      else if (/(?:pre|post)-(?:install|upgrade)/.test(events))
        contents[isCrd(object) ? 'standaloneCrds' : 'hooks'].push(object);
    }
  }
  return contents;
}

/** A release record contains the chart's `crds/`, but not those of its subcharts. */
export function getCrdDirectoryObjects({ chart }: ReleaseRecord): KubeObject[] {
  return (chart.files ?? [])
    .filter(({ name }) => /^crds\/.*\.(?:ya?ml|json)$/i.test(name))
    .flatMap(({ data }) => parseSection(Buffer.from(data ?? '', 'base64').toString()))
    .filter(isCrd);
}

/** Returns `objects` as Helm sends them: with the release's ownership metadata and default namespace. */
export async function toAppliedObjects(
  reader: KubeReader,
  release: ReleaseName,
  objects: KubeObject[],
): Promise<KubeObject[]> {
  const scopes = new Map(
    objects.filter(isCrd).map((crd) => [getDefinedKind(crd), getValueAt(crd, 'spec', 'scope') !== 'Cluster']),
  );
  await mapConcurrently(groupBy(objects, getTypeKey), async ([object]) => {
    const resource = await reader.resource(object);
    if (resource) scopes.set(getGroupKind(object), resource.namespaced);
  });
  return objects.map((object) => {
    const { namespace, ...metadata } = object.metadata;
    const isNamespaced = scopes.get(getGroupKind(object)) ?? true;
    return withOwnershipMetadata(release, {
      ...object,
      metadata: isNamespaced ? { ...metadata, namespace: namespace || release.namespace } : metadata,
    });
  });
}

export async function readManifest(reader: KubeReader, revision: HelmRevision): Promise<KubeObject[]> {
  const { manifest = '' } = await readReleaseRecord(reader, revision);
  return toAppliedObjects(reader, revision, splitManifest(manifest).flatMap(parseSection));
}
