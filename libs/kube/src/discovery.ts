import { UserError } from '#model';
import { getApiGroup, type ObjectIdentity } from '#objects';
import { ApiError, ignoreStatus } from './errors.js';
import type { ApiTransport } from './transport.js';
import type { ApiResource, RequestOptions, TypeMeta } from './types.js';

interface ResourceList {
  resources?: { name: string; kind: string; namespaced: boolean; storageVersionHash?: string }[] | null;
}

interface Group {
  versions: { groupVersion: string }[];
  preferredVersion?: { groupVersion: string };
}

type ResourcesByKind = Map<string, ApiResource>;

/** Maps kinds to resources. Fetches each API version separately, so a broken aggregated API affects no other. */
export class ApiDiscovery {
  private readonly cache = new Map<string, ResourcesByKind>();
  private readonly pendingFetches = new Map<string, Promise<ResourcesByKind>>();

  constructor(private readonly transport: ApiTransport) {}

  async resource({ apiVersion, kind }: TypeMeta, fresh = false): Promise<ApiResource | undefined> {
    const cached = fresh ? undefined : this.cache.get(apiVersion)?.get(kind);
    return cached ?? (await this.refreshResources(apiVersion)).get(kind);
  }

  async requireResource(type: TypeMeta): Promise<ApiResource> {
    const resource = await this.resource(type);
    if (resource) return resource;
    const message = `The cluster does not serve ${type.kind} in ${type.apiVersion}.`;
    throw new ApiError(404, { reason: 'NotFound', message });
  }

  async apiVersions(group: string, kind: string, options?: RequestOptions): Promise<string[]> {
    const apiGroup: Group | undefined = group
      ? await this.transport
          .requestJson<Group>({ path: `/apis/${encodeSegment(group)}`, ...options })
          .catch(ignoreStatus(404))
      : { versions: [{ groupVersion: 'v1' }] };
    const versions = apiGroup ? [apiGroup.preferredVersion ?? [], apiGroup.versions].flat() : [];
    const names = [...new Set(versions.map(({ groupVersion }) => groupVersion))];
    const resources = await Promise.all(names.map((apiVersion) => this.resource({ apiVersion, kind }, true)));
    return names.filter((_, index) => resources[index]);
  }

  private refreshResources(apiVersion: string): Promise<ResourcesByKind> {
    const pending =
      this.pendingFetches.get(apiVersion) ??
      this.fetchResources(apiVersion).finally(() => this.pendingFetches.delete(apiVersion));
    this.pendingFetches.set(apiVersion, pending);
    return pending;
  }

  private async fetchResources(apiVersion: string): Promise<ResourcesByKind> {
    const list = await this.transport
      .requestJson<ResourceList>({ path: buildApiPath(apiVersion) })
      .catch(ignoreStatus(404));
    const group = getApiGroup({ apiVersion });
    const kinds: ResourcesByKind = new Map();
    const resources = list?.resources ?? [];
    const names = new Set(resources.map(({ name }) => name));
    for (const { name, kind, namespaced, storageVersionHash } of resources) {
      const hasStatus = names.has(`${name}/status`);
      if (!name.includes('/'))
        kinds.set(kind, { group, plural: name, namespaced, hasStatus, storageVersionHash });
    }
    this.cache.set(apiVersion, kinds);
    return kinds;
  }
}

export function buildCollectionPath(resource: ApiResource, apiVersion: string, namespace?: string): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${encodeSegment(namespace)}` : '';
  return `${buildApiPath(apiVersion)}${scope}/${resource.plural}`;
}

export function buildObjectPath(
  resource: ApiResource,
  { apiVersion, kind, metadata }: ObjectIdentity,
): string {
  if (resource.namespaced && !metadata.namespace) {
    throw new UserError('invalid', `${kind}/${metadata.name} needs a namespace. Set metadata.namespace.`);
  }
  return `${buildCollectionPath(resource, apiVersion, metadata.namespace)}/${encodeSegment(metadata.name)}`;
}

function buildApiPath(apiVersion: string): string {
  const slashIndex = apiVersion.indexOf('/');
  if (slashIndex < 0) return `/api/${encodeSegment(apiVersion)}`;
  return `/apis/${encodeSegment(apiVersion.slice(0, slashIndex))}/${encodeSegment(apiVersion.slice(slashIndex + 1))}`;
}

/** The server decodes a path before splitting it, so escaping alone would not confine `name` to one segment. */
function encodeSegment(name: string): string {
  if (!name || /^\.\.?$|[/%]/.test(name)) {
    throw new UserError(
      'invalid',
      `"${name}" is not a Kubernetes name. Use one that is not empty, "." or "..", and has no "/" or "%".`,
    );
  }
  return encodeURIComponent(name);
}
