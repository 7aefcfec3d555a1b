import type { KubeObject } from '#objects';
import { buildCollectionPath, type ApiDiscovery } from './discovery.js';
import { hasStatus } from './errors.js';
import type { SchemaPropagationWaiter } from './schema-propagation.js';
import type { CrdCache } from './crd-cache.js';
import { buildMetadataAccept, type ApiRequest, type ApiTransport } from './transport.js';
import type { ListPage, PageOptions, ResourceQuery, TypeMeta } from './types.js';

export interface ApiContext {
  transport: ApiTransport;
  discovery: ApiDiscovery;
  schemaWaiter: SchemaPropagationWaiter;
  crdCache: CrdCache;
}

interface List {
  items?: KubeObject[] | null;
  metadata: { resourceVersion: string; continue?: string; remainingItemCount?: number };
}

/** Items of built-in lists have no `kind`, and metadata-only objects have PartialObjectMetadata. */
export function withType(object: KubeObject, { apiVersion, kind }: TypeMeta): KubeObject {
  return Object.assign(object, { apiVersion, kind });
}

export async function buildCollectionRequest(
  { discovery }: ApiContext,
  query: ResourceQuery,
): Promise<ApiRequest> {
  const nameSelector =
    query.name === undefined ? '' : `metadata.name=${query.name.replace(/[\\,=]/g, '\\$&')}`;
  return {
    path: buildCollectionPath(await discovery.requireResource(query), query.apiVersion, query.namespace),
    query: {
      labelSelector: query.labelSelector,
      fieldSelector: [nameSelector, query.fieldSelector].filter(Boolean).join(','),
    },
  };
}

export async function* listPages(
  api: ApiContext,
  query: ResourceQuery,
  options: PageOptions = {},
): AsyncGenerator<ListPage> {
  const request = await buildCollectionRequest(api, query);
  const fetchPage = (token: string | undefined): Promise<List> =>
    api.transport.requestJson<List>({
      ...request,
      query: { ...request.query, limit: options.limit ?? 500, continue: token },
      accept: query.metadataOnly ? buildMetadataAccept('List') : undefined,
      signal: options.signal,
    });

  let token = options.after;
  do {
    const { items, metadata } = await fetchPage(token).catch((error: unknown) => {
      // The 410 for an expired token contains a new one, which continues from the same key in the latest data.
      const renewedToken = hasStatus(error, 410) && error.body.metadata?.continue;
      if (renewedToken) return fetchPage(renewedToken);
      throw error;
    });
    token = metadata.continue || undefined;
    yield {
      items: (items ?? []).map((item) => withType(item, query)),
      resourceVersion: metadata.resourceVersion,
      continue: token,
      remaining: metadata.remainingItemCount,
    };
  } while (token);
}

export async function* listObjects(
  api: ApiContext,
  query: ResourceQuery,
  options?: PageOptions,
): AsyncGenerator<KubeObject> {
  let started = false;
  try {
    for await (const page of listPages(api, query, options)) {
      started = true;
      yield* page.items;
    }
  } catch (error) {
    if (started || !hasStatus(error, 404)) throw error;
  }
}
