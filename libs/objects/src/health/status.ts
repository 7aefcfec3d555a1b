import { type KubeObject, getRecordsAt, getValueAt } from '../object.js';

export interface HealthStatus {
  /** `idle`: zero desired pods. `unverified`: has not failed, but cannot progress without intervention. */
  state: 'healthy' | 'idle' | 'progressing' | 'unverified' | 'failed';
  /** Counts and reasons only, so it may be shown anywhere. */
  message?: string;
  /** The controller's message, which may quote live values. */
  detail?: string;
  /** Availability is reduced, and no rollout in progress explains it. */
  degraded?: boolean;
}

export interface StatusCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  observedGeneration?: number;
  lastUpdateTime?: string;
  lastTransitionTime?: string;
}

export const HEALTHY: HealthStatus = { state: 'healthy' };
export const UNOBSERVED: HealthStatus = {
  state: 'progressing',
  message: 'its controller has not seen the change yet',
};

export function findStatusCondition(object: KubeObject, type: string): StatusCondition | undefined {
  const conditions = getRecordsAt(object, 'status', 'conditions');
  return conditions.find((condition) => condition.type === type) as StatusCondition | undefined;
}

/** Defaults to 0, since the API omits counters that are zero. */
export function getCountAt(object: KubeObject, ...path: string[]): number {
  return Number(getValueAt(object, ...path) ?? 0);
}

export function isGenerationStale(object: KubeObject, observedGeneration: unknown): boolean {
  return Number(observedGeneration ?? Infinity) < (object.metadata.generation ?? 0);
}

export function toHealthStatus(
  state: HealthStatus['state'],
  { type, status, reason, message }: StatusCondition,
): HealthStatus {
  return { state, message: `${type} is ${status}${reason ? ` (${reason})` : ''}`, detail: message };
}
