import type { ClusterRolloutState, WorkItem, PartVersion, ClusterTask } from './types.js';

/** Work items with the same key are equivalent, so one canary verifies them all. */
export function getWorkKey(workItem: WorkItem): string {
  return `${workItem.phase}/${workItem.steps.map(({ part }) => part).join('+')}`;
}

export function getVerificationKey(workItem: WorkItem): string {
  return `${getWorkKey(workItem)}@${workItem.to}`;
}

/** False for a work item that only finishes and verifies the installed version. */
export function changesVersion(workItem: WorkItem): boolean {
  return workItem.steps.some(({ from }) => from !== workItem.to);
}

/** The completed work items, and the one that has started to write. */
export function listStartedWorkItems(entry: ClusterRolloutState): WorkItem[] {
  return entry.workItems.slice(
    0,
    entry.next + (entry.openedAt !== undefined || entry.hasPartialWrites ? 1 : 0),
  );
}

/** The next work item to roll back. Never a `settle`: rolling back its `apply` items reverts it too. */
export function findRollbackWorkItem(entry: ClusterRolloutState): WorkItem | undefined {
  const { rollbackFromRelease = Infinity } = entry;
  return listStartedWorkItems(entry).findLast(
    ({ phase, release }) => phase !== 'settle' && release >= rollbackFromRelease,
  );
}

export function getVersionsAfter(partVersions: PartVersion[], workItem: WorkItem): PartVersion[] {
  return partVersions.map((partVersion) =>
    workItem.steps.some(({ part }) => part === partVersion.part)
      ? { ...partVersion, version: workItem.to, rank: workItem.rank }
      : partVersion,
  );
}

export function getVersionsBefore(partVersions: PartVersion[], workItem: WorkItem): PartVersion[] {
  return partVersions.map((partVersion) => {
    const step = workItem.steps.find(({ part }) => part === partVersion.part);
    return step ? { ...partVersion, version: step.from, rank: step.fromRank } : partVersion;
  });
}

/** The lowest versions at which the cluster may end: a hop that is soaking or marked for rollback does not count. */
export function getLowestVersions(entry: ClusterRolloutState): PartVersion[] {
  const soaking = entry.task?.kind === 'soak' ? entry.workItems[entry.next - 1]?.release : undefined;
  const firstUnconfirmedRelease = entry.rollbackFromRelease ?? soaking ?? Infinity;
  return entry.workItems
    .slice(0, entry.next)
    .filter(({ release }) => release >= firstUnconfirmedRelease)
    .reduceRight(getVersionsBefore, entry.partVersions);
}

export function isInProgress(entry: ClusterRolloutState): boolean {
  return entry.phase === 'Pending' || entry.phase === 'Upgrading';
}

export function withTask(
  entry: ClusterRolloutState,
  kind: ClusterTask['kind'],
  now: number,
  overrides: Partial<ClusterTask> = {},
): ClusterRolloutState {
  const id = entry.lastTaskId + 1;
  const task = {
    id,
    kind,
    activeStage: entry.task?.activeStage ?? entry.stage,
    since: now,
    dueAt: now,
    ...overrides,
  };
  return { ...entry, lastTaskId: id, task, windowBlock: undefined };
}

/** Replaces the remaining path. Completed work items of an open hop are kept, so that they can still be rolled back. */
export function withNewPath(
  entry: ClusterRolloutState,
  partVersions: PartVersion[],
  path: WorkItem[],
): ClusterRolloutState {
  const history = entry.workItems.slice(0, entry.next);
  const isStillApplied = ({ phase, order, release, steps, to }: WorkItem): boolean =>
    phase === 'apply' &&
    history.some((workItem) => workItem.order === order) &&
    !history.some((workItem) => workItem.phase === 'settle' && workItem.release === release) &&
    partVersions.some(({ part, follows, version }) => part === steps[0]?.part && (follows || version === to));
  const firstPendingIndex = path.findIndex((workItem) => !isStillApplied(workItem));
  const remaining = firstPendingIndex < 0 ? [] : path.slice(firstPendingIndex);
  const done = history.filter(({ order }) => order < (remaining[0]?.order ?? Infinity));
  return {
    ...entry,
    partVersions: path.slice(0, path.length - remaining.length).reduce(getVersionsAfter, partVersions),
    workItems: [...done, ...remaining],
    next: done.length,
    openedAt: undefined,
    suspended: undefined,
    hasPartialWrites:
      (remaining[0] && listStartedWorkItems(entry)[entry.next]?.order === remaining[0].order) || undefined,
  };
}
