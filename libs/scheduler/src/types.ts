import type { ClusterPhase, HopResult, Plan } from '#model';

/** The rank of a part that was never observed. It is lower than any other. */
export const UNKNOWN_RANK = -1_000_000;

/** One part's version on one cluster. */
export interface PartVersion {
  part: string;
  /** The part's index in the Product. */
  index: number;
  maxSkew: number;
  version: string | null;
  /** Consecutive minors have consecutive ranks. Null where the part is not installed. */
  rank: number | null;
  /** The part is versionless, and derives its version from another part. */
  follows?: boolean;
}

export interface PartStep {
  part: string;
  index: number;
  from: string | null;
  fromRank: number | null;
}

/**
 * The unit of scheduling. A cluster that waits for no other runs a hop as one work item, `both`. Elsewhere in a
 * federation each part is a separate `apply`, and a `settle` finalizes the hop once it is healthy.
 */
export interface WorkItem {
  phase: 'apply' | 'settle' | 'both';
  steps: PartStep[];
  to: string;
  rank: number;
  /** The release's index, which increases with `to`. */
  release: number;
  /** Increases with the release, then with the part. A work item waits only for those of a lower order. */
  order: number;
  irreversible?: string;
  /** Hashes of the resolved conflicts and removals that the plan had for this item. Absent if it was not prepared. */
  fingerprints?: string[];
  /** Once it is done: whether its workloads ran. Absent where it has none. */
  workloads?: 'running' | 'idle';
}

/** A worker's task for one cluster. A result with an older task ID is ignored. */
export interface ClusterTask {
  id: number;
  kind: 'upgrade' | 'rollback' | 'soak' | 'replan';
  /** The stage on whose behalf it runs: the cluster's own, or an earlier one that skew makes wait for it. */
  activeStage: number;
  since: number;
  dueAt: number;
  /** A soak's end, if it is observed without interruption from `probedAt` on. */
  until?: number;
  /** When the soak's last successful probe ended. Default: `since`. */
  probedAt?: number;
  /** A replan that no user asked for. It must not add hops that the plan did not show. */
  keepsPlan?: boolean;
  /** The rollout that holds the cluster's lease, while this task waits for it. */
  blockedBy?: string;
  /** This cluster is the release's canary. */
  isCanary?: boolean;
  unreachableSince?: number;
}

/** One cluster in one rollout. Times are epoch milliseconds. An entry is replaced, never changed in place. */
export interface ClusterRolloutState {
  name: string;
  stage: number;
  /** Absent for a cluster that is alone in its federation. */
  federation?: string;
  /** Not in the rollout, and only here to count for skew. */
  isSkewOnly?: boolean;
  /** May exceed `maxSkew` without blocking its federation. */
  ignoresSkew?: boolean;
  /** Its federation's last part is upgraded, fails and is rolled back one cluster at a time. */
  hasIndependentAgents?: boolean;
  /** Later stages run between its hops, so it soaks after each hop, not only after the last. */
  soaksEachHop?: boolean;
  phase: ClusterPhase;
  reason?: string;
  detail?: string;
  partVersions: PartVersion[];
  /** The lowest version that was read after a failure or a rollback, when `partVersions` may be out of date. */
  observedVersion?: string;
  /** The requested rollback left this cluster as it was. `reason` says why. */
  isRollbackSkipped?: boolean;
  workItems: WorkItem[];
  /** The index of the next work item. */
  next: number;
  /** When the next work item started to write. */
  openedAt?: number;
  /** An earlier attempt at the next work item was partially applied. */
  hasPartialWrites?: boolean;
  /** The next work item stopped between two batches. A canary remains the canary meanwhile. */
  suspended?: { openedAt: number; isCanary?: boolean };
  task?: ClusterTask;
  lastTaskId: number;
  /** Blocked by a Window. `calendar` is the revision at which that was evaluated. */
  windowBlock?: { reason: string; until?: number; calendar: string };
  /** The work items of this release and later ones are to be rolled back. */
  rollbackFromRelease?: number;
  /** Counts against the failure budget. */
  failure?: { reason: string; canary?: boolean; haltsFederation?: boolean };
  hops: HopResult[];
}

export interface StageSettings {
  name: string;
  concurrency: number;
  soak: number;
  approval: boolean;
}

export interface RolloutPolicy {
  stages: StageSettings[];
  maxFailures: number;
  onFailure: 'rollback' | 'halt';
  canary: boolean;
  skipBlocked: boolean;
  /** How long a cluster may stay unreachable during an upgrade, a rollback or a soak. */
  unreachableTimeoutMs: number;
}

/** The planner's output and the scheduler's input. */
export interface ExecutionPlan {
  rules: RolloutPolicy;
  entries: ClusterRolloutState[];
}

export interface RolloutRecord {
  plan: string;
  createdBy: string;
  createdAt: number;
  endedAt?: number;
  target?: string;
  digest?: string;
  /** Absent until the plan is accepted. */
  rules?: RolloutPolicy;
  refused?: { reason: string; blocked: Plan['blocked'] };
  pausedBy?: string;
  /** Loaded from a backup, so its finished clusters may have been rolled back since. */
  isRestored?: boolean;
  stop?: { kind: 'abort' | 'rollback'; by: string };
  approvals: { stage: string; by: string; at: number }[];
  /** The latest stage that has become active. Remaining clusters of earlier stages catch up, and block nothing. */
  currentStageIndex: number;
}
