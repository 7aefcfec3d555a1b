import { changesVersion, findRollbackWorkItem, getVerificationKey } from './cluster-state.js';
import type { FederationIndex } from './federation.js';
import type { ClusterRolloutState, WorkItem } from './types.js';
import { setMembership, SetMultimap } from './set-multimap.js';

/** Clusters that wait for the same work item, under the same start conditions. */
export interface WaitQueue {
  readonly federation?: string;
  readonly stage: number;
  readonly workItem: WorkItem;
  readonly rollback: boolean;
  /** Blocked by a Window. */
  readonly held: boolean;
  /** Its clusters have completed or attempted a work item. */
  readonly started: boolean;
  /** Its clusters have completed some batches of this work item. */
  readonly suspended: boolean;
  readonly clusters: Set<string>;
  /** Its own stage, or the earliest one that cannot continue without it. */
  activeStage: number;
  blocker?: string;
  /** Its key among the ready queues, while it has no blocker. */
  group?: string;
}

/** Indexes the waiting clusters, so that finding the next one to start does not scan all of them. */
export class WaitQueueIndex {
  private readonly byKey = new Map<string, WaitQueue>();
  private readonly byFederation = new SetMultimap<string | undefined, WaitQueue>();
  private readonly ready = new SetMultimap<string, WaitQueue>();
  private readonly changed = new Set<string | undefined>();

  constructor(private readonly getFederation: (name: string) => FederationIndex) {}

  index(entry: ClusterRolloutState, present: boolean): void {
    this.changed.add(entry.federation);
    const attributes = getQueueAttributes(entry);
    if (!attributes) return;
    const key = buildQueueKey(attributes);
    const queue = this.byKey.get(key) ?? {
      ...attributes,
      clusters: new Set<string>(),
      activeStage: attributes.stage,
    };
    setMembership(queue.clusters, entry.name, present);
    const used = queue.clusters.size > 0;
    this.byFederation.setMembership(queue.federation, queue, used);
    if (used) {
      this.byKey.set(key, queue);
    } else {
      this.byKey.delete(key);
      this.setGroup(queue, undefined);
    }
  }

  /** One queue from each group of unblocked queues that differ only in their federation. */
  listReadyQueues(): WaitQueue[] {
    this.refresh();
    return this.ready.getFirstMembers();
  }

  findQueue(entry: ClusterRolloutState): WaitQueue | undefined {
    this.refresh();
    const attributes = getQueueAttributes(entry);
    return attributes && this.byKey.get(buildQueueKey(attributes));
  }

  private refresh(): void {
    for (const name of this.changed) {
      const queues = [...this.byFederation.get(name)];
      const federation = name === undefined ? undefined : this.getFederation(name);
      for (const queue of queues) {
        queue.blocker = queue.rollback
          ? federation?.findRollbackBlocker(queue.workItem)
          : federation?.findBlocker(queue.workItem, queue.stage);
      }
      const blocked = queues.filter(({ blocker }) => blocker);
      for (const queue of queues) {
        const waiters = blocked.filter(({ workItem }) => workItem.order > queue.workItem.order);
        queue.activeStage = Math.min(queue.stage, ...waiters.map(({ stage }) => stage));
        this.setGroup(queue, queue.blocker ? undefined : `${queue.activeStage}/${buildGroupKey(queue)}`);
      }
    }
    this.changed.clear();
  }

  private setGroup(queue: WaitQueue, group: string | undefined): void {
    if (queue.group === group) return;
    if (queue.group) this.ready.setMembership(queue.group, queue, false);
    if (group) this.ready.setMembership(group, queue, true);
    queue.group = group;
  }
}

type QueueAttributes = Pick<
  WaitQueue,
  'federation' | 'stage' | 'workItem' | 'rollback' | 'held' | 'started' | 'suspended'
>;

function getQueueAttributes(entry: ClusterRolloutState): QueueAttributes | undefined {
  if (entry.phase !== 'Pending' || entry.task) return undefined;
  const rollback = entry.rollbackFromRelease !== undefined;
  const workItem = rollback ? findRollbackWorkItem(entry) : entry.workItems[entry.next];
  const { federation, stage } = entry;
  const suspended = entry.suspended !== undefined;
  const started = suspended || entry.hops.length > 0;
  return (
    workItem && {
      federation,
      stage,
      workItem,
      rollback,
      held: entry.windowBlock !== undefined,
      started,
      suspended,
    }
  );
}

function buildGroupKey({ stage, workItem, rollback, held, started, suspended }: QueueAttributes): string {
  return [
    stage,
    getVerificationKey(workItem),
    changesVersion(workItem),
    rollback,
    held,
    started,
    suspended,
  ].join('/');
}

function buildQueueKey(attributes: QueueAttributes): string {
  return [
    attributes.federation,
    buildGroupKey(attributes),
    ...attributes.workItem.steps.map(({ fromRank }) => fromRank),
  ].join('/');
}
