import { isInProgress, getLowestVersions, findRollbackWorkItem } from './cluster-state.js';
import type { ClusterRolloutState, WorkItem, PartVersion } from './types.js';
import { describeSkew, violatesSkew } from './skew.js';
import { getFirst, setMembership, SetMultimap } from './set-multimap.js';

interface SkewEntry {
  position: PartVersion;
  ignoresSkew: boolean;
}

/** Indexes one federation's clusters, to find what blocks a work item in time independent of the cluster count. */
export class FederationIndex {
  readonly members = new Set<string>();
  /** By part and minor. */
  private readonly clustersByVersion = new SetMultimap<string>();
  private readonly skewEntries = new Map<string, SkewEntry>();
  /** Clusters by remaining work item. */
  private readonly remaining = new SetMultimap<string>();
  private readonly remainingWorkItems = new Map<string, { workItem: WorkItem; stage: number }>();
  private readonly halting = new Set<string>();
  /** By the `order` of the next work item to roll back. */
  private readonly rollingBack = new SetMultimap<number>();
  private readonly rollingBackControlPlane = new SetMultimap<number>();

  constructor(private readonly getEntry: (name: string) => ClusterRolloutState | undefined) {}

  index(entry: ClusterRolloutState, present: boolean): void {
    const { name, stage, ignoresSkew = false } = entry;
    setMembership(this.members, name, present);
    for (const partVersion of getLowestVersions(entry)) {
      const key = `${partVersion.index}/${partVersion.rank}/${ignoresSkew}`;
      this.clustersByVersion.setMembership(key, name, present);
      this.skewEntries.set(key, { position: partVersion, ignoresSkew });
    }
    for (const workItem of entry.workItems.slice(entry.next)) {
      if (!isAwaited(entry, workItem)) continue;
      const key = `${workItem.order}/${workItem.phase}/${stage}`;
      this.remaining.setMembership(key, name, present);
      this.remainingWorkItems.set(key, { workItem, stage });
    }
    if (entry.failure?.haltsFederation) setMembership(this.halting, name, present);
    const rollbackItem = findRollbackWorkItem(entry);
    if (rollbackItem) this.rollingBack.setMembership(rollbackItem.order, name, present);
    if (rollbackItem?.phase === 'apply')
      this.rollingBackControlPlane.setMembership(rollbackItem.order, name, present);
  }

  /** Why a cluster of `stage` cannot start `workItem` yet. */
  findBlocker(workItem: WorkItem, stage: number): string | undefined {
    const failed = getFirst(this.halting);
    if (failed) return `Blocked because ${failed}, in the same federation, failed`;

    for (const key of this.remaining.keys()) {
      const other = this.remainingWorkItems.get(key);
      if (!other || other.workItem.release !== workItem.release || other.workItem.order >= workItem.order)
        continue;
      // A control plane does not keep its hop open for the members of later stages.
      if (other.workItem.phase === 'both' && other.stage > stage) continue;
      const parts = other.workItem.steps.map(({ part }) => part).join(', ');
      return `Waiting for ${parts} on ${getFirst(this.remaining.get(key))} to reach ${workItem.to}`;
    }

    for (const key of this.clustersByVersion.keys()) {
      const skewEntry = this.skewEntries.get(key);
      if (!skewEntry || !violatesSkew(skewEntry.position, workItem, skewEntry.ignoresSkew)) continue;
      const name = getFirst(this.clustersByVersion.get(key)) ?? '';
      const current = this.getEntry(name)?.partVersions.find(
        ({ index }) => index === skewEntry.position.index,
      );
      const exact = current?.rank === skewEntry.position.rank ? current : skewEntry.position;
      return describeSkew(name, exact, workItem);
    }
    return undefined;
  }

  /** Later releases and later parts are rolled back first. A member never waits for another member. */
  findRollbackBlocker(workItem: WorkItem): string | undefined {
    const others = workItem.phase === 'both' ? this.rollingBackControlPlane : this.rollingBack;
    const later = others.keys().find((order) => order > workItem.order);
    return later === undefined ? undefined : `${getFirst(others.get(later))} must be rolled back first`;
  }
}

/** An unreachable or failed member blocks its federation only through skew. A control plane always blocks it. */
function isAwaited(entry: ClusterRolloutState, workItem: WorkItem): boolean {
  if (workItem.phase === 'settle') return false;
  return isInProgress(entry) || (workItem.phase === 'apply' && !entry.ignoresSkew);
}
