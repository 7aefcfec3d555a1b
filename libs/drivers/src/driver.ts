import type { DriverContext, Hop, PreparedHop, ExecuteOptions, HopFailure, ExecuteResult } from '#apply';
import type { PartObservation, Refusal } from '#model';

export type { PartObservation };
export type {
  DriverContext,
  ResolvedConflict,
  Hop,
  PreparedHop,
  HopPhase,
  BatchGate,
  ExecuteOptions,
  HopFailure,
  ExecuteResult,
} from '#apply';

/**
 * Upgrades one kind of part. Any method may throw `UnreachableError` (from `#kube`) or `RefusalError`. After a crash, a
 * hop is read and prepared again with its original checkpoint, and executed from the start. That must complete the
 * remaining writes and verify the earlier ones.
 */
export interface Driver<State = unknown, Change = unknown> {
  /** Returns the installed versions and their health. Must be cheap. `hint` is the most likely version. */
  observe(driverContext: DriverContext, hint?: string): Promise<PartObservation>;
  /**
   * Loads the releases and live objects that `prepare` needs for the consecutive `hops`. `checkpoint` belongs to the
   * first hop, if that is in progress.
   */
  read(driverContext: DriverContext, hops: Hop[], checkpoint?: unknown): Promise<State>;
  /** Pure, and the only method that merges. Plan, diff, preflight and apply all use its result. */
  prepare(
    driverContext: DriverContext,
    hop: Hop,
    state: State,
    checkpoint?: unknown,
  ): PreparedHop<State, Change>;
  /** Validates consecutive `changes`, starting from the live state, against the API server. Writes nothing. */
  check(driverContext: DriverContext, changes: Change[]): Promise<Refusal[]>;
  /** Executes the next bounded, idempotent step of an upgrade or a rollback, waiting on watches as needed. */
  execute(driverContext: DriverContext, change: Change, attempt: ExecuteOptions): Promise<ExecuteResult>;
  /** Combines the rollbacks of an unfinished hop, `earlier`, and of the hop that continued from it, `later`. */
  combineRollbacks?(earlier: Change, later: Change): Change | undefined;
  /** During a soak: returns a current failure, or a crash after `since` (epoch milliseconds). */
  probe(driverContext: DriverContext, version: string, sinceMs: number): Promise<HopFailure | undefined>;
  /** Names an object that no longer has `version`, and its writer. `sinceMs` is an epoch time. `probe` includes this. */
  findRevert?(
    driverContext: DriverContext,
    version: string,
    sinceMs: number,
  ): Promise<HopFailure | undefined>;
}
