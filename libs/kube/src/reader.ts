import pMap from 'p-map';
import type { KubeObject } from '#objects';
import { buildObjectPath } from './discovery.js';
import { ignoreStatus } from './errors.js';
import { forwardRequest } from './forward.js';
import { type ApiContext, listObjects, listPages, withType } from './list.js';
import { buildMetadataAccept } from './transport.js';
import type { ResourceAttributes, RequestOptions, KubeEvent, KubeReader } from './types.js';
import { watchUntil } from './watch.js';
import { createDryRunMethods } from './writer.js';

interface RawEvent extends Partial<KubeEvent> {
  metadata: { creationTimestamp?: string };
  lastTimestamp?: string | null;
  series?: { count: number; lastObservedTime: string } | null;
}

const MAX_LOG_BYTES = 64 * 1024;
const VERSION_TTL_MS = 5000;

export function createReader(api: ApiContext): KubeReader {
  const { transport, discovery, crdCache } = api;
  const shortTimeout = { timeoutMs: 3 * transport.timeouts.connect };
  let version: { text: Promise<string>; until: number } | undefined;

  const isAllowed = async (access: ResourceAttributes, options?: RequestOptions): Promise<boolean> => {
    const { verb, group, resource, subresource, namespace, name } = access;
    const review = await transport.requestJson<{ status: { allowed: boolean } }>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      body: { spec: { resourceAttributes: { verb, group, resource, subresource, namespace, name } } },
      ...options,
    });
    return review.status.allowed;
  };

  const reader: KubeReader = {
    async getClusterUid(options) {
      const path = '/api/v1/namespaces/kube-system';
      return (
        await transport.requestJson<{ metadata: { uid: string } }>({ path, ...shortTimeout, ...options })
      ).metadata.uid;
    },

    getServerVersion() {
      if (version && Date.now() < version.until) return version.text;
      const text = transport
        .requestJson<{ gitVersion: string }>({ path: '/version', ...shortTimeout })
        .then(({ gitVersion }) => gitVersion);
      version = { text, until: Date.now() + VERSION_TTL_MS };
      text.catch(() => (version = undefined));
      return text;
    },

    resource: (type, options) => discovery.resource(type, options?.fresh),
    apiVersions: (group, kind, options) => discovery.apiVersions(group, kind, options),

    async get(object, { metadataOnly, allowStale, signal } = {}) {
      const resource = await discovery.resource(object);
      if (!resource) return undefined;
      const path = buildObjectPath(resource, object);
      const cached = allowStale && !metadataOnly && (await crdCache.getIfUnchanged(path, { signal }));
      if (cached) return cached;
      const accept = metadataOnly ? buildMetadataAccept('') : undefined;
      const response = await transport
        .requestJson<KubeObject>({ path, accept, signal })
        .catch(ignoreStatus(404));
      const found = response && withType(response, object);
      if (!metadataOnly) crdCache.record(path, found);
      return found;
    },

    list: (query, options) => listObjects(api, query, options),
    listPages: (query, options) => listPages(api, query, options),

    listAll: (query, options) => Array.fromAsync(listObjects(api, query, options)),

    forward: (request, consume) =>
      forwardRequest(transport, { ...request, method: 'GET', body: undefined }, consume),

    until: (queries, decide, options) => watchUntil(api, queries, decide, options),

    async waitForDeletion({ apiVersion, kind, metadata: { name, namespace, uid } }, options) {
      const isDeleted = await watchUntil(
        api,
        [{ apiVersion, kind, namespace, name, metadataOnly: true }],
        ([found]) => (found?.some(({ metadata }) => !uid || metadata.uid === uid) ? undefined : true),
        options,
      );
      return isDeleted ?? false;
    },

    async getLogs(pod, { container, lines, previous, signal }) {
      const path = `${buildObjectPath(await discovery.requireResource(pod), pod)}/log`;
      const query = { container, tailLines: lines, previous, limitBytes: MAX_LOG_BYTES };
      return transport.requestText({ path, query, signal, skipsRetry: true });
    },

    async events({ metadata: { namespace, uid } }, options) {
      const query = {
        apiVersion: 'v1',
        kind: 'Event',
        namespace,
        fieldSelector: `involvedObject.uid=${uid}`,
      };
      const events = (await reader.listAll(query, options)) as RawEvent[];
      const getEventTime = ({ series, lastTimestamp, metadata }: RawEvent): number =>
        Date.parse(series?.lastObservedTime ?? lastTimestamp ?? metadata.creationTimestamp ?? '');
      return events
        .sort((a, b) => getEventTime(a) - getEventTime(b))
        .map(({ type = 'Normal', reason = '', message = '', count = 1, series }) => ({
          type,
          reason,
          message,
          count: series?.count ?? count,
        }));
    },

    async findDeniedAccess(required, options) {
      // Most credentials are an administrator's, for which one access review is enough.
      if (required.length === 0 || (await isAllowed({ verb: '*', group: '*', resource: '*' }, options)))
        return [];
      const results = await pMap(required, (access) => isAllowed(access, options), { concurrency: 16 });
      return required.filter((_, index) => !results[index]);
    },

    dryRun: createDryRunMethods(api),
  };
  return reader;
}
