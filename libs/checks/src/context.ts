import type { KubeReader } from '#kube';
import type { Labels } from '#model';

/** What a check may refer to. */
export interface CheckVariables {
  cluster: { name: string; labels: Labels; variables: Record<string, string> };
  /** The version that runs on the cluster now. */
  version: string;
}

export interface CheckContext extends CheckVariables {
  reader: KubeReader;
  signal: AbortSignal;
}

/** Why a check failed, or `undefined` if it passed. It never contains the value of a variable or object field. */
export type CheckFailureReason = string | undefined;

/** The check could not be evaluated. The message is as safe to display as a `CheckFailureReason`. */
export class CheckEvaluationError extends Error {
  constructor(
    message: string,
    /** True if a retry may succeed. */
    readonly transient = false,
  ) {
    super(message);
  }
}
