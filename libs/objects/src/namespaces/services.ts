import { getObjectKey, type KubeObject } from '../object.js';
import { mapTemplateStrings } from '../templates/template.js';

/** `}` matches the end of a placeholder for the service name. */
const SERVICE_HOST = /((?<![a-z0-9-])[a-z0-9-]{1,63}|\})\.([a-z0-9-]{1,63})\.svc(?![\w-])/g;

/** Rewrites each `SERVICE.NAMESPACE.svc` in `text` with the namespace that `mapNamespace` returns, if any. */
export function remapServiceHosts(
  text: string,
  mapNamespace: (service: string, namespace: string) => string | undefined,
): string {
  if (!text.includes('.svc')) return text;
  return text.replace(
    SERVICE_HOST,
    (_host, service: string, namespace: string) =>
      `${service}.${mapNamespace(service, namespace) ?? namespace}.svc`,
  );
}

type Hosts = [service: string, namespace: string][];
const hostCache = new WeakMap<KubeObject, Hosts>();

function listServiceHosts(object: KubeObject): Hosts {
  const known = hostCache.get(object);
  if (known) return known;
  const hosts: Hosts = [];
  // Metadata is excluded: the last-applied annotation contains a copy of the whole manifest.
  mapTemplateStrings({ ...object, metadata: { name: '' }, status: undefined }, (text) =>
    remapServiceHosts(text, (service, namespace) => void hosts.push([service, namespace])),
  );
  hostCache.set(object, hosts);
  return hosts;
}

/**
 * A service may run on another cluster, where its namespace cannot be read. If all live objects address it in one
 * namespace that differs from the release's, the returned function rewrites the release's references to match.
 */
export function createServiceRemapper(
  released: KubeObject[],
  live: ReadonlyMap<string, KubeObject>,
): (object: KubeObject) => KubeObject {
  const liveNamespaces = new Map<string, Set<string>>();
  for (const object of released) {
    const counterpart = listServiceHosts(object).length > 0 && live.get(getObjectKey(object));
    for (const [service, namespace] of counterpart ? listServiceHosts(counterpart) : []) {
      liveNamespaces.set(service, (liveNamespaces.get(service) ?? new Set<string>()).add(namespace));
    }
  }
  // A namespace that either release uses for the service is not a local change.
  for (const [service, namespace] of released.flatMap(listServiceHosts)) {
    if (liveNamespaces.get(service)?.has(namespace) || liveNamespaces.get(service)?.size !== 1)
      liveNamespaces.delete(service);
  }
  const mapNamespace = (service: string): string | undefined => [...(liveNamespaces.get(service) ?? [])][0];
  return (object) =>
    listServiceHosts(object).some(([service]) => liveNamespaces.has(service))
      ? mapTemplateStrings(object, (text) => remapServiceHosts(text, mapNamespace))
      : object;
}
