import { LRUCache } from 'lru-cache';
import { groupBy, type Labels, type Part } from '#model';
import { getGroupKind, assignNamespaces, type ObjectTemplate } from '#objects';
import type { DriverContext } from '../types.js';
import { mapConcurrently } from '../collections.js';
import { isBuiltIn, getTypeKey } from '../kinds.js';

export interface ReleaseLoader {
  /** Equal requests return the same array. */
  render(request: {
    part: Part;
    version: string;
    labels: Labels;
    digest?: string;
  }): Promise<ObjectTemplate[]>;
}

/** Maps the release's namespaces to those that a cluster uses instead. */
export type NamespaceMapping = Record<string, string>;

const placements = new WeakMap<ObjectTemplate[], LRUCache<string, ObjectTemplate[]>>();

/** Renders a release into this cluster's namespaces. Clusters with the same mapping share the result. */
export async function loadRelease(
  releases: ReleaseLoader,
  { part, cluster, reader }: DriverContext,
  version: string,
  namespaceMapping: NamespaceMapping,
): Promise<ObjectTemplate[]> {
  const templates = await releases.render({ part, version, labels: cluster.labels });
  const custom = templates.map(({ object }) => object).filter((object) => !isBuiltIn(object));
  const scopes = await mapConcurrently(groupBy(custom, getTypeKey), async ([object]) =>
    (await reader.resource(object))?.namespaced === false ? [getGroupKind(object)] : [],
  );
  const clusterScoped = scopes.flat();
  const namespace = part.namespace ?? 'default';

  const cache = placements.get(templates) ?? new LRUCache({ max: 16 });
  placements.set(templates, cache);
  const key = JSON.stringify([namespace, namespaceMapping, clusterScoped]);
  const placed =
    cache.get(key) ??
    assignNamespaces(templates, {
      namespace,
      namespaceMapping,
      isNamespaced: (object) => !clusterScoped.includes(getGroupKind(object)),
    });
  cache.set(key, placed);
  return placed;
}
