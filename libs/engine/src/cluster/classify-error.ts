import { ApiError, isTransientError, UnreachableError } from '#kube';
import { RefusalError, UserError, type Refusal } from '#model';

export type ClusterError = { kind: 'unreachable'; reason: string } | { kind: 'refused'; refusal: Refusal };

const UNAUTHORIZED_MESSAGE =
  'The API server rejects the credentials. Register the cluster again with a current kubeconfig.';

/** Classifies `error` as a refusal or an unreachable cluster. Rethrows any other error. */
export function classifyError(error: unknown): ClusterError {
  if (error instanceof RefusalError) return { kind: 'refused', refusal: error.refusal };
  if (error instanceof UnreachableError) return { kind: 'unreachable', reason: error.message };
  if (error instanceof UserError) return createRefusedError('invalid-object', error.message);
  if (!(error instanceof ApiError)) throw error;

  if (error.status === 401) return createRefusedError('forbidden', UNAUTHORIZED_MESSAGE);
  if (error.status === 403)
    return createRefusedError(
      'forbidden',
      `${error.message}. Grant that, or register the cluster with other credentials.`,
    );
  if (isTransientError(error)) return { kind: 'unreachable', reason: error.message };
  return createRefusedError('invalid-object', error.message);
}

/**
 * Treats rejected credentials as unreachable, so that a running rollout waits for new ones. A rollback would need
 * them too.
 */
export function toRolloutError(clusterError: ClusterError): ClusterError {
  const isRejected = clusterError.kind === 'refused' && clusterError.refusal.message === UNAUTHORIZED_MESSAGE;
  return isRejected ? { kind: 'unreachable', reason: UNAUTHORIZED_MESSAGE } : clusterError;
}

function createRefusedError(code: Refusal['code'], message: string): ClusterError {
  return { kind: 'refused', refusal: { code, message } };
}
