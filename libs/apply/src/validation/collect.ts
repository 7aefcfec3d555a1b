import pMap from 'p-map';
import { ApiError, isTransientError } from '#kube';
import { type Refusal, RefusalError } from '#model';

export const FORBIDDEN_REMEDY =
  'Grant that permission, or register the cluster with a credential that has it.';

/** Maximum concurrent checks on one cluster. */
const CONCURRENCY = 48;

export type Validation = () => Promise<Refusal[]>;

/**
 * Runs every validation, whatever the others return or throw, and returns their distinct refusals in order.
 * A transient error is rethrown, so that the caller retries, unless another refusal blocks the cluster anyway.
 */
export async function collectRefusals(
  validations: Validation[],
  isAccepted: (refusal: Refusal) => boolean = ({ accept }) => accept !== undefined,
): Promise<Refusal[]> {
  const errors: unknown[] = [];
  const runValidation = (validate: Validation): Promise<Refusal[]> =>
    validate().catch((error: unknown) => {
      const refusal = toRefusal(error);
      if (!refusal) errors.push(error);
      return refusal ? [refusal] : [];
    });
  const refusals = (await pMap(validations, runValidation, { concurrency: CONCURRENCY })).flat();

  for (const error of errors) if (!isTransientError(error)) throw error;
  const [error] = errors as Error[];
  if (error) {
    if (refusals.every(isAccepted)) throw error;
    const message = `Some checks did not run: ${error.message.replace(/\.$/, '')}. Plan again once the API server responds.`;
    refusals.push({ code: 'unhealthy', message });
  }
  return [...new Map(refusals.map((refusal) => [refusal.message, refusal])).values()];
}

function toRefusal(error: unknown): Refusal | undefined {
  if (error instanceof RefusalError) return error.refusal;
  if (!(error instanceof ApiError) || error.status === 401 || isTransientError(error)) return undefined;
  return error.status === 403
    ? { code: 'forbidden', message: `${error.message}. ${FORBIDDEN_REMEDY}` }
    : { code: 'invalid-object', message: error.message };
}
