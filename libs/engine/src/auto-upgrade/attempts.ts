import type { AutoUpgradeView, ClusterStatus, RolloutStatus } from '#model';
import type { AutoUpgradeDecision } from '#versions';

/** A refused rollout is planned again at this interval: it wrote nothing, and the refusal may be transient (`busy`). */
export const RECONCILE_INTERVAL_MS = 10 * 60_000;

export type WaitDecision = Extract<AutoUpgradeDecision, { action: 'wait' }>;

/** A rollout that an AutoUpgrade started. */
export interface AutoUpgradeAttempt {
  rollout: string;
  product: string;
  to: string;
  /** `starting` is stored before the rollout is created, so that a crash in between creates no duplicate. */
  state: 'starting' | 'underway' | 'stalled' | 'succeeded' | 'refused' | 'stopped';
  /** The releases that failed in this rollout. */
  failed: string[];
  startedAt: number;
  /** The resource revisions on which the decision to start was based. */
  inputs: string;
}

/** `status` is undefined for a deleted rollout. Deleting one that is running counts as an abort. */
export function getAttemptState(
  { state }: AutoUpgradeAttempt,
  status: RolloutStatus | undefined,
): AutoUpgradeAttempt['state'] {
  if (!status) return state === 'underway' ? 'stopped' : state === 'stalled' ? 'succeeded' : state;
  if (status.phase === 'Succeeded') return 'succeeded';
  if (status.phase === 'Refused') return 'refused';
  if (status.phase === 'Failed' || status.phase === 'Aborted') return 'stopped';
  return status.stalled ? 'stalled' : 'underway';
}

/** Releases whose latest hop on some cluster failed or was rolled back. A successful retry clears the failure. */
export function findFailedReleases(clusters: ClusterStatus[]): string[] {
  const latest = clusters.flatMap(({ hops }) => [
    ...new Map(hops.map(({ to, outcome: result }) => [to, result])),
  ]);
  return [
    ...new Set(latest.filter(([, result]) => ['Failed', 'RolledBack'].includes(result)).map(([to]) => to)),
  ];
}

export function summarizeAttempts(
  attempts: AutoUpgradeAttempt[],
  inputs: string,
  now: number,
): { tried: string[]; failed: string[] } {
  const shouldRetry = ({ state, ...attempt }: AutoUpgradeAttempt): boolean =>
    state === 'starting' ||
    (state === 'refused' && (attempt.inputs !== inputs || now >= attempt.startedAt + RECONCILE_INTERVAL_MS));
  return {
    tried: attempts.filter((attempt) => !shouldRetry(attempt)).map(({ to }) => to),
    failed: attempts.flatMap(({ state, to, failed }) => (state === 'stopped' ? [to, ...failed] : failed)),
  };
}

export function buildAutoUpgradeStatus(
  attempts: AutoUpgradeAttempt[],
  wait: WaitDecision,
): AutoUpgradeView['status'] {
  const last = attempts.at(-1);
  const refusal =
    last?.state === 'refused' && `Rollout ${last.rollout} was refused, and will be planned again`;
  return {
    rollouts: attempts.filter(({ state }) => state !== 'starting').map(({ rollout }) => rollout),
    reason: (!wait.until && refusal) || wait.reason,
    until: wait.until ? new Date(wait.until).toISOString() : undefined,
  };
}

/** Returns a valid resource name for any `version`. */
export function buildRolloutName(autoUpgrade: string, version: string, serial: number): string {
  const tag = version
    .toLowerCase()
    .replaceAll('+', '-')
    .slice(0, 60)
    .replace(/[-.]+$/, '');
  return `${autoUpgrade.slice(0, 130)}-${tag}${serial > 1 ? `-${serial}` : ''}`;
}
