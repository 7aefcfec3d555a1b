import { isDeepStrictEqual } from 'node:util';
import { ignoreStatus, type KubeReader } from '#kube';
import { groupBy, indexBy, RefusalError } from '#model';
import {
  getContainers,
  matchesTemplateName,
  normalizeRepository,
  getGroupKind,
  hasTemplatedName,
  isWorkload,
  getObjectKey,
  type KubeObject,
  parseImage,
  getRecordsAt,
  type ObjectTemplate,
  getValueAt,
} from '#objects';
import type { DriverContext } from '../types.js';
import { mapConcurrently } from '../collections.js';
import { isApiService, isBinding, isWebhookConfiguration } from '../kinds.js';
import { fetchLive } from './fetch.js';
import { loadRelease, type NamespaceMapping, type ReleaseLoader } from './releases.js';

/**
 * Maps the release's namespaces to those in which the cluster has its objects. `live` contains the objects found in
 * the release's namespaces, at least the workloads. Only a namespace with no match is searched for.
 */
export async function findNamespaceMapping(
  releases: ReleaseLoader,
  driverContext: DriverContext,
  version: string,
  live: ReadonlyMap<string, KubeObject>,
): Promise<NamespaceMapping> {
  const templates = await loadRelease(releases, driverContext, version, {});
  const namespaceMapping: NamespaceMapping = {};
  for (const [namespace, members] of indexBy(templates, ({ object }) => object.metadata.namespace ?? '')) {
    if (!namespace || namespace.includes('{')) continue;
    const workloads = members.filter(({ object }) => isWorkload(object));
    if (hasAny(workloads.length > 0 ? workloads : members, live)) continue;
    const found =
      workloads.length > 0
        ? await findWorkloadNamespaces(driverContext.reader, workloads)
        : await findSiblingNamespaces(releases, driverContext, version, members);
    const choice = selectNamespace(found, driverContext);
    if (choice && choice !== namespace) namespaceMapping[namespace] = choice;
  }
  return namespaceMapping;
}

function hasAny(templates: ObjectTemplate[], live: ReadonlyMap<string, KubeObject>): boolean {
  return templates.some((template) =>
    hasTemplatedName(template)
      ? [...live.values()].some((object) => matchesTemplateName(template, object))
      : live.has(getObjectKey(template.object)),
  );
}

function selectNamespace(found: string[], { part, product }: DriverContext): string | undefined {
  const namespaces = [...new Set(found)].sort();
  if (namespaces.length <= 1) return namespaces[0];
  if (part.namespace && namespaces.includes(part.namespace)) return part.namespace;
  throw new RefusalError({
    code: 'conflict',
    message: `${product.name} is installed in several namespaces: ${namespaces.join(', ')}. Set the Product's \`namespace\` to the one to upgrade, and create a Product for each of the others.`,
  });
}

async function findWorkloadNamespaces(reader: KubeReader, workloads: ObjectTemplate[]): Promise<string[]> {
  const kinds = groupBy(workloads, ({ object }) => getGroupKind(object));
  const found = await mapConcurrently(kinds, async (templates) => {
    const { apiVersion, kind } = templates[0].object;
    // A credential that is limited to some namespaces has nothing to upgrade in the others.
    const all = await reader.listAll({ apiVersion, kind, metadataOnly: true }).catch(ignoreStatus(403));
    const nameMatches = (all ?? []).flatMap((object) => {
      const template = templates.find((candidate) => hasSameName(candidate, object));
      return template ? [{ template, object }] : [];
    });
    return mapConcurrently(nameMatches, async ({ template, object }) => {
      const whole = await reader.get(object);
      return whole && isSameSoftware(template.object, whole) ? [whole.metadata.namespace ?? ''] : [];
    });
  });
  return found.flat(2);
}

function hasSameName(template: ObjectTemplate, live: KubeObject): boolean {
  const { name, namespace } = template.object.metadata;
  if (!hasTemplatedName(template)) return name === live.metadata.name;
  return matchesTemplateName(template, { ...live, metadata: { name: live.metadata.name, namespace } });
}

/** Names such as `controller-manager` are common, so the images must match too. */
function isSameSoftware(shipped: KubeObject, live: KubeObject): boolean {
  const [shippedRepositories = [], liveRepositories = []] = [shipped, live].map((workload) =>
    getContainers(workload).map(({ image = '' }) => normalizeRepository(parseImage(image).repository)),
  );
  if (shippedRepositories.every((repository) => liveRepositories.includes(repository))) return true;
  const getLastSegment = (repository: string): string | undefined => repository.split('/').at(-1);
  const [selector, liveSelector] = [shipped, live].map((workload) =>
    getValueAt(workload, 'spec', 'selector'),
  );
  const isOpen = JSON.stringify(selector ?? '').includes('{{');
  return (
    (isOpen || isDeepStrictEqual(selector, liveSelector)) &&
    shippedRepositories.some((repository) =>
      liveRepositories.map(getLastSegment).includes(getLastSegment(repository)),
    )
  );
}

/** A name does not identify an object such as a Service, so this follows the product's other objects. */
async function findSiblingNamespaces(
  releases: ReleaseLoader,
  driverContext: DriverContext,
  version: string,
  members: [ObjectTemplate, ...ObjectTemplate[]],
): Promise<string[]> {
  const { reader, siblings } = driverContext;
  const { namespace } = members[0].object.metadata;
  if ((await fetchLive(reader, members, () => false)).size > 0) return [];
  const parts = await Promise.all(
    siblings.map((part) => loadRelease(releases, { ...driverContext, part }, version, {})),
  );
  const workloads = parts
    .flat()
    .filter(({ object }) => isWorkload(object) && object.metadata.namespace === namespace);
  if (workloads.length > 0) {
    const isInPlace = (await fetchLive(reader, workloads, () => false)).size > 0;
    return isInPlace ? [] : findWorkloadNamespaces(reader, workloads);
  }

  const referrers = parts
    .flat()
    .filter(
      ({ object }) =>
        !object.metadata.namespace &&
        listNamespacedReferences(object).some((to) => to.namespace === namespace),
    );
  const live = await fetchLive(reader, referrers);
  return referrers.flatMap(({ object }) => {
    const names = listNamespacedReferences(object).flatMap((to) =>
      to.namespace === namespace ? [to.name] : [],
    );
    const counterpart = live.get(getObjectKey(object));
    const references = counterpart ? listNamespacedReferences(counterpart) : [];
    return references.flatMap((to) => (names.includes(to.name) && to.namespace ? [to.namespace] : []));
  });
}

function listNamespacedReferences(object: KubeObject): { name?: string; namespace?: string }[] {
  if (isBinding(object)) return getRecordsAt(object, 'subjects');
  if (isApiService(object)) return [getValueAt(object, 'spec', 'service') ?? {}];
  const webhooks = isWebhookConfiguration(object) ? getRecordsAt(object, 'webhooks') : [];
  return webhooks.map((webhook) => getValueAt(webhook, 'clientConfig', 'service') ?? {});
}
