import type { KubeReader, KubeWriter } from '#kube';
import type { Labels, ObjectDiff, Part, Refusal, ResolvedProduct, RolloutSpec, Warning } from '#model';
import type { KubeObject } from '#objects';

/** One part of one product on one cluster. */
export interface DriverContext {
  cluster: {
    name: string;
    labels: Labels;
    roles: string[];
    variables: Record<string, string>;
    mirrors: Record<string, string>;
  };
  product: ResolvedProduct;
  part: Part;
  /** All the product's parts that run on this cluster, in order, this one among them. */
  siblings: Part[];
  options: Pick<RolloutSpec, 'prefer' | 'resolve' | 'accept'>;
  reader: KubeReader;
  /** Called by `prepare` for each conflict that `prefer` or `resolve` decides. */
  onConflictResolved?: (conflict: ResolvedConflict) => void;
}

export interface ResolvedConflict {
  /** Display name of the object. */
  object: string;
  path: string;
  prefer: 'release' | 'local';
  /** The value in the cluster. It may be secret. */
  live?: unknown;
}

export interface Hop {
  /** The installed version, which may be missing from the source. Absent for a fresh install. */
  from?: string;
  /** The available release that is the merge base for `from`. */
  base?: string;
  /** Content digest of the release that fleetstep installed as `from`, if the cluster has recorded one. */
  baseDigest?: string;
  to: string;
}

export interface PreparedHop<State, Change> {
  change: Change;
  /** Reverts both phases, even if they ran only partly. It is stored, so it must be small, plain JSON. */
  rollback: Change;
  /** Plain JSON that is needed to prepare this hop again and cannot be reread, such as recovered variables. */
  checkpoint?: unknown;
  /** The state as it will be after the hop, from which the next hop is prepared. */
  after: State;
  refusals: Refusal[];
  /** Whether the change has a finalize phase. */
  needsFinalize: boolean;
  /** Why the hop cannot be rolled back. */
  irreversible?: string;
  /** For a change that runs in batches, such as of nodes: the number of sequential batches. */
  rounds?: number;
  /** The workloads that the hop changes. Each gets a Kubernetes Event. One that is changed in place has its `uid`. */
  workloads?: KubeObject[];
  notes: string[];
  /** Risks that do not block the hop. The plan lists them. */
  warnings?: Warning[];
  /** Display names of the objects that the hop deletes. */
  removals?: string[];
  diff(): ObjectDiff[];
}

/**
 * `apply` writes the change and waits for health. `settle`, the finalize phase, runs once the hop's other parts are
 * healthy too: it switches storage versions and prunes dropped objects.
 */
export type HopPhase = 'apply' | 'settle' | 'both';

/** For a change that runs in batches, and can be suspended between them indefinitely. */
export interface BatchGate {
  /** Call before each batch. If false, let running batches finish, and return `suspended`. */
  canStart(): Promise<boolean>;
  /** Records a batch's duration, which is used to estimate whether the next fits into a Window. */
  recordDuration(durationMs: number): Promise<void>;
}

export interface ExecuteOptions {
  writer: KubeWriter;
  phase: HopPhase;
  /** The cursor that the previous call returned. Absent in the first call, and after the hop is prepared again. */
  cursor?: unknown;
  /** The timeout of each health wait, in milliseconds. */
  timeout: number;
  /** Fires when the lease is lost, the worker stops or a rollback is requested. The call must then reject promptly. */
  signal: AbortSignal;
  /** Reports progress in one short line, which must not contain live values. */
  report(activity: string): void;
  /** Absent if batches may start at any time. */
  batchGate?: BatchGate;
}

export interface HopFailure {
  reason: string;
  /** Events and log lines. */
  detail?: string;
}

export type ExecuteResult =
  | { state: 'working'; cursor: unknown }
  /** An object changed since it was read: read, prepare and execute again. A rollback never returns this. */
  | { state: 'stale' }
  /** Stopped between batches, to be read and prepared again later. `wait` is set if the driver is the cause. */
  | { state: 'suspended'; wait?: { reason: string; until: number } }
  /** `workloads` is absent if the part has none, and `idle` if none of them has a desired pod. */
  | {
      state: 'healthy';
      workloads?: 'running' | 'idle';
      /** What was not verified, such as a DaemonSet's pods on nodes that are not Ready. */
      warnings?: string[];
      /** In a rollback: the later changes by other clients that were kept. */
      notes?: string[];
    }
  | { state: 'unverified'; reason: string }
  | ({ state: 'failed' } & HopFailure);
