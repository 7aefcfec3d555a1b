import type { ClusterPhase } from '#model';
import { getVerificationKey } from './cluster-state.js';
import { FederationIndex } from './federation.js';
import { WaitQueueIndex } from './wait-queues.js';
import type { ClusterRolloutState, RolloutRecord, RolloutPolicy } from './types.js';
import { setMembership, SetMultimap } from './set-multimap.js';

/** The hash field of the rollout's record. It is not a valid cluster name. */
export const HEADER_FIELD = '*';

/**
 * One rollout: its records, and indexes that are kept up to date as each record changes. The indexes are
 * never stored, so every process that loads the same records comes to the same decisions.
 */
export class SchedulerState {
  private currentHeader?: RolloutRecord;
  private readonly changes = new Map<string, unknown>();
  private readonly assigned = new Set<string>();
  private readonly records = new Map<string, ClusterRolloutState>();
  private readonly federations = new Map<string, FederationIndex>();

  readonly queues = new WaitQueueIndex((name) => this.getFederation(name));
  readonly phases = new SetMultimap<ClusterPhase>();
  /** By `stage/phase`. */
  readonly stagePhases = new SetMultimap<string>();
  readonly withTasks = new Set<string>();
  /** Clusters with a task that the rollout waits for, by `activeStage/stage`. */
  readonly busy = new SetMultimap<string>();
  /** Being retried, or planned again. */
  readonly replanning = new Set<string>();
  readonly soaking = new Set<string>();
  /** Clusters whose task waits for another rollout's lease. */
  readonly leaseBlocked = new Set<string>();
  /** Clusters that are being written, by stage. */
  readonly slots = new SetMultimap<number>();
  readonly windowBlocked = new Set<string>();
  /** Running canaries, by release. */
  readonly canaries = new SetMultimap<number>();
  readonly verifications = new SetMultimap<string>();
  readonly verifiedStages = new SetMultimap<number>();
  readonly failures = new Set<string>();
  readonly failedCanaries = new Set<string>();

  get exists(): boolean {
    return this.currentHeader !== undefined;
  }

  get live(): boolean {
    return this.exists && this.header.endedAt === undefined;
  }

  get header(): RolloutRecord {
    if (!this.currentHeader) throw new Error('The rollout has no header.');
    return this.currentHeader;
  }

  get rules(): RolloutPolicy {
    if (!this.header.rules) throw new Error('The rollout has no plan yet.');
    return this.header.rules;
  }

  get entries(): ReadonlyMap<string, ClusterRolloutState> {
    return this.records;
  }

  getEntries(names: Iterable<string>): ClusterRolloutState[] {
    return [...names].flatMap((name) => this.records.get(name) ?? []);
  }

  /** The entry's federation, or the entry alone. */
  getGroup(entry: ClusterRolloutState): ClusterRolloutState[] {
    return entry.federation === undefined
      ? [entry]
      : this.getEntries(this.getFederation(entry.federation).members);
  }

  setHeader(header: RolloutRecord): void {
    this.currentHeader = header;
    this.changes.set(HEADER_FIELD, header);
  }

  updateHeader(change: Partial<RolloutRecord>): void {
    this.setHeader({ ...this.header, ...change });
  }

  put(entry: ClusterRolloutState): void {
    if (entry.task && entry.task.id !== this.records.get(entry.name)?.task?.id) this.assigned.add(entry.name);
    this.load(entry.name, entry);
    this.changes.set(entry.name, entry);
  }

  load(field: string, value: unknown): void {
    if (field === HEADER_FIELD) {
      this.currentHeader = (value ?? undefined) as RolloutRecord | undefined;
      return;
    }
    const before = this.records.get(field);
    if (before) this.index(before, false);
    if (value) {
      this.records.set(field, value as ClusterRolloutState);
      this.index(value as ClusterRolloutState, true);
    } else {
      this.records.delete(field);
    }
  }

  takeChanges(): Map<string, unknown> {
    const changes = new Map(this.changes);
    this.changes.clear();
    return changes;
  }

  /** The clusters that were assigned a task since the last call. */
  takeAssigned(): ClusterRolloutState[] {
    const entries = this.getEntries(this.assigned);
    this.assigned.clear();
    return entries;
  }

  private getFederation(name: string): FederationIndex {
    const federation =
      this.federations.get(name) ?? new FederationIndex((member) => this.records.get(member));
    this.federations.set(name, federation);
    return federation;
  }

  private index(entry: ClusterRolloutState, present: boolean): void {
    const { name, stage, phase, failure } = entry;
    if (entry.federation !== undefined) this.getFederation(entry.federation).index(entry, present);
    this.queues.index(entry, present);
    if (entry.isSkewOnly) return;

    this.phases.setMembership(phase, name, present);
    this.stagePhases.setMembership(`${stage}/${phase}`, name, present);
    if (entry.windowBlock) setMembership(this.windowBlocked, name, present);
    if (failure) setMembership(this.failures, name, present);
    if (failure?.canary) setMembership(this.failedCanaries, name, present);
    this.indexTask(entry, present);
    if (entry.suspended?.isCanary && phase === 'Pending' && entry.rollbackFromRelease === undefined)
      this.canaries.setMembership(entry.workItems[entry.next]?.release ?? 0, name, present);

    const verified = entry.workItems.slice(0, entry.next).filter(({ workloads }) => workloads !== 'idle');
    for (const workItem of verified)
      this.verifications.setMembership(getVerificationKey(workItem), name, present);
    const isVerified = phase === 'Succeeded' || (verified.length > 0 && phase !== 'Unverified');
    if (isVerified) this.verifiedStages.setMembership(stage, name, present);
  }

  private indexTask(
    { name, stage, phase, task, workItems, next }: ClusterRolloutState,
    present: boolean,
  ): void {
    if (!task) return;
    setMembership(this.withTasks, name, present);
    if (phase !== 'Deferred') this.busy.setMembership(`${task.activeStage}/${stage}`, name, present);
    if (task.kind === 'replan' && phase !== 'Deferred') setMembership(this.replanning, name, present);
    if (task.blockedBy !== undefined) setMembership(this.leaseBlocked, name, present);
    if (task.kind === 'soak') setMembership(this.soaking, name, present);
    if (task.kind === 'upgrade' || task.kind === 'rollback') this.slots.setMembership(stage, name, present);
    if (task.kind === 'upgrade' && task.isCanary)
      this.canaries.setMembership(workItems[next]?.release ?? 0, name, present);
  }
}
