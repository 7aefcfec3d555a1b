import type { OperatorSettings } from '#model';

/** A temporary change to an OpenShift operator, stored under the name CLUSTER/OPERATOR. */
export interface ScheduledRevert {
  cluster: string;
  operator: string;
  /** Epoch milliseconds. */
  dueAt: number;
  before: OperatorSettings;
  after: OperatorSettings;
}
