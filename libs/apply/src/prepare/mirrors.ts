import { posix } from 'node:path';
import {
  getContainers,
  findImageReferences,
  findRelocations,
  formatImage,
  type KubeObject,
  mapImageReferences,
  mapStrings,
  mirrorImage,
  parseImage,
} from '#objects';
import type { ObjectMap } from '../collections.js';

export type ImageRedirect = (merged: KubeObject, before?: KubeObject) => KubeObject;

function getRepositories(workload: KubeObject | undefined): Map<string, string> {
  const containers = workload ? getContainers(workload) : [];
  return new Map(containers.map(({ name, image = '' }) => [name, parseImage(image).repository]));
}

/** The strings that may contain image references: env values, command lines and ConfigMap data. */
function getSettings(object: KubeObject | undefined): unknown[] {
  if (!object) return [];
  if (object.kind === 'ConfigMap') return Object.values(object.data ?? {});
  return getContainers(object).flatMap(({ command, args, env }) =>
    [command, args, Array.isArray(env) ? env.map((variable) => variable?.value) : []].flat(),
  );
}

function joinSettings(object: KubeObject | undefined): string {
  return getSettings(object).join('\n');
}

/** Maps each repository of `base` that the cluster has to the one that it pulls instead, or to itself. */
function findLiveRepositories(base: ObjectMap, live: ObjectMap): Map<string, string> {
  const unchanged: [string, string][] = [];
  const inSettings: [string, string][] = [];
  const inContainers: [string, string][] = [];
  for (const [key, object] of base) {
    const local = getRepositories(live.get(key));
    for (const [name, repository] of getRepositories(object)) {
      const actual = local.get(name);
      if (actual) (actual === repository ? unchanged : inContainers).push([repository, actual]);
    }
    const [shipped, actual] = [joinSettings(object), joinSettings(live.get(key))];
    if (shipped !== actual) inSettings.push(...findRelocations(shipped, actual));
  }
  return new Map([...unchanged, ...inSettings, ...inContainers]);
}

/** A registry path is mirrored if the cluster pulls all its repositories, at least two, from one other path. */
function inferMirrors(repositories: Map<string, string>): Map<string, string> {
  const groups = Map.groupBy(repositories, ([repository]) => posix.dirname(repository));
  return new Map(
    [...groups].flatMap(([prefix, pairs]) => {
      const mirror = posix.dirname(pairs[0]?.[1] ?? '');
      const isMirrored = pairs.every(([source, target]) => target === `${mirror}/${posix.basename(source)}`);
      return isMirrored && pairs.length > 1 && mirror !== prefix ? [[prefix, mirror] as const] : [];
    }),
  );
}

/**
 * Rewrites each image that a release adds to the repository that already replaces its own in the cluster, or else to
 * the Cluster's `mirrors`, or else to the inferred mirror of its registry path.
 */
export function createImageRedirect(
  base: ObjectMap,
  live: ObjectMap,
  mirrors: Record<string, string>,
): ImageRedirect {
  const repositories = findLiveRepositories(base, live);
  const relocated = new Map([...repositories].filter(([source, target]) => source !== target));
  if (relocated.size === 0 && Object.keys(mirrors).length === 0) return (merged) => merged;
  const inferred = inferMirrors(repositories);
  const targets = new Set(relocated.values());
  const getRepository = (repository: string): string => {
    if (targets.has(repository)) return repository;
    const mirrored = relocated.get(repository) ?? mirrorImage(repository, mirrors);
    const prefix = mirrored === repository && inferred.get(posix.dirname(repository));
    return prefix ? `${prefix}/${posix.basename(repository)}` : mirrored;
  };

  return (merged, before) => {
    if (merged.kind !== 'ConfigMap' && getContainers(merged).length === 0) return merged;
    const inUse = new Set(findImageReferences(joinSettings(before)).map(({ repository }) => repository));
    const redirectText = (text: string): string =>
      mapImageReferences(text, (repository) =>
        inUse.has(repository) ? repository : getRepository(repository),
      );
    const redirectStrings = (value: unknown): unknown =>
      mapStrings(value, (text, _path, isKey) => (isKey ? text : redirectText(text)));
    if (merged.kind === 'ConfigMap')
      return merged.data ? { ...merged, data: redirectStrings(merged.data) } : merged;

    const known = getRepositories(before);
    const copy = structuredClone(merged);
    for (const container of getContainers(copy)) {
      for (const field of ['command', 'args', 'env'])
        if (container[field]) container[field] = redirectStrings(container[field]);
      const image = parseImage(container.image ?? '');
      if (!container.image || known.get(container.name) === image.repository) continue;
      container.image = formatImage({ ...image, repository: getRepository(image.repository) });
    }
    return copy;
  };
}
