import { getDisplayName, type KubeObject } from '#objects';
import { buildCollectionPath, buildObjectPath } from './discovery.js';
import { ignoreStatus } from './errors.js';
import { forwardRequest } from './forward.js';
import type { ApiContext } from './list.js';
import { buildMetadataAccept, type ApiRequest } from './transport.js';
import type { WriteMethods, DryRunMethods, WriteOptions, KubeWriter } from './types.js';

const NEVER_DELETED = new Set([
  'apiextensions.k8s.io/customresourcedefinitions',
  '/namespaces',
  '/persistentvolumeclaims',
  '/persistentvolumes',
  '/secrets',
]);

function createWriteMethods(
  { schemaWaiter, discovery, crdCache }: ApiContext,
  common: Pick<ApiRequest, 'guard' | 'query' | 'accept'>,
): WriteMethods {
  const sendWrite = async (
    method: ApiRequest['method'],
    live: KubeObject,
    body: unknown,
    { subresource, signal }: WriteOptions = {},
  ): Promise<KubeObject> => {
    const resourcePath = buildObjectPath(await discovery.requireResource(live), live);
    const path = subresource ? `${resourcePath}/${subresource}` : resourcePath;
    const request = { ...common, method, path, body, signal };
    if (common.query?.dryRun) return schemaWaiter.write(live, request);
    // After a conflict, the next read must not be served from the cache.
    crdCache.record(resourcePath, undefined);
    const written = await schemaWaiter.write(live, request);
    crdCache.record(resourcePath, written);
    return written;
  };
  return {
    async create(object, options) {
      const path = buildCollectionPath(
        await discovery.requireResource(object),
        object.apiVersion,
        object.metadata.namespace,
      );
      return schemaWaiter.write(object, {
        ...common,
        method: 'POST',
        path,
        body: object,
        signal: options?.signal,
      });
    },
    async update(object, options) {
      getPreconditions(object);
      return sendWrite('PUT', object, object, options);
    },
    async patch(live, patch, options) {
      const metadata = { ...(patch.metadata as object | undefined), ...getPreconditions(live) };
      return sendWrite('PATCH', live, { ...patch, metadata }, options);
    },
  };
}

export function createDryRunMethods(api: ApiContext): DryRunMethods {
  const { create, update } = createWriteMethods(api, {
    query: { dryRun: 'All' },
    accept: buildMetadataAccept(''),
  });
  return {
    create: async (object) => void (await create(object)),
    // One empty entry clears managedFields, so the server skips computing field ownership.
    update: async (object) =>
      void (await update({ ...object, metadata: { ...object.metadata, managedFields: [{}] } })),
  };
}

export function createWriter(api: ApiContext, guard: () => void): KubeWriter {
  return {
    ...createWriteMethods(api, { guard }),
    forward: (request, consume) => forwardRequest(api.transport, { ...request, guard }, consume),
    async delete(live, { propagation, gracePeriodSeconds, signal }) {
      const resource = await api.discovery.resource(live);
      if (!resource) return;
      if (NEVER_DELETED.has(`${resource.group}/${resource.plural}`)) {
        throw new Error(`${getDisplayName(live)} contains data, and fleetstep never deletes such an object.`);
      }
      const body = {
        propagationPolicy: propagation,
        gracePeriodSeconds,
        preconditions: getPreconditions(live),
      };
      await api.transport
        .requestJson({ method: 'DELETE', path: buildObjectPath(resource, live), body, guard, signal })
        .catch(ignoreStatus(404));
    },
    async evict(pod, { gracePeriodSeconds, signal } = {}) {
      const { name, namespace } = pod.metadata;
      const deleteOptions = { gracePeriodSeconds, preconditions: { uid: getPreconditions(pod).uid } };
      // Without apiVersion the server uses its default: policy/v1 from 1.22, and v1beta1 before.
      const body = { metadata: { name, namespace }, deleteOptions };
      const path = `${buildObjectPath(await api.discovery.requireResource(pod), pod)}/eviction`;
      await api.transport
        .requestJson({ method: 'POST', path, body, guard, signal, skipsRetry: true })
        .catch(ignoreStatus(404));
    },
  };
}

/** A lease cannot fence writes to an API server. These preconditions do: a late write gets a conflict. */
function getPreconditions(live: KubeObject): { uid: string; resourceVersion: string } {
  const { uid, resourceVersion } = live.metadata;
  if (uid && resourceVersion) return { uid, resourceVersion };
  throw new Error(
    `${getDisplayName(live)} cannot be written without the uid and resourceVersion that were read.`,
  );
}
