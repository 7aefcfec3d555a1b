import pMap from 'p-map';
import { ApiError, hasStatus, isTransientError, retryOnConflict } from '#kube';
import { type Crd, getDisplayName, type KubeObject } from '#objects';
import { type CrdContext, MAX_WRITE_ATTEMPTS, throwCrdRefusal, truncateMessage } from './live-crd.js';

export interface StorageRewriteOptions {
  crd: Crd;
  /** Versions that no entry of `managedFields` may name afterwards. */
  retiring: string[];
  /** If true, unchanged objects are patched too, so that the server stores them in the storage version. */
  all: boolean;
}

const CONCURRENCY = 16;

/** `objects` may contain only metadata. The patches contain no content, so no field can change. */
export async function rewriteObjects(
  io: CrdContext,
  objects: KubeObject[],
  rewrite: StorageRewriteOptions,
): Promise<void> {
  await pMap(objects, (object) => rewriteObject(io, object, rewrite), { concurrency: CONCURRENCY });
}

async function rewriteObject(
  io: CrdContext,
  listed: KubeObject,
  { crd, retiring, all }: StorageRewriteOptions,
): Promise<void> {
  const { reader, signal } = io;
  const isRetiring = (apiVersion?: string): boolean =>
    retiring.some((name) => apiVersion === `${crd.spec.group}/${name}`);
  const patchObject = async (attemptNumber: number): Promise<void> => {
    const object = attemptNumber === 1 ? listed : await reader.get(listed, { metadataOnly: true, signal });
    if (!object) return;
    const entries = object.metadata.managedFields ?? [];
    const stale = entries.some(({ apiVersion }) => isRetiring(apiVersion));
    // After a conflict, another client's write has already migrated the object.
    if (!stale && (!all || attemptNumber > 1)) return;
    // An entry in a removed version breaks server-side apply. Changing its apiVersion preserves field ownership.
    const managedFields = entries.map((entry) =>
      isRetiring(entry.apiVersion) ? { ...entry, apiVersion: listed.apiVersion } : entry,
    );
    try {
      await io.writer.patch(object, stale ? { metadata: { managedFields } } : {}, { signal });
    } catch (error) {
      if (!(error instanceof ApiError) || error.status === 401 || isTransientError(error)) throw error;
      // HTTP 404 may also mean that the version is not served, so the error must name the object.
      if (hasStatus(error, 404) && error.body.details?.name === listed.metadata.name) return;
      if (hasStatus(error, 409) && attemptNumber < MAX_WRITE_ATTEMPTS) throw error;
      const cause = `${getDisplayName(listed)} cannot be rewritten: ${truncateMessage(error)}. Fix that, then retry.`;
      throwCrdRefusal('stored-version', crd, cause);
    }
  };
  await retryOnConflict(patchObject, { maxAttempts: MAX_WRITE_ATTEMPTS });
}
