import type { Driver, Hop, PreparedHop, ResolvedConflict, DriverContext } from '#drivers';
import { formatList, type Refusal } from '#model';
import { computeDigest } from '#planner';
import type { WorkItem } from '#scheduler';

const FINGERPRINT_LENGTH = 12;

/** A resolved conflict or a removal: something that a plan is started on, and that the release alone does not determine. */
export interface HopDecision {
  fingerprint: string;
  description: string;
  /** It discards something that is in the cluster. */
  isDestructive: boolean;
}

/** `driver.prepare`, with the decisions that it made. */
export function prepareWithDecisions(
  driver: Driver,
  driverContext: DriverContext,
  { hop, state, checkpoint }: { hop: Hop; state: unknown; checkpoint?: unknown },
): { prepared: PreparedHop<unknown, unknown>; decisions: HopDecision[] } {
  const conflicts: ResolvedConflict[] = [];
  const recordingContext: DriverContext = {
    ...driverContext,
    onConflictResolved: (conflict) => void conflicts.push(conflict),
  };
  const prepared = driver.prepare(recordingContext, hop, state, checkpoint);
  const hashValue = (value: unknown): string =>
    computeDigest([driverContext.part.name, value]).slice(0, FINGERPRINT_LENGTH);
  const decisions = [
    ...conflicts.map((conflict) => ({
      fingerprint: hashValue(conflict),
      description: `overwrite ${conflict.object}, ${conflict.path}`,
      isDestructive: conflict.prefer === 'release',
    })),
    ...(prepared.removals ?? []).map((object) => ({
      fingerprint: hashValue(object),
      description: `delete ${object}`,
      isDestructive: true,
    })),
  ];
  return { prepared, decisions: [...new Map(decisions.map((item) => [item.fingerprint, item])).values()] };
}

/** Refuses a hop that would overwrite a live value or delete an object, unless the plan's `fingerprints` include it. */
export function refuseUnplannedDecisions(
  { fingerprints, to }: WorkItem,
  decisions: HopDecision[],
): Refusal[] {
  const unplanned = decisions
    .filter(
      ({ fingerprint, isDestructive }) => isDestructive && fingerprints?.includes(fingerprint) === false,
    )
    .map(({ description }) => description);
  if (unplanned.length === 0) return [];
  const message = `The cluster has changed since the plan was made: ${to} would now ${formatList(unplanned)}. Review that with "fleetstep plan --diff", and start a new rollout.`;
  return [{ code: 'stale-plan', message }];
}
