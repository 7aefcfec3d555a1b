import {
  annotateWorkItems,
  planClusterGroup,
  type ClusterPlan,
  type PlanInput,
  type ClusterObservation,
} from '#planner';
import type { ClusterRolloutState, WorkItem, TaskResult } from '#scheduler';
import type { Fleet, SimulatedCluster } from './fleet.js';
import type { InvariantChecker } from './invariant-checker.js';

export const UNREACHABLE: TaskResult = { kind: 'unreachable', reason: 'No response' };

function observeCluster(cluster: SimulatedCluster): ClusterObservation {
  cluster.wasObserved ||= cluster.online;
  const parts = [...(cluster.wasObserved ? cluster.parts : [])].map(
    ([name, { version, reportsVersion, record }]) => {
      const versions = reportsVersion || !cluster.online ? [version] : [];
      return [name, { installed: true, versions, record, health: { state: 'healthy' } }] as const;
    },
  );
  return {
    member: cluster.member,
    parts: new Map(parts),
    unreachable: cluster.online ? undefined : 'No response',
  };
}

export function planClusters(
  fleet: Fleet,
  planInput: PlanInput,
  names: string[],
  entry?: ClusterRolloutState,
): ClusterPlan[] {
  const topology = entry && {
    federated: entry.federation !== undefined,
    hasIndependentAgents: entry.hasIndependentAgents ?? false,
  };
  return planClusterGroup(
    planInput,
    names.map((name) => observeCluster(fleet.clusters.get(name)!)),
    topology,
  );
}

/** Simulates a driver, on clusters that consist of one version for each part. */
export class SimulatedDriver {
  private readonly rollbackStates = new Map<
    string,
    SimulatedCluster['parts'] extends Map<string, infer Part> ? Part : never
  >();

  constructor(
    private readonly fleet: Fleet,
    private readonly planInput: PlanInput,
    private readonly checker: InvariantChecker,
  ) {}

  private findFault({ member }: SimulatedCluster, { steps, to }: WorkItem) {
    const { faults } = this.fleet;
    return steps
      .map(({ part }) => faults.get(`${part}@${to}`) ?? faults.get(`${member.name}/${part}@${to}`))
      .find(Boolean);
  }

  replan(entry: ClusterRolloutState): TaskResult {
    const groupMembers = [...this.fleet.clusters.values()].filter(
      ({ member }) =>
        member.name === entry.name || (entry.federation && member.federation === entry.federation),
    );
    const names = groupMembers.map(({ member }) => member.name);
    const clusterPlan = planClusters(this.fleet, this.planInput, names, entry).find(
      ({ member }) => member.name === entry.name,
    )!;
    if (clusterPlan.unreachable) return UNREACHABLE;
    if (clusterPlan.refusals[0]) return { kind: 'refused', refusal: clusterPlan.refusals[0] };
    return {
      kind: 'routed',
      partVersions: clusterPlan.partVersions,
      workItems: annotateWorkItems(clusterPlan),
    };
  }

  /** Whether the cluster runs neither version of the work item, as the engine checks before a hop. */
  hasVersionChanged(cluster: SimulatedCluster, { steps, to }: WorkItem) {
    return steps.some(({ part, from }) => {
      const { version, reportsVersion } = cluster.parts.get(part)!;
      return cluster.wasReverted && reportsVersion && version !== from && version !== to;
    });
  }

  /** With `isReverted`, the previous version is manually restored while the work item waits for health. */
  upgrade(cluster: SimulatedCluster, workItem: WorkItem, isReverted = false): TaskResult {
    for (const { part, from } of workItem.phase === 'settle' ? [] : workItem.steps) {
      const live = cluster.parts.get(part)!;
      const key = `${cluster.member.name}/${part}@${workItem.to}`;
      if (!this.rollbackStates.has(key)) this.rollbackStates.set(key, { ...live });
      this.checker.checkUpgrade(cluster, part, workItem.to);
      cluster.parts.set(part, {
        ...live,
        version: workItem.to,
        record: { version: live.record?.version, open: { from, to: workItem.to } },
      });
    }
    this.checker.checkSkew(cluster);

    if (isReverted) {
      for (const { part, from } of workItem.steps) cluster.parts.get(part)!.version = from!;
      return { kind: 'failed', reason: 'It was reverted manually' };
    }
    const fault = workItem.phase === 'settle' ? undefined : this.findFault(cluster, workItem);
    if (fault === 'hop' || fault === 'rollback') return { kind: 'failed', reason: 'It crashes' };
    if (fault === 'paused') return { kind: 'unverified', reason: 'It is paused' };
    for (const { part } of workItem.phase === 'apply' ? [] : workItem.steps)
      cluster.parts.get(part)!.record = { version: workItem.to };
    return { kind: 'healthy', workloads: 'running' };
  }

  rollback(cluster: SimulatedCluster, workItem: WorkItem): TaskResult {
    if (this.findFault(cluster, workItem) === 'rollback')
      return { kind: 'failed', reason: 'The rollback fails too' };
    for (const { part } of workItem.steps) {
      const key = `${cluster.member.name}/${part}@${workItem.to}`;
      cluster.parts.set(part, this.rollbackStates.get(key) ?? cluster.parts.get(part)!);
      this.rollbackStates.delete(key);
    }
    this.checker.checkSkew(cluster);
    return { kind: 'healthy' };
  }

  probe(cluster: SimulatedCluster, workItem: WorkItem): TaskResult {
    if (
      workItem.steps.some(
        ({ part }) => cluster.wasReverted && cluster.parts.get(part)!.version !== workItem.to,
      )
    )
      return { kind: 'failed', reason: 'It was reverted manually' };
    return this.findFault(cluster, workItem) === 'soak'
      ? { kind: 'failed', reason: 'It crashed later' }
      : { kind: 'healthy' };
  }
}
