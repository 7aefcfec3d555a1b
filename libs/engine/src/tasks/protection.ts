import type { ResolvedProduct } from '#model';
import { toClusterInfo, type PlanInput } from '#planner';
import type { TaskResult } from '#scheduler';
import type { WorkerContext } from '../worker-context.js';
import type { TaskContext } from './task-context.js';
import { findProtection, withAddedProtection } from './protection-rules.js';

/** Keyed by the planned input. Drivers cache by the product's identity, so it must change only when the Product does. */
const protectedInputs = new WeakMap<PlanInput, { current: ResolvedProduct; planInput: PlanInput }>();

/** The rollout's plan input, with the protection that its Product has gained since the plan. */
export async function loadProtectedInput(
  workerContext: WorkerContext,
  planned: PlanInput,
): Promise<PlanInput> {
  const current = await loadCurrentProduct(workerContext, planned);
  const cached = protectedInputs.get(planned);
  if (cached?.current === current) return cached.planInput;
  const planInput = { ...planned, product: withAddedProtection(planned.product, current) };
  protectedInputs.set(planned, { current, planInput });
  return planInput;
}

/** Reads the Cluster and the Product again, and returns why they no longer let the cluster's next hop begin. */
export async function checkProtection(taskContext: TaskContext): Promise<TaskResult | undefined> {
  const { workerContext, state, planInput, entry, task } = taskContext;
  const [view, current] = await Promise.all([
    workerContext.store.clusters.get(entry.name),
    loadCurrentProduct(workerContext, planInput),
  ]);
  if (!view) return { kind: 'skipped', reason: 'It is no longer registered' };
  const member = toClusterInfo(view);
  // A rollout without stages has no stage to leave.
  const needsStage = task.kind === 'upgrade' && (planInput.spec.stages?.length || member.requireApproval);
  const stage = needsStage ? await state.read(({ rules }) => rules.stages[entry.stage]) : undefined;
  return findProtection(planInput, entry, {
    product: current,
    member,
    stage,
    callerSelector: state.storedRollout.within,
  });
}

export async function loadCurrentProduct(
  { store }: WorkerContext,
  { product }: PlanInput,
): Promise<ResolvedProduct> {
  return (await store.products.getAll()).values.get(product.name)?.resolved ?? product;
}
