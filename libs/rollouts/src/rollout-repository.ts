import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import {
  formatTargetName,
  UserError,
  type ApplyResult,
  type Caller,
  type Rollout,
  type RolloutStatus,
} from '#model';
import { HEADER_FIELD, getRolloutStatus, type RolloutRecord } from '#scheduler';
import type { Store, StoredRollout } from '#store';
import { PlanRepository, type StoredPlan } from './plan-repository.js';
import { RolloutState } from './rollout-state.js';

/** Finds, creates and deletes rollouts. Hubs and workers share it. */
export class RolloutRepository {
  readonly plans: PlanRepository;
  private readonly storedRollouts;
  /** An evicted state is reloaded on its next use. */
  private readonly states = new LRUCache<string, RolloutState>({
    max: 1000,
    ttl: 60_000,
    updateAgeOnGet: true,
    ttlAutopurge: true,
  });

  constructor(readonly store: Store) {
    this.plans = new PlanRepository(store);
    this.storedRollouts = store.records.rollouts;
  }

  async findById(id: string): Promise<RolloutState | undefined> {
    const cached = this.states.get(id);
    const storedRollout = cached ? undefined : await this.storedRollouts.get(id);
    if (storedRollout && !this.states.has(id))
      this.states.set(id, new RolloutState(this.store, storedRollout));
    return cached ?? this.states.get(id);
  }

  async findByName(name: string): Promise<RolloutState | undefined> {
    const id = await this.store.rolloutIds.get(name);
    const state = id === undefined ? undefined : await this.findById(id);
    return (await state?.read(({ exists }) => exists)) ? state : undefined;
  }

  async listActive(): Promise<RolloutState[]> {
    const states = await Promise.all(
      (await this.store.versionedHashes.listActiveIds()).map((id) => this.findById(id)),
    );
    return states.filter((state) => state !== undefined);
  }

  async getStatus(name: string): Promise<RolloutStatus | undefined> {
    return (await this.findByName(name))?.read(getRolloutStatus);
  }

  /** Runs the plan `planId`, or a new one. A name is used once, unless its rollout was refused. */
  create(resource: Rollout, by: Caller, planId?: string): Promise<ApplyResult['result']> {
    const { selector: callerSelector, user } = by;
    const { name } = resource.metadata;
    return this.store.leases.runExclusive(`rollout:${name}`, async () => {
      const existing = await this.findByName(name);
      if (existing && !(await existing.read(({ header }) => header.refused))) {
        if (
          hasSameSpec(existing.storedRollout.resource, resource) &&
          (!callerSelector || existing.storedRollout.within === callerSelector)
        )
          return 'unchanged';
        throw new UserError(
          'conflict',
          `The rollout ${name} exists with another spec or caller selector, and a rollout cannot be changed. Give this one a new name.`,
        );
      }

      const plan = await (planId
        ? this.plans.require(planId)
        : this.plans.createDraft({ spec: resource.spec, immediate: true }, callerSelector));
      if (!hasSameSpec(plan.request, resource)) {
        throw new UserError('invalid', `The plan ${planId} was made for another spec. Plan this one first.`);
      }
      await assertPlanUsable(this.store, plan, callerSelector);
      if (existing)
        await this.deleteRecords(existing.storedRollout, existing.storedRollout.plan !== plan.view.id);
      await this.add(
        { id: randomUUID(), resource, product: plan.product, plan: plan.view.id, within: plan.within, user },
        by.name,
      );
      return existing ? 'configured' : 'created';
    });
  }

  /** Writes to no cluster, and so is refused while a cluster is being upgraded. */
  delete(name: string, state: RolloutState): Promise<void> {
    return this.store.leases.runExclusive(`rollout:${name}`, async () => {
      await state.change((scheduler, now) => {
        if (!scheduler.live) return;
        if (scheduler.phases.count('Upgrading') > 0) {
          throw new UserError(
            'conflict',
            `The rollout ${name} is upgrading clusters. Run "fleetstep rollout abort ${name}", and delete it once it has ended.`,
          );
        }
        scheduler.updateHeader({ stop: { kind: 'abort', by: 'its deletion' }, endedAt: now });
      });
      await this.deleteRecords(state.storedRollout, true);
    });
  }

  /** Deletes the rollouts that ended before `before`. Returns their names, and the remaining rollouts. */
  async deleteExpired(before: number): Promise<{ expired: string[]; kept: StoredRollout[] }> {
    const { rolloutIds, versionedHashes, leases } = this.store;
    const isExpired = async (id: string): Promise<boolean> =>
      ((await versionedHashes.getField<RolloutRecord>(id, HEADER_FIELD))?.endedAt ?? Infinity) < before;
    const [expired, kept]: [string[], StoredRollout[]] = [[], []];
    for (const [name, id] of (await rolloutIds.getAll()).values) {
      const storedRollout = await this.storedRollouts.get(id);
      if (!storedRollout) continue;
      // A retry or a rollback reopens a rollout under its product's lock.
      const deleteIfExpired = (): Promise<boolean> =>
        leases.runExclusive(`product:${storedRollout.product.name}`, async () => {
          if ((await rolloutIds.get(name)) !== id || !(await isExpired(id))) return false;
          return this.deleteRecords(storedRollout, true).then(() => true);
        });
      if ((await isExpired(id)) && (await leases.runExclusive(`rollout:${name}`, deleteIfExpired)))
        expired.push(name);
      else kept.push(storedRollout);
    }
    return { expired, kept };
  }

  private async add(storedRollout: StoredRollout, createdBy: string): Promise<void> {
    await this.storedRollouts.put(storedRollout.id, storedRollout);
    // The name is stored first: a name with no state counts as free, and no rollout runs without a name.
    await this.store.rolloutIds.put(storedRollout.resource.metadata.name, storedRollout.id);
    const state = await this.findById(storedRollout.id);
    await state?.change((scheduler, createdAt) => {
      if (!scheduler.exists)
        scheduler.setHeader({
          plan: storedRollout.plan,
          createdBy,
          createdAt,
          approvals: [],
          currentStageIndex: 0,
        });
    });
    await this.store.jobs.add({ kind: 'start', rollout: storedRollout.id });
  }

  private async deleteRecords({ id, resource, plan }: StoredRollout, withPlan: boolean): Promise<void> {
    await this.store.versionedHashes.delete(id);
    await this.store.rolloutIds.delete(resource.metadata.name);
    await Promise.all([
      this.storedRollouts.delete(id),
      this.store.hops.deleteAll(id),
      withPlan && this.plans.delete(plan),
    ]);
    this.states.delete(id);
  }
}

/** The audit log fields for the start of a rollout. */
export function describeStart({ metadata, spec }: Rollout): {
  action: string;
  target: string;
  detail: string;
} {
  const clusters = spec.clusterSelector ? `, on ${spec.clusterSelector}` : '';
  return {
    action: 'rollout.start',
    target: metadata.name,
    detail: `${spec.product} to ${formatTargetName(spec.to)}${clusters}`,
  };
}

/** Any caller may reference a stored plan for a day, so its selector and approvals are validated again. */
async function assertPlanUsable(
  store: Store,
  { view, within: callerSelector, executionPlan }: StoredPlan,
  requiredSelector: string | undefined,
): Promise<void> {
  if (requiredSelector && callerSelector !== requiredSelector) {
    throw new UserError('invalid', `The plan ${view.id} was not made within your selector. Make your own.`);
  }
  const { values } = await store.clusters.getAll();
  const unapproved = executionPlan?.entries.find(
    ({ name, stage, phase, isSkewOnly }) =>
      !isSkewOnly &&
      phase !== 'Skipped' &&
      values.get(name)?.spec.requireApproval &&
      !executionPlan.rules.stages[stage]?.approval,
  );
  if (!unapproved) return;
  throw new UserError(
    'conflict',
    `[stale-plan] The cluster ${unapproved.name} had requireApproval set after the plan ${view.id} was made. Plan again.`,
  );
}

function hasSameSpec(a: Pick<Rollout, 'spec'>, b: Pick<Rollout, 'spec'>): boolean {
  // JSON serialization has dropped the undefined fields of the stored spec.
  return isDeepStrictEqual(a.spec, JSON.parse(JSON.stringify(b.spec)));
}
