import { ApiError, type KubeReader, retryOnConflict } from '#kube';
import { type Refusal, RefusalError } from '#model';
import { hasCrdChanges, type Crd, getDisplayName, toWritableCrd } from '#objects';
import type { ExecuteOptions } from '../types.js';

export type CrdApplyOptions = Pick<ExecuteOptions, 'writer' | 'timeout' | 'signal' | 'report'>;

export interface CrdContext extends CrdApplyOptions {
  reader: KubeReader;
}

/** The limit on attempts of a write that fails with HTTP 409. */
export const MAX_WRITE_ATTEMPTS = 11;

export async function findCrd(
  { reader, signal }: CrdContext,
  name: string,
  options?: { allowStale: boolean },
): Promise<Crd | undefined> {
  const identity = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name },
  };
  return (await reader.get(identity, { ...options, signal })) as Crd | undefined;
}

/** Calls `write` with the live CRD, and retries on a conflict with a controller or CA injector. */
export async function updateLiveCrd(
  io: CrdContext,
  name: string,
  write: (live: Crd) => Promise<Crd>,
): Promise<Crd> {
  const writeLatest = async (): Promise<Crd> => {
    const live = await findCrd(io, name);
    if (!live) throw new ApiError(404, { reason: 'NotFound', message: `The CRD ${name} has been deleted.` });
    return write(live);
  };
  return retryOnConflict(writeLatest, { maxAttempts: MAX_WRITE_ATTEMPTS });
}

export async function writeCrd({ writer, signal }: CrdContext, live: Crd, next: Crd): Promise<Crd> {
  return hasCrdChanges(live, next)
    ? ((await writer.update(toWritableCrd(live, next), { signal })) as Crd)
    : live;
}

export function createCrdRefusal(code: Refusal['code'], crd: Crd, cause: string): Refusal {
  return { code, message: `${getDisplayName(crd)}: ${cause}` };
}

export function throwCrdRefusal(code: Refusal['code'], crd: Crd, cause: string): never {
  throw new RefusalError(createCrdRefusal(code, crd, cause));
}

/** Truncates the message, since the API server may quote a whole schema. */
export function truncateMessage({ message }: Error): string {
  return message.length > 500 ? `${message.slice(0, 500)}…` : message.replace(/\.$/, '');
}
