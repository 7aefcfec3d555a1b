import { randomUUID } from 'node:crypto';
import { createNotFoundError, UserError, type Plan, type PlanRequest, type ResolvedProduct } from '#model';
import { createSourceWarning, computeDigest, createEmptyPlan } from '#planner';
import type { ExecutionPlan } from '#scheduler';
import { FIELD_MAPPINGS, fromStored, toStored, waitForResponse, type Store } from '#store';

/** The TTL of a plan that no rollout uses. */
const PLAN_TTL_MS = 24 * 3_600_000;
const MAX_UNCLAIMED_POLLS = 5;

export interface StoredPlan {
  request: PlanRequest;
  /** The Product at the time of the request. */
  product: ResolvedProduct;
  /** The caller's selector. Clusters outside it are excluded. */
  within?: string;
  view: Plan;
  executionPlan?: ExecutionPlan;
  /** Digest of the Product's spec when the plan was requested. Absent in plans of older releases. */
  productDigest?: string;
  /** When planning ended, in epoch milliseconds. */
  completedAt?: number;
}

/** Older releases stored no `accepted`, and `warnings` as optional strings about sources. */
export function migratePlan(plan: StoredPlan): StoredPlan {
  const view: Partial<Pick<Plan, 'accepted'>> & { warnings?: (string | Plan['warnings'][number])[] } =
    plan.view;
  const warnings = (view.warnings ?? []).map((warning) =>
    typeof warning === 'string' ? createSourceWarning(warning) : warning,
  );
  return { ...plan, view: { ...plan.view, accepted: view.accepted ?? [], warnings } };
}

export class PlanRepository {
  private readonly documents;

  constructor(private readonly store: Store) {
    this.documents = store.records.plans;
  }

  /** Stores the request. A worker computes the plan when it receives a job with its ID. */
  async createDraft(request: PlanRequest, callerSelector?: string): Promise<StoredPlan> {
    const name = request.spec.product;
    const stored = await this.store.products.get(name);
    if (!stored) throw createNotFoundError({ name: 'Product', plural: 'products' }, name);
    const product = stored.resolved;
    if (request.spec.to === undefined && !product.parts.some(({ nodes }) => nodes)) {
      throw new UserError(
        'invalid',
        `The target version is required. Set --to or spec.to to a minor, an exact version or latest. "fleetstep releases ${name}" lists them.`,
      );
    }
    const view = { id: randomUUID(), ...createEmptyPlan(name, 'Planning') };
    const plan = {
      request,
      product,
      within: callerSelector,
      view,
      productDigest: computeDigest(stored.resource.spec),
    };
    await this.documents.put(plan.view.id, toStored(plan, FIELD_MAPPINGS.plan), PLAN_TTL_MS);
    return plan;
  }

  async get(id: string): Promise<StoredPlan | undefined> {
    const plan = await this.documents.get<StoredPlan>(id);
    return plan && migratePlan(fromStored(plan, FIELD_MAPPINGS.plan));
  }

  async require(id: string): Promise<StoredPlan> {
    const plan = await this.get(id);
    if (plan) return plan;
    throw new UserError('not-found', `There is no plan ${id}. A plan is kept for a day: make a new one.`);
  }

  /** False if the Product was changed or deleted after `plan` was requested. A new listing of its source is no change. */
  async hasCurrentProduct({ product, productDigest }: StoredPlan): Promise<boolean> {
    const current = await this.store.products.get(product.name);
    if (!current) return false;
    return productDigest === undefined
      ? computeDigest(product) === computeDigest(current.resolved)
      : productDigest === computeDigest(current.resource.spec);
  }

  async complete(plan: StoredPlan): Promise<void> {
    await this.documents.put(plan.view.id, toStored(plan, FIELD_MAPPINGS.plan), PLAN_TTL_MS);
    await this.store.pubSub.publish(plan.view.id);
  }

  persist(id: string): Promise<void> {
    return this.documents.persist(id);
  }

  delete(id: string): Promise<void> {
    return this.documents.delete(id);
  }

  /** Returns the plan once it is complete, or its current state after `timeoutMs`. */
  async waitForPlan(id: string, timeoutMs: number): Promise<Plan> {
    let unclaimedPolls = 0;
    const plan = await waitForResponse(this.store.pubSub, id, timeoutMs, async () => {
      const { view } = await this.require(id);
      if (view.phase !== 'Planning') return view;
      // Its worker may have died.
      unclaimedPolls = (await this.store.leases.isHeld(PlanRepository.getLeaseName(id)))
        ? 0
        : unclaimedPolls + 1;
      if (unclaimedPolls === MAX_UNCLAIMED_POLLS) await this.store.jobs.add({ kind: 'plan', plan: id });
      return undefined;
    });
    return plan ?? (await this.require(id)).view;
  }

  static getLeaseName(id: string): string {
    return `plan:${id}`;
  }
}
