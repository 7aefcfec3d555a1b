import type { Plan } from '#model';
import type { WorkItem } from '#scheduler';
import { HOUR_MS, getMinor, type Fleet, type SimulatedCluster } from './fleet.js';

export function assertInvariant(condition: unknown, message: string): asserts condition {
  if (!condition) throw new Error(message);
}

/** Checks invariants on the simulated clusters, independently of the scheduler state. */
export class InvariantChecker {
  readonly approved = new Set<string>();
  /** Set while a user has stopped the rollout, or paused it. */
  stopped = false;
  frozen = false;
  /** Releases that the Product has listed in `skip` since the plan. */
  readonly withdrawn = new Set<string>();
  /** No outage, failure or user command has occurred, so stages must run in order. */
  undisturbed = true;
  private readonly writing = new Map<string, WorkItem>();
  private readonly suspendedItems = new Map<string, WorkItem>();
  private readonly verified = new Set<string>();
  private readonly failed = new Set<string>();
  private canaryFailed = false;

  constructor(
    private readonly fleet: Fleet,
    private readonly plan: Plan,
  ) {}

  private getStageName({ member }: SimulatedCluster) {
    return (
      this.fleet.spec.stages?.find(({ name }) => name === member.labels.tier)?.name ??
      this.plan.stages.at(-1)!.name
    );
  }

  private isVerified({ steps, to }: WorkItem) {
    return steps.every(({ part, from }) => from === to || this.verified.has(`${part}@${to}`));
  }

  recordStart(cluster: SimulatedCluster, workItem: WorkItem, now: number, isStartOfHop: boolean) {
    const { spec, windows, clusters } = this.fleet;
    const { name, labels } = cluster.member;
    const stage = this.plan.stages.find((item) => item.name === this.getStageName(cluster))!;
    if (isStartOfHop) {
      assertInvariant(!spec.clusterSelector || labels.chosen === 'true', `${name} is outside the rollout`);
      assertInvariant(cluster.member.managed, `${name} began while unmanaged`);
      assertInvariant(!this.withdrawn.has(workItem.to), `${name} began ${workItem.to}, which was withdrawn`);
      assertInvariant(
        !cluster.member.requireApproval || this.approved.has(stage.name),
        `${name} began without the approval that it requires`,
      );
    }
    assertInvariant(!this.stopped && !this.frozen, `${name} began while stopped or frozen`);
    assertInvariant(
      !this.canaryFailed && this.failed.size <= spec.maxFailures!,
      `${name} began past the failure budget`,
    );
    assertInvariant(!stage.approval || this.approved.has(stage.name), `${name} began without approval`);
    const night = windows.some(({ metadata }) => metadata.name === 'night') && labels.night === 'true';
    assertInvariant(!night || Math.floor(now / HOUR_MS) % 24 === 2, `${name} began outside its window`);

    const others = [...this.writing].filter(([other]) => other !== name);
    const inStage = others.filter(([other]) => this.getStageName(clusters.get(other)!) === stage.name);
    assertInvariant(inStage.length < stage.concurrency, `${name} exceeded the concurrency of ${stage.name}`);
    if (spec.canary && workItem.phase !== 'settle' && !this.isVerified(workItem)) {
      // A canary that stops between two nodes is still the canary, as long as it stays reachable.
      const suspendedItems = [...this.suspendedItems].filter(([other]) => this.undisturbed && other !== name);
      const otherCanary = [...others, ...suspendedItems].find(
        ([, otherItem]) =>
          otherItem.to === workItem.to && otherItem.phase !== 'settle' && !this.isVerified(otherItem),
      );
      assertInvariant(
        !otherCanary,
        `${name} took ${workItem.to} while the canary ${otherCanary?.[0]} was trying it`,
      );
    }
    if (this.undisturbed && cluster.member.federation === undefined) this.checkStageOrder(name, stage.name);
    this.writing.set(name, workItem);
    this.suspendedItems.delete(name);
  }

  recordSuspension(name: string) {
    this.suspendedItems.set(name, this.writing.get(name)!);
    this.writing.delete(name);
  }

  private checkStageOrder(name: string, stage: string) {
    const earlier = this.plan.stages.slice(
      0,
      this.plan.stages.findIndex((item) => item.name === stage),
    );
    for (const step of this.plan.steps.filter((item) =>
      earlier.some((before) => before.name === item.stage),
    )) {
      const running = this.fleet.clusters.get(step.cluster)!.parts.get(step.part)!.version;
      assertInvariant(
        running === this.plan.target,
        `${name} began before ${step.cluster}, of an earlier stage, was done`,
      );
    }
  }

  /** Call it before the version changes. */
  checkUpgrade(cluster: SimulatedCluster, part: string, to: string) {
    const from = cluster.parts.get(part)!.version;
    assertInvariant(
      getMinor(to) - getMinor(from) <= 1,
      `${cluster.member.name} skipped a minor: ${from} to ${to}`,
    );
    assertInvariant(to >= from, `${cluster.member.name} was downgraded: ${part} ${from} to ${to}`);
    assertInvariant(to.endsWith('.3'), `${cluster.member.name} took ${to}, which is not the latest patch`);
  }

  recordEnd(name: string, healthy: boolean, failed: boolean) {
    const workItem = this.writing.get(name);
    this.writing.delete(name);
    if (failed) this.failed.add(name);
    if (!workItem || workItem.phase === 'settle') return;
    if (failed && this.fleet.spec.canary && !this.isVerified(workItem)) this.canaryFailed = true;
    if (healthy) for (const { part } of workItem.steps) this.verified.add(`${part}@${workItem.to}`);
  }

  recordRetry() {
    this.failed.clear();
    this.canaryFailed = this.stopped = this.undisturbed = false;
  }

  checkSkew({ member: { federation } }: SimulatedCluster) {
    if (federation === undefined) return;
    const { parts } = this.fleet.product;
    const running = [...this.fleet.clusters.values()]
      .filter(({ member }) => member.federation === federation)
      .flatMap(({ member, parts: clusterParts }) =>
        [...clusterParts].map(([part, { version }]) => ({
          at: `${part} on ${member.name} at ${version}`,
          minor: getMinor(version),
          index: parts.findIndex(({ name }) => name === part),
        })),
      );
    for (const earlier of running) {
      for (const later of running.filter(({ index }) => index > earlier.index)) {
        assertInvariant(later.minor <= earlier.minor, `${later.at} is ahead of ${earlier.at}`);
        assertInvariant(
          earlier.minor - later.minor <= parts[later.index]!.maxSkew,
          `${later.at} is too far behind ${earlier.at}`,
        );
      }
    }
  }
}
