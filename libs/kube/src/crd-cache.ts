import { LRUCache } from 'lru-cache';
import { type Crd, freezeDeep, isCrd, type KubeObject, withSpec } from '#objects';
import { ApiError } from './errors.js';
import { buildMetadataAccept, type ApiTransport } from './transport.js';
import type { RequestOptions } from './types.js';

/** `versions` is shared across clusters, and is retained only while the cache of `decodeResponse` has it. */
const entries = new LRUCache<string, { withoutVersions: Crd; versions: WeakRef<Crd['spec']['versions']> }>({
  maxSize: 16 * 2 ** 20,
});

/**
 * Caches one API server's CRDs. A full GET makes the server decode and encode every schema, whereas a
 * metadata-only GET from its watch cache shows cheaply whether the CRD has changed.
 */
export class CrdCache {
  private readonly id = crypto.randomUUID();

  constructor(private readonly transport: ApiTransport) {}

  record(path: string, object: KubeObject | undefined): void {
    if (!object || !isCrd(object)) return void entries.delete(this.id + path);
    const crd = object as Crd;
    const withoutVersions = freezeDeep(withSpec(crd, { versions: [] }));
    const versions = new WeakRef(crd.spec.versions);
    entries.set(
      this.id + path,
      { withoutVersions, versions },
      { size: JSON.stringify(withoutVersions).length },
    );
  }

  async getIfUnchanged(path: string, { signal }: RequestOptions): Promise<KubeObject | undefined> {
    const entry = entries.get(this.id + path);
    const versions = entry?.versions.deref();
    if (!entry || !versions) return undefined;
    const { uid, resourceVersion } = entry.withoutVersions.metadata;
    const { metadata } = await this.transport
      .requestJson<KubeObject>({ path, query: { resourceVersion }, accept: buildMetadataAccept(''), signal })
      .catch((error: unknown): Partial<KubeObject> => {
        if (error instanceof ApiError) return {};
        throw error;
      });
    const isSame = metadata?.uid === uid && metadata?.resourceVersion === resourceVersion;
    return isSame ? withSpec(entry.withoutVersions, { versions }) : undefined;
  }
}
