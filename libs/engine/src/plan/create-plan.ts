import {
  getErrorMessage,
  narrowSelector,
  parseSelector,
  redactFields,
  RefusalError,
  type Plan,
  type Refusal,
  type ResolvedProduct,
} from '#model';
import {
  assemblePlan,
  checkClusterReferences,
  createSourceWarning,
  createStaleRefusal,
  createEmptyPlan,
  findStaleClusters,
  planClusterGroup,
  groupClusters,
  withCluster,
  type ClusterPlan,
  type PlanResult,
} from '#planner';
import { findBusyClusters, claimAndBegin, PlanRepository, type StoredPlan } from '#rollouts';
import type { ExecutionPlan } from '#scheduler';
import { toOutageError } from '#store';
import { buildCatalog } from '#versions';
import { addCredentialWarnings } from './credential-warnings.js';
import { runPreflight, type PreflightInput } from './preflight.js';
import { refreshListings, addContentDigests } from './source-refresh.js';
import { FleetObserver } from '../observe/fleet-observer.js';
import { resolvePlanTarget } from './resolve-target.js';
import { loadEstimateInputs } from '../window-admission.js';
import { getDuplicateRefusals } from './duplicate-clusters.js';
import { refuseUnmatchedPatches } from './unmatched-patches.js';
import type { WorkerContext } from '../worker-context.js';

/** How long a plan waits for a progressing workload. */
export const PLAN_STABILITY_TIMEOUT_MS = 5000;
/** How long a plan that was requested with `immediate` can be started without planning it again. */
const FRESH_PLAN_TTL_MS = 10_000;

/** Returns the completed plan, or `undefined` if it no longer exists or another worker has its lease. */
export async function createPlan(workerContext: WorkerContext, id: string): Promise<StoredPlan | undefined> {
  const { store, rolloutRepository, leaseMs } = workerContext;
  const lease = await store.leases.acquire(PlanRepository.getLeaseName(id), leaseMs);
  if (!lease) return undefined;
  try {
    const draft = await rolloutRepository.plans.get(id);
    if (draft?.view.phase !== 'Planning') return draft;
    const {
      view,
      executionPlan,
      product = draft.product,
    } = await planWithFreshListings(workerContext, draft).catch((error: unknown): PlanResultWithProduct =>
      toFailedPlan(workerContext, draft, error),
    );
    const plan = {
      ...draft,
      product,
      view: { id, ...redactFields(view) },
      executionPlan,
      completedAt: Date.now(),
    };
    // Planning may outlast the lease. The result is still valid, unless another worker has stored one meanwhile.
    const stored = lease.signal.aborted ? await rolloutRepository.plans.get(id) : draft;
    if (stored?.view.phase !== 'Planning') return stored;
    await rolloutRepository.plans.complete(plan);
    return plan;
  } finally {
    await lease.release();
  }
}

export async function startRollout(workerContext: WorkerContext, id: string): Promise<void> {
  const { rolloutRepository } = workerContext;
  const state = await rolloutRepository.findById(id);
  if (!state) return;
  const { plan: planId, resource, product } = state.storedRollout;
  const stored = await rolloutRepository.plans.get(planId);
  if (!stored) {
    const view = {
      id: planId,
      ...createEmptyPlan(product.name, 'Failed'),
      error: `Plan ${planId} expired after 24h before a worker processed it. Check that a worker is running, then apply the Rollout again.`,
    };
    return claimAndBegin(rolloutRepository, state, { request: { spec: resource.spec }, product, view });
  }
  if (!(await state.read((scheduler) => scheduler.live && !scheduler.header.rules))) return;
  const beginWithPlan = async (plan: StoredPlan): Promise<void> => {
    await Promise.all([
      rolloutRepository.plans.persist(planId),
      claimAndBegin(rolloutRepository, state, plan),
    ]);
  };
  if (stored.view.phase === 'Planning') {
    const plan = await createPlan(workerContext, planId);
    return plan && beginWithPlan(plan);
  }
  if (!stored.executionPlan) return beginWithPlan(stored);
  if (isFresh(stored, Date.now()))
    return beginWithPlan(withRefusals(stored, await refuseChangedProduct(workerContext, stored)));

  // The lease prevents the resync from adding the job again during a long recheck.
  const lease = await workerContext.store.leases.acquire(
    PlanRepository.getLeaseName(planId),
    workerContext.leaseMs,
  );
  if (!lease) return;
  try {
    const plan = await recheckPlan(workerContext, stored, stored.executionPlan);
    await beginWithPlan({ ...plan, view: redactFields(plan.view) });
  } finally {
    await lease.release();
  }
}

/** True if nobody has had time to review the plan, so that planning it again would only repeat the work. */
function isFresh({ request, completedAt = 0 }: StoredPlan, now: number): boolean {
  return request.immediate === true && Math.abs(now - completedAt) < FRESH_PLAN_TTL_MS;
}

function withRefusals(plan: StoredPlan, blocked: Plan['blocked']): StoredPlan {
  if (blocked.length === 0) return plan;
  return { ...plan, view: { ...plan.view, phase: 'Refused', blocked }, executionPlan: undefined };
}

async function refuseChangedProduct(
  { rolloutRepository }: WorkerContext,
  plan: StoredPlan,
): Promise<Plan['blocked']> {
  const { name } = plan.product;
  if (await rolloutRepository.plans.hasCurrentProduct(plan)) return [];
  return [createStaleRefusal('*', `The Product ${name} has changed since the plan was made.`)];
}

/** Plans again, with the stored plan's releases and target. The result is refused if the stored plan is stale. */
async function recheckPlan(
  workerContext: WorkerContext,
  plan: StoredPlan,
  executionPlan: ExecutionPlan,
): Promise<StoredPlan> {
  const changedProduct = await refuseChangedProduct(workerContext, plan);
  if (changedProduct.length > 0) return withRefusals(plan, changedProduct);
  const { spec } = plan.request;
  const { view, assessment } = await planFleet(
    workerContext,
    { ...plan, request: { spec } },
    plan.view.target,
  ).catch((error: unknown) => toFailedPlan(workerContext, plan, error));
  if (!assessment) return { ...plan, view: { ...plan.view, ...view }, executionPlan: undefined };
  const stale = findStaleClusters(executionPlan, assessment);
  const isStartable = stale.length === 0 && view.phase === 'Ready';
  return isStartable ? plan : withRefusals(plan, [...stale, ...view.blocked]);
}

/** `product` contains the source listings of this plan, to which its rollout is pinned. */
type PlanResultWithProduct = PlanResult & { product?: ResolvedProduct };

async function planWithFreshListings(
  workerContext: WorkerContext,
  draft: StoredPlan,
): Promise<PlanResultWithProduct> {
  const { product, warnings } = await refreshListings(workerContext, draft.product);
  const { view, executionPlan } = await planFleet(workerContext, { ...draft, product });
  return {
    view: { ...view, warnings: [...warnings.map(createSourceWarning), ...view.warnings] },
    executionPlan,
    product,
  };
}

async function planFleet(
  workerContext: WorkerContext,
  { request: { spec: requested, diff }, product, within: callerSelector }: StoredPlan,
  pinnedTarget?: string,
): Promise<PlanResult> {
  const spec = { ...requested, clusterSelector: narrowSelector(requested.clusterSelector, callerSelector) };
  const { store, rolloutRepository } = workerContext;
  const catalog = buildCatalog(product);
  const target = pinnedTarget ?? (await resolvePlanTarget(product, catalog, spec.to, workerContext.stopping));
  const planInput: PreflightInput = { spec, diff, product, catalog, target };
  const matchesSelector = parseSelector(spec.clusterSelector);
  const [observer, busy, windows] = await Promise.all([
    FleetObserver.create(workerContext, product, planInput.target),
    findBusyClusters(rolloutRepository, product.name),
    store.windows.getAll(),
  ]);

  const validateClusterPlan = async (clusterPlan: ClusterPlan): Promise<ClusterPlan> => {
    if (!matchesSelector(clusterPlan.member.labels) || clusterPlan.skipped) return clusterPlan;
    return withRefusalFrom(busy, await checkClusterPlan(workerContext, observer, planInput, clusterPlan));
  };
  const { fleet } = observer;
  const groups = await Promise.all(
    groupClusters(fleet, ({ labels }) => matchesSelector(labels)).map(async (members) => {
      const observations = await observer.observeGroup(
        members,
        spec.allowUnhealthy ? 0 : PLAN_STABILITY_TIMEOUT_MS,
      );
      return Promise.all(planClusterGroup(planInput, observations).map(validateClusterPlan));
    }),
  );

  const duplicates = getDuplicateRefusals(await store.clusters.getIdentities(), observer.clusters);
  const validated = await refuseUnmatchedPatches(
    workerContext.releases,
    planInput,
    groups.map((group) => group.map((clusterPlan) => withRefusalFrom(duplicates, clusterPlan))),
  );
  const workItems = validated.flat().flatMap((clusterPlan) => clusterPlan.workItems);
  const { view, ...planned } = assemblePlan(
    planInput,
    validated,
    await loadEstimateInputs(store, product.name, workItems),
  );
  const selected = validated.flat().filter(({ member }) => matchesSelector(member.labels));
  const digest =
    view.phase === 'Ready'
      ? await addContentDigests(workerContext, planInput, selected, view.digest)
      : view.digest;
  const steps = addCredentialWarnings(view.steps, observer.clusters, Date.now());
  const references = checkClusterReferences(planInput, [...windows.values.values()], fleet, callerSelector);
  return {
    ...planned,
    view: { ...view, digest, steps, warnings: [...withCluster('*', references), ...view.warnings] },
  };
}

export async function checkClusterPlan(
  workerContext: WorkerContext,
  observer: FleetObserver,
  planInput: PreflightInput,
  clusterPlan: ClusterPlan,
): Promise<ClusterPlan> {
  const view = observer.clusters.get(clusterPlan.member.name);
  if (!view || clusterPlan.unreachable) return clusterPlan;
  return observer.limitConcurrency(() => {
    workerContext.stopping.throwIfAborted();
    return runPreflight(workerContext, planInput, view, clusterPlan);
  });
}

export function withRefusalFrom(
  refusals: ReadonlyMap<string, Refusal>,
  clusterPlan: ClusterPlan,
): ClusterPlan {
  const refusal = clusterPlan.skipped ? undefined : refusals.get(clusterPlan.member.name);
  return refusal ? { ...clusterPlan, refusals: [refusal, ...clusterPlan.refusals] } : clusterPlan;
}

function toFailedPlan({ log, stopping }: WorkerContext, { product }: StoredPlan, error: unknown): PlanResult {
  if (stopping.aborted || toOutageError(error)) throw error;
  if (error instanceof RefusalError) {
    return {
      view: { ...createEmptyPlan(product.name, 'Refused'), blocked: [{ cluster: '*', ...error.refusal }] },
    };
  }
  log.error({ err: error, product: product.name }, 'Planning failed');
  return { view: { ...createEmptyPlan(product.name, 'Failed'), error: getErrorMessage(error) } };
}
