import type { ResourceAttributes, RequestOptions, ResourceQuery, KubeReader } from '#kube';
import {
  getApiGroup,
  isRecord,
  type KubeObject,
  getRecordsAt,
  getValueAt,
  type HealthStatus,
} from '#objects';

export interface ServiceName {
  namespace: string;
  name: string;
}

export function listWebhookServices(object: KubeObject): ServiceName[] {
  if (getApiGroup(object) !== 'admissionregistration.k8s.io') return [];
  const services = getRecordsAt(object, 'webhooks').map((webhook) =>
    getValueAt(webhook, 'clientConfig', 'service'),
  );
  return services
    .filter(isRecord)
    .map(({ namespace, name }) => ({ namespace: `${namespace}`, name: `${name}` }));
}

/** The permissions required to wait for the endpoints of the object's webhooks. */
export function listEndpointPermissions(object: KubeObject): ResourceAttributes[] {
  return listWebhookServices(object).flatMap(({ namespace }) => [
    { verb: 'get', group: '', resource: 'services', namespace },
    { verb: 'list', group: 'apps', resource: 'deployments', namespace },
    ...['list', 'watch'].map((verb) => ({
      verb,
      group: 'discovery.k8s.io',
      resource: 'endpointslices',
      namespace,
    })),
  ]);
}

/** The Services in `names` that should have endpoints. A missing one is included, so that it is reported. */
export async function fetchAwaitedServices(
  reader: KubeReader,
  names: ServiceName[],
  options: RequestOptions,
): Promise<KubeObject[]> {
  const distinct = new Map(names.map(({ namespace, name }) => [`${namespace}/${name}`, { namespace, name }]));
  const services = await Promise.all(
    [...distinct.values()].map(async (metadata) => {
      const identity = { apiVersion: 'v1', kind: 'Service', metadata };
      const service = await reader.get(identity, options);
      if (!service) return [identity];
      const selector = getValueAt(service, 'spec', 'selector');
      if (!isRecord(selector) || getValueAt(service, 'spec', 'type') === 'ExternalName') return [];
      return (await isScaledToZero(reader, metadata.namespace, selector, options)) ? [] : [service];
    }),
  );
  return services.flat();
}

export function buildEndpointSliceQuery({ metadata: { namespace, name } }: KubeObject): ResourceQuery {
  const labelSelector = `kubernetes.io/service-name=${name}`;
  return { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', namespace, labelSelector };
}

export function getEndpointsHealth(service: KubeObject, slices: KubeObject[]): HealthStatus {
  const endpoints = slices.flatMap((slice) => getRecordsAt(slice, 'endpoints'));
  // The API defines a missing `ready` as true.
  if (endpoints.some((endpoint) => getValueAt(endpoint, 'conditions', 'ready') !== false))
    return { state: 'healthy' };
  return {
    state: 'progressing',
    message: service.metadata.uid ? 'it has no ready endpoint' : 'it does not exist',
  };
}

async function isScaledToZero(
  reader: KubeReader,
  namespace: string,
  selector: Record<string, unknown>,
  options: RequestOptions,
): Promise<boolean> {
  const deployments = await reader.listAll({ apiVersion: 'apps/v1', kind: 'Deployment', namespace }, options);
  const backends = deployments.filter((deployment) =>
    Object.entries(selector).every(
      ([key, value]) => getValueAt(deployment, 'spec', 'template', 'metadata', 'labels', key) === value,
    ),
  );
  return (
    backends.length > 0 && backends.every((deployment) => getValueAt(deployment, 'spec', 'replicas') === 0)
  );
}
