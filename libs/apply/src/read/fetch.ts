import { ignoreStatus, type ResourceQuery, type KubeReader } from '#kube';
import { groupBy, indexBy } from '#model';
import {
  matchesTemplateName,
  getGroupKind,
  getApiGroup,
  hasTemplatedName,
  getObjectKey,
  type KubeObject,
  type ObjectTemplate,
} from '#objects';
import { indexByKey, mapConcurrently } from '../collections.js';
import { isSecret } from '../kinds.js';

/** From this many objects of a kind in a namespace on, one list is cheaper than a request for each. */
const LIST_THRESHOLD = 3;
/** If a namespace has more objects of a kind than this, most belong to other products. */
const PAGE_SIZE = 64;

/**
 * The live counterparts of templates, by key. Each kind is read in the first of the templates' API versions
 * that the cluster serves, or else in any that it does.
 */
export async function fetchLive(
  reader: KubeReader,
  templates: ObjectTemplate[],
  needsContent: (template: ObjectTemplate) => boolean = () => true,
): Promise<Map<string, KubeObject>> {
  const groups = groupBy(
    templates,
    ({ object }) => `${getGroupKind(object)}/${object.metadata.namespace ?? ''}`,
  );
  const found = await mapConcurrently(groups, async (group) => {
    const apiVersion = await findServedVersion(reader, group);
    if (!apiVersion) return [];
    const { kind, metadata } = group[0].object;
    const query = { apiVersion, kind, namespace: metadata.namespace };
    const [named, matching] = await Promise.all([
      fetchNamed(
        reader,
        query,
        group.filter((template) => !hasTemplatedName(template)),
        needsContent,
      ),
      fetchMatching(reader, query, group.filter(hasTemplatedName)),
    ]);
    return [...named, ...matching];
  });
  return indexByKey(found.flat());
}

async function findServedVersion(
  reader: KubeReader,
  group: [ObjectTemplate, ...ObjectTemplate[]],
): Promise<string | undefined> {
  const { object } = group[0];
  for (const apiVersion of new Set(group.map((template) => template.object.apiVersion))) {
    if (await reader.resource({ apiVersion, kind: object.kind })) return apiVersion;
  }
  return (await reader.apiVersions(getApiGroup(object), object.kind))[0];
}

async function fetchNamed(
  reader: KubeReader,
  query: ResourceQuery,
  templates: ObjectTemplate[],
  needsContent: (template: ObjectTemplate) => boolean,
): Promise<KubeObject[]> {
  const pending = indexBy(templates, ({ object }) => getObjectKey(object));
  const found: KubeObject[] = [];
  // Secrets and ConfigMaps are not listed: unrelated ones may be large or confidential.
  if (query.namespace && pending.size >= LIST_THRESHOLD && !isSecret(query) && query.kind !== 'ConfigMap') {
    const page = await fetchFirstPage(reader, query).catch(ignoreStatus(403));
    found.push(...(page?.items.filter((object) => pending.delete(getObjectKey(object))) ?? []));
    if (page && !page.continue) return found;
  }
  const rest = await mapConcurrently(pending.values(), (duplicates) =>
    reader.get(
      { ...duplicates[0].object, apiVersion: query.apiVersion },
      // Each write has the version that was read as its precondition.
      { metadataOnly: !duplicates.some(needsContent), allowStale: true },
    ),
  );
  return [...found, ...rest.filter((object) => object !== undefined)];
}

async function fetchFirstPage(
  reader: KubeReader,
  query: ResourceQuery,
): Promise<{ items: KubeObject[]; continue?: string } | undefined> {
  for await (const page of reader.listPages(query, { limit: PAGE_SIZE })) return page;
  return undefined;
}

async function fetchMatching(
  reader: KubeReader,
  query: ResourceQuery,
  patterns: ObjectTemplate[],
): Promise<KubeObject[]> {
  if (patterns.length === 0) return [];
  const namespace = query.namespace?.includes('{') ? undefined : query.namespace;
  const matching: KubeObject[] = [];
  for await (const object of reader.list({ ...query, namespace, metadataOnly: true })) {
    if (patterns.some((pattern) => matchesTemplateName(pattern, object))) matching.push(object);
  }
  const objects = await mapConcurrently(matching, (object) => reader.get(object));
  return objects.filter((object) => object !== undefined);
}
