import { LRUCache } from 'lru-cache';
import {
  parseSelector,
  redactFields,
  type ClusterStatus,
  type ClusterView,
  type Plan,
  type RolloutStatus,
} from '#model';
import { getClusterStatuses, getRolloutStatus, type SchedulerState } from '#scheduler';
import type { Store, StoredRollout } from '#store';
import type { Authorizer } from './authorizer.js';

const NAME_PATTERN = /[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/g;

type Fleet = ReadonlyMap<string, ClusterView>;

/** Matching cluster names, keyed by the cluster collection's revision and a selector. */
const visibleClustersCache = new LRUCache<string, ReadonlySet<string>>({ max: 100 });

/**
 * Filters plans and rollouts for one caller, by the clusters' current labels. Text is redacted again
 * here, because records of an earlier release were stored unredacted.
 */
export class VisibilityFilter {
  static async create(store: Store, authorizer: Authorizer): Promise<VisibilityFilter> {
    const { selector } = authorizer.caller;
    if (!selector) return new VisibilityFilter(authorizer, new Map());
    const { revision, values } = await store.clusters.getAll();
    const key = `${revision} ${selector}`;
    const covered = visibleClustersCache.get(key) ?? new Set(selectClusterNames(values, selector));
    visibleClustersCache.set(key, covered);
    return new VisibilityFilter(authorizer, values, covered);
  }

  private constructor(
    private readonly authorizer: Authorizer,
    private readonly fleet: Fleet,
    /** Absent for a caller with no selector. */
    private readonly covered?: ReadonlySet<string>,
  ) {}

  readonly isClusterVisible = (cluster: string): boolean => this.covered?.has(cluster) ?? true;

  /** Whether the rollout has the caller's selector, and so starts no hop that the caller could not. */
  hasSameSelector({ within }: StoredRollout): boolean {
    return !this.covered || within === this.authorizer.caller.selector;
  }

  isRolloutVisible(scheduler: SchedulerState, storedRollout: StoredRollout): boolean {
    return (
      this.hasSameSelector(storedRollout) ||
      this.getMembers(scheduler, storedRollout).some(this.isClusterVisible)
    );
  }

  /** Whether the rollout, or its `stage`, may write to a cluster outside the caller's selector. */
  hasHiddenClusters(scheduler: SchedulerState, storedRollout: StoredRollout, stage?: string): boolean {
    if (!this.covered) return false;
    return this.getMembers(scheduler, storedRollout, stage).some((name) => {
      const entry = scheduler.entries.get(name);
      const untouched = entry?.phase === 'Skipped' && entry.hops.length === 0;
      return !untouched && !this.isClusterVisible(name) && this.fleet.has(name);
    });
  }

  filterStatus(scheduler: SchedulerState, { within }: StoredRollout): RolloutStatus {
    const status = { ...redactFields(getRolloutStatus(scheduler)), within };
    if (!this.covered) return status;
    const counts = { ...status.counts };
    for (const { name, phase, isSkewOnly } of scheduler.entries.values()) {
      if (!isSkewOnly && !this.isClusterVisible(name)) counts[phase]--;
    }
    const blocked = status.blocked?.filter(
      ({ cluster }) => cluster === '*' || this.isClusterVisible(cluster),
    );
    const hasHiddenCause =
      blocked?.[0] !== status.blocked?.[0] ||
      status.reason?.match(NAME_PATTERN)?.some((word) => this.isHidden(scheduler, word));
    const reason = hasHiddenCause ? 'The cause is on a cluster outside your selector' : status.reason;
    return { ...status, counts, blocked, reason };
  }

  filterClusters(scheduler: SchedulerState, names: Iterable<string>): ClusterStatus[] {
    const statuses = redactFields(getClusterStatuses(scheduler, [...names].filter(this.isClusterVisible)));
    const canInspect = this.authorizer.hasPermission('inspect');
    if (canInspect && !this.covered) return statuses;
    return statuses.map((status) => ({
      ...status,
      reason: status.reason.replace(NAME_PATTERN, (word) =>
        this.isHidden(scheduler, word) ? '(hidden)' : word,
      ),
      detail: canInspect ? status.detail : undefined,
    }));
  }

  filterPlan(storedPlan: Plan): Plan {
    const plan = redactFields(storedPlan);
    const canInspect = this.authorizer.hasPermission('inspect');
    if (canInspect && !this.covered) return plan;
    const filterVisible = <Item extends { cluster: string }>(items: Item[]): Item[] =>
      items.filter(({ cluster }) => cluster === '*' || this.isClusterVisible(cluster));
    const steps = filterVisible(plan.steps).map((step) => (canInspect ? step : { ...step, diff: undefined }));
    const keys = new Set(steps.map(({ diff }) => diff));
    const diffs = Object.entries(plan.diffs ?? {}).filter(([key]) => keys.has(key));
    return {
      ...plan,
      steps,
      blocked: filterVisible(plan.blocked),
      accepted: filterVisible(plan.accepted),
      warnings: filterVisible(plan.warnings),
      deferred: filterVisible(plan.deferred),
      skipped: filterVisible(plan.skipped),
      upToDate: filterVisible(plan.upToDate),
      openings: filterVisible(plan.openings),
      frozen: plan.frozen && filterVisible(plan.frozen),
      diffs: diffs.length > 0 ? Object.fromEntries(diffs) : undefined,
    };
  }

  private isHidden(scheduler: SchedulerState, name: string): boolean {
    return scheduler.entries.has(name) && !this.isClusterVisible(name);
  }

  /** Before a rollout has a plan, its members are the clusters that its selectors match. */
  private getMembers(
    scheduler: SchedulerState,
    { resource, within }: StoredRollout,
    stage?: string,
  ): string[] {
    const { rules } = scheduler.header;
    if (!rules) return selectClusterNames(this.fleet, resource.spec.clusterSelector, within);
    return [...scheduler.entries.values()]
      .filter((entry) => !entry.isSkewOnly && (!stage || rules.stages[entry.stage]?.name === stage))
      .map(({ name }) => name);
  }
}

function selectClusterNames(fleet: Fleet, ...selectors: (string | undefined)[]): string[] {
  const matchers = selectors.map(parseSelector);
  return [...fleet].flatMap(([name, { metadata }]) =>
    matchers.every((matches) => matches(metadata.labels)) ? name : [],
  );
}
