import { isDeepStrictEqual } from 'node:util';
import { UserError, type Plan, type RolloutAction, type Window } from '#model';
import { type PlanInput } from '#planner';
import * as schedule from '#scheduler';
import { findProtection, isStartOfHop } from '../../libs/engine/src/tasks/protection-rules.js';
import { UNREACHABLE, SimulatedDriver } from './clusters.js';
import { START, VERSIONS, type Random, type Fleet, type SimulatedCluster } from './fleet.js';
import { assertInvariant, InvariantChecker } from './invariant-checker.js';

const FREEZE: Window = {
  apiVersion: 'fleetstep/v1',
  kind: 'Window',
  metadata: { name: 'stop' },
  spec: { freeze: true },
};
const FAULT_INJECTION_STEPS = 250;
const MAX_STEPS = 20_000;

/** A worker's progress through one task. It may crash or stall at any `yield`. */
type Worker = Generator<void, void>;

/** Runs the real planner and scheduler on one random fleet, first with fault injection and then without. */
export class Simulation {
  private scheduler = new schedule.SchedulerState();
  private readonly stored = new Map<string, string>();
  private now = START;
  private jobs: string[] = [];
  private readonly workers = new Map<string, Worker>();
  /** Stale reports, replayed as if by workers that lost their lease. */
  private staleReports: (() => void)[] = [];
  private readonly checker: InvariantChecker;
  private readonly driver: SimulatedDriver;
  private readonly injectsFaults: boolean;
  /** Requests fail now and then, for less than `hopTimeout`. That must change no result. */
  private readonly hasBriefFaults: boolean;
  private paused = false;
  private halted = false;

  constructor(
    private readonly random: Random,
    private readonly fleet: Fleet,
    private readonly planInput: PlanInput,
    private readonly plan: Plan,
  ) {
    this.checker = new InvariantChecker(fleet, plan);
    this.driver = new SimulatedDriver(fleet, planInput, this.checker);
    this.injectsFaults = random.chance(0.6);
    this.hasBriefFaults = random.chance(0.3);
    this.checker.undisturbed = !this.injectsFaults && fleet.faults.size === 0 && plan.deferred.length === 0;
  }

  run(executionPlan: schedule.ExecutionPlan) {
    this.change((scheduler) => {
      scheduler.setHeader({
        plan: '',
        createdBy: 'test',
        createdAt: START,
        approvals: [],
        currentStageIndex: 0,
      });
      schedule.beginRollout(scheduler, executionPlan, START);
    });
    for (let tick = 0; tick < FAULT_INJECTION_STEPS && this.injectsFaults; tick++) {
      this.injectFaults();
      this.step(true);
    }
    for (const cluster of this.fleet.clusters.values()) cluster.online = true;
    this.setFrozen(false);
    this.runCommand('resume');
    for (let tick = 0; this.step(false); tick++) assertInvariant(tick < MAX_STEPS, 'It never ends');
    return this.checkFinalState();
  }

  private change<Result>(change: (scheduler: schedule.SchedulerState) => Result): Result {
    const result = change(this.scheduler);
    schedule.dispatchTasks(this.scheduler, this.now);
    for (const [field, value] of this.scheduler.takeChanges()) this.stored.set(field, JSON.stringify(value));
    this.jobs.push(...this.scheduler.takeAssigned().map(({ name }) => name));
    this.checker.stopped = this.paused || this.halted;
    return result;
  }

  private get calendar() {
    return this.fleet.windows.map(({ metadata }) => metadata.name).join();
  }

  /** Returns false if no further progress is possible without intervention. */
  private step(injectsFaults: boolean): boolean {
    this.now += this.random.below(300);
    const job = this.jobs.splice(this.random.below(this.jobs.length), 1)[0];
    if (job && !this.workers.has(job)) this.workers.set(job, this.runTask(job));
    const name = this.random.pick([...this.workers.keys()]);
    if (name && this.workers.get(name)!.next().done) this.workers.delete(name);
    if (job || name) return true;

    this.change((scheduler) => schedule.clearWindowBlocks(scheduler, this.calendar, this.now));
    this.jobs.push(...schedule.listDueEntries(this.scheduler, this.now).map((entry) => entry.name));
    return this.jobs.length > 0 || this.wait(injectsFaults);
  }

  private wait(injectsFaults: boolean): boolean {
    const status = schedule.getRolloutStatus(this.scheduler);
    if (status.endedAt) return false;
    assertInvariant(
      ['Waiting', 'Paused'].includes(status.phase) ||
        status.counts.Upgrading > 0 ||
        status.counts.Pending > 0,
      `Idle, yet ${status.phase}`,
    );
    assertInvariant(status.phase === 'Running' || status.reason, `${status.phase} for no stated reason`);
    for (const { name, reason } of schedule.getClusterStatuses(
      this.scheduler,
      this.scheduler.entries.keys(),
    )) {
      assertInvariant(reason && !reason.includes('undefined'), `${name} states no reason: ${reason}`);
    }
    const stage = status.awaitingApproval;
    if (stage && (!injectsFaults || this.random.chance(0.5))) {
      this.checker.approved.add(stage);
      this.change((scheduler) => schedule.approveStage(scheduler, {}, 'test', this.now));
      return true;
    }
    const times = [...this.scheduler.entries.values()].flatMap(
      ({ task, windowBlock }) => task?.dueAt ?? windowBlock?.until ?? [],
    );
    this.now = times.length > 0 ? Math.max(this.now, Math.min(...times)) : this.now;
    assertInvariant(
      times.length > 0 || injectsFaults || status.stalled,
      `Stuck, but not stalled: ${status.reason}`,
    );
    return times.length > 0;
  }

  private *runTask(name: string): Worker {
    const entry = this.scheduler.live ? this.scheduler.entries.get(name) : undefined;
    const task = entry?.task;
    if (!entry || !task || task.dueAt > this.now) return;
    const cluster = this.fleet.clusters.get(name)!;
    const workItem = entry.workItems[entry.next]!;
    yield;
    const blockingResult = this.checkPreconditions(name, task.id);
    if (blockingResult) {
      this.change((scheduler) =>
        schedule.applyTaskResult(scheduler, name, task.id, blockingResult, this.now),
      );
      if (blockingResult.kind === 'interrupted') this.checker.recordEnd(name, false, false);
      return;
    }
    if (task.kind === 'upgrade' && cluster.online && !this.startWorkItem(name, task.id)) return;
    yield;
    const isUnfederated = entry.federation === undefined;
    const handlers = {
      replan: () => this.driver.replan(entry),
      upgrade: () =>
        this.driver.upgrade(
          cluster,
          workItem,
          this.injectsFaults && isUnfederated && this.random.chance(0.02),
        ),
      rollback: () => this.driver.rollback(cluster, schedule.findRollbackWorkItem(entry)!),
      soak: () => this.driver.probe(cluster, entry.workItems[entry.next - 1]!),
    };
    const opened = task.kind !== 'upgrade' || this.scheduler.entries.get(name)!.openedAt !== undefined;
    // As between two nodes.
    const suspends = task.kind === 'upgrade' && workItem.phase === 'both' && this.random.chance(0.1);
    const handler = suspends ? () => ({ kind: 'suspended' }) as const : handlers[task.kind];
    const result = cluster.online && opened ? handler() : UNREACHABLE;
    // The writes went through, and a later request failed.
    const isFaulted = this.hasBriefFaults && task.kind !== 'replan' && opened && this.random.chance(0.1);
    const outcome = isFaulted ? UNREACHABLE : result;
    yield;
    const report = () =>
      this.change((scheduler) => schedule.applyTaskResult(scheduler, name, task.id, outcome, this.now));
    const counts = schedule.findTaskEntry(this.scheduler, name, task.id) !== undefined;
    report();
    if (!counts || this.scheduler.entries.get(name)!.task?.id === task.id) return;
    if (outcome.kind === 'suspended') this.checker.recordSuspension(name);
    else if (task.kind !== 'replan')
      this.checker.recordEnd(name, outcome.kind === 'healthy', outcome.kind === 'failed');
    if (this.injectsFaults) this.staleReports.push(report);
  }

  /** What the engine checks before it lets a task write. */
  private checkPreconditions(name: string, id: number): schedule.TaskResult | undefined {
    const entry = schedule.findTaskEntry(this.scheduler, name, id);
    if (!entry) return undefined;
    const cluster = this.fleet.clusters.get(name)!;
    const isUpgrade = entry.task.kind === 'upgrade';
    if (isUpgrade && entry.rollbackFromRelease !== undefined) return { kind: 'interrupted' };
    if (!isStartOfHop(entry)) return undefined;
    const product = { ...this.planInput.product, skip: [...this.checker.withdrawn] };
    const stage = this.scheduler.rules.stages[entry.stage];
    const hasVersionChanged =
      isUpgrade && cluster.online && this.driver.hasVersionChanged(cluster, entry.workItems[entry.next]!);
    return (
      findProtection(this.planInput, entry, { product, member: cluster.member, stage }) ??
      (hasVersionChanged ? { kind: 'moved' } : undefined)
    );
  }

  private addProtection({ member }: SimulatedCluster) {
    const change = this.random.below(4);
    if (change === 0) member.labels = { ...member.labels, chosen: 'false' };
    else if (change === 1) member.requireApproval = true;
    else if (change === 2) member.managed = false;
    else this.checker.withdrawn.add(this.random.pick(VERSIONS));
  }

  /** Downgrades an unfederated cluster by one minor, between two hops or in a soak. */
  private revertManually(cluster: SimulatedCluster) {
    const { name } = cluster.member;
    const entry = this.scheduler.entries.get(name);
    const isWaiting = entry?.phase === 'Pending' && !entry.hasPartialWrites && entry.openedAt === undefined;
    if (!entry || entry.federation || this.workers.has(name) || !(isWaiting || entry.task?.kind === 'soak'))
      return;
    for (const part of cluster.parts.values()) {
      part.version = VERSIONS[VERSIONS.indexOf(part.version) - 2] ?? part.version;
      part.record = undefined;
    }
    cluster.wasReverted = true;
  }

  private startWorkItem(name: string, id: number): boolean {
    const cluster = this.fleet.clusters.get(name)!;
    const admission = schedule.createCalendar(this.fleet.windows).admit(cluster.member.labels, this.now, 0);
    return this.change((scheduler) => {
      if (!schedule.admitTask(scheduler, name, id, { admission, calendar: this.calendar })) return false;
      const entry = scheduler.entries.get(name)!;
      if (entry.openedAt === undefined)
        this.checker.recordStart(cluster, entry.workItems[entry.next]!, this.now, isStartOfHop(entry));
      schedule.openWorkItem(scheduler, entry, this.now);
      return true;
    });
  }

  private injectFaults() {
    const { random } = this;
    const cluster = random.pick([...this.fleet.clusters.values()]);
    if (random.chance(cluster.online ? 0.01 : 0.3)) cluster.online = !cluster.online;
    if (random.chance(0.05)) this.workers.delete(cluster.member.name);
    if (random.chance(0.003)) this.addProtection(cluster);
    if (random.chance(0.003)) this.revertManually(cluster);
    if (random.chance(0.05)) this.jobs.pop();
    if (random.chance(0.05)) this.jobs.push(cluster.member.name);
    if (random.chance(0.02)) this.restart();
    if (random.chance(this.checker.frozen ? 0.1 : 0.005)) this.setFrozen(!this.checker.frozen);
    if (random.chance(this.paused ? 0.1 : 0.005)) this.runCommand(this.paused ? 'resume' : 'pause');
    if (random.chance(0.002)) this.runCommand(random.pick(['abort', 'rollback']));
    if (random.chance(this.scheduler.live ? 0.003 : 0.02)) {
      if (random.chance(0.5)) this.fleet.faults.clear();
      this.runCommand('retry');
    }
    if (random.chance(0.05) && this.staleReports.length > 0) {
      const before = [...this.stored];
      random.pick(this.staleReports)();
      assertInvariant(isDeepStrictEqual(before, [...this.stored]), 'A stale report changed the rollout');
    }
  }

  /** Restarts every process. The state loaded from the store must equal the state that was in memory. */
  private restart() {
    const { phase, counts, stalled, awaitingApproval } = schedule.getRolloutStatus(this.scheduler);
    this.scheduler = new schedule.SchedulerState();
    for (const [field, json] of this.stored) this.scheduler.load(field, JSON.parse(json));
    const loaded = schedule.getRolloutStatus(this.scheduler);
    const same = isDeepStrictEqual(
      [phase, counts, stalled, !awaitingApproval],
      [loaded.phase, loaded.counts, loaded.stalled, !loaded.awaitingApproval],
    );
    assertInvariant(same, 'The status changed in a restart');
    this.workers.clear();
    this.jobs = [];
  }

  private setFrozen(frozen: boolean) {
    this.checker.frozen = frozen;
    this.fleet.windows = [
      ...this.fleet.windows.filter((window) => window !== FREEZE),
      ...(frozen ? [FREEZE] : []),
    ];
  }

  private runCommand(action: RolloutAction) {
    try {
      this.change((scheduler) => {
        schedule.ROLLOUT_COMMANDS[action](scheduler, { by: 'test', now: this.now, taken: new Set() });
        if (action === 'retry') this.checker.recordRetry();
        // Pausing a stopped rollout has no effect, so a later retry runs unpaused.
        if (action !== 'retry') this.paused = action === 'pause' && !this.halted;
        if (action !== 'pause' && action !== 'resume') this.halted = action !== 'retry';
      });
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
    }
  }

  private checkFinalState(): string {
    const { phase, reason, counts, stalled } = schedule.getRolloutStatus(this.scheduler);
    assertInvariant(counts.Upgrading === 0, `${phase}, with clusters still upgrading`);
    assertInvariant(phase === 'Succeeded' || reason, `${phase} for no stated reason`);
    assertInvariant(phase !== 'Waiting' || (stalled && counts.Unverified > 0), `Still waiting: ${reason}`);
    assertInvariant(
      phase === 'Succeeded' || !this.checker.undisturbed,
      `Nothing went wrong, yet ${phase}: ${reason}`,
    );
    const failureCount = counts.Failed + counts.RolledBack + counts.Blocked;
    const hasSkipped = [...this.scheduler.entries.values()].some(({ phase }) => phase === 'Skipped');
    assertInvariant(
      phase !== 'Failed' || failureCount > 0 || hasSkipped,
      `Failed, though no cluster did: ${reason}`,
    );
    assertInvariant(phase !== 'Succeeded' || counts.Succeeded > 0, 'Succeeded with no cluster at the target');
    for (const entry of this.scheduler.entries.values()) {
      const parts = [...this.fleet.clusters.get(entry.name)!.parts.values()];
      const isAtTarget = parts.every(({ version, record }) => version === this.plan.target && !record?.open);
      assertInvariant(
        entry.phase !== 'Succeeded' || isAtTarget,
        `${entry.name} succeeded short of the target`,
      );
      assertInvariant(
        phase !== 'Succeeded' || ['Succeeded', 'Skipped', 'Blocked'].includes(entry.phase),
        `${entry.name} was left ${entry.phase}`,
      );
    }
    return phase;
  }
}
