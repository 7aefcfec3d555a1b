import { isDeepStrictEqual } from 'node:util';
import { parseSelector, RefusalError, isHashDriven } from '#model';
import type { Labels, Part, Refusal, ResolvedProduct, RolloutSpec } from '#model';
import type { PlanInput, ClusterInfo } from '#planner';
import type { ClusterRolloutState, WorkItem, TaskResult, StageSettings } from '#scheduler';
import { buildCatalog, computeUpgradePath, resolveTarget } from '#versions';

/**
 * `planned` with the protection that `current`, the same Product as it is now, has gained: checks, requirements
 * and exclusions are added, and withdrawn `accept` entries are removed. Returns `planned` if there is none.
 */
export function withAddedProtection(planned: ResolvedProduct, current: ResolvedProduct): ResolvedProduct {
  const parts = planned.parts.map((part): Part => {
    const currentPart = current.parts.find(({ name }) => name === part.name);
    if (!currentPart) return part;
    const protection = {
      requires: mergeUnique(part.requires, currentPart.requires),
      checks: mergeUnique(part.checks, currentPart.checks),
      ignore: mergeUnique(part.ignore, currentPart.ignore),
      keep: mergeUnique(part.keep, currentPart.keep),
      irreversible:
        mergeUnique([part.irreversible], [currentPart.irreversible])?.filter(Boolean).join(' || ') ||
        undefined,
      accept: part.accept?.filter((entry) => includesEqual(currentPart.accept, entry)),
    };
    const changed = Object.entries(protection).filter(
      ([field, value]) => !isDeepStrictEqual(value, part[field as keyof Part]),
    );
    return changed.length > 0 ? { ...part, ...Object.fromEntries(changed) } : part;
  });
  return parts.every((part, index) => part === planned.parts[index]) ? planned : { ...planned, parts };
}

/** A cluster's settings as they are now, which may differ from those of the plan. */
interface CurrentSettings {
  product: ResolvedProduct;
  member: ClusterInfo;
  /** The stage in which the cluster was planned. */
  stage?: StageSettings;
  callerSelector?: string;
}

/** Why the entry's task, which would begin a hop, must not run. */
export function findProtection(
  planInput: PlanInput,
  entry: ClusterRolloutState,
  current: CurrentSettings,
): TaskResult | undefined {
  const { product, member, stage, callerSelector } = current;
  if (!member.managed) return { kind: 'skipped', reason: 'It is unmanaged' };
  for (const [selector, owner] of [
    [callerSelector, "the selector of the rollout's creator"],
    [planInput.spec.clusterSelector, "the rollout's selector"],
  ]) {
    if (!parseSelector(selector)(member.labels))
      return { kind: 'skipped', reason: `It has left "${selector}", ${owner}` };
  }
  if (entry.task?.kind !== 'upgrade') return undefined;

  const refusal =
    refuseWithdrawnPath(planInput, product, entry.workItems.slice(entry.next)) ??
    (stage && refuseChangedStage(planInput.spec, stage.name, member.labels));
  if (refusal) return { kind: 'refused', refusal };
  return member.requireApproval && !stage?.approval ? { kind: 'unapproved' } : undefined;
}

/** False for a task that finishes, soaks or rolls back a hop: a cluster is never left in the middle of one. */
export function isStartOfHop({ task, workItems, next, openedAt, suspended }: ClusterRolloutState): boolean {
  if (task?.kind !== 'upgrade') return task?.kind === 'replan';
  const isFirstWorkItem = workItems[next - 1]?.release !== workItems[next]?.release;
  return openedAt === undefined && (isFirstWorkItem || suspended !== undefined);
}

/** Refuses the `remaining` work items if the `skip`, `stops` or `versions` list of `current` now rules them out. */
function refuseWithdrawnPath(
  { product, target }: PlanInput,
  current: ResolvedProduct,
  remaining: WorkItem[],
): Refusal | undefined {
  const rules = {
    skip: mergeUnique(product.skip, current.skip) ?? [],
    stops: mergeUnique(product.stops, current.stops) ?? [],
    versions: Array.isArray(current.versions) ? current.versions : product.versions,
  };
  const { skip, stops, versions } = product;
  if (isDeepStrictEqual(rules, { skip, stops, versions }) || product.parts.every(isHashDriven))
    return undefined;

  const catalog = buildCatalog({ ...product, ...rules });
  const planned = new Set(remaining.map(({ to }) => to));
  const createRefusal = (cause: string): Refusal => ({
    code: 'stale-plan',
    message: `The Product was changed after the plan: ${cause} Start a new rollout, or revert the Product and retry.`,
  });
  try {
    for (const version of planned) resolveTarget(catalog, version);
    const from = remaining[0]?.steps[0]?.from;
    const added = from && computeUpgradePath(catalog, from, target).find((version) => !planned.has(version));
    return added ? createRefusal(`the path now leads through ${added}.`) : undefined;
  } catch (error) {
    if (!(error instanceof RefusalError)) throw error;
    return createRefusal(error.message);
  }
}

/** Refuses a cluster that was planned in `plannedStage`, and whose `labels` now put it in a better protected one. */
function refuseChangedStage(
  spec: RolloutSpec,
  plannedStage: string,
  labels: Labels | undefined,
): Refusal | undefined {
  const stages = spec.stages ?? [];
  const toStageIndex = (index: number): number => (index < 0 ? stages.length : index);
  const planned = toStageIndex(stages.findIndex(({ name }) => name === plannedStage));
  const current = toStageIndex(
    stages.findIndex(({ clusterSelector }) => parseSelector(clusterSelector)(labels)),
  );
  if (current === planned || (current < planned && !stages[current]?.approval)) return undefined;
  return {
    code: 'stale-plan',
    message: `The cluster was planned in stage ${plannedStage}, and its labels now put it in ${stages[current] ? `stage ${stages[current].name}` : 'the last stage'}. Start a new rollout, or restore its labels and retry.`,
  };
}

function mergeUnique<Item>(planned: Item[] | undefined, current: Item[] | undefined): Item[] | undefined {
  const added = current?.filter((item) => !includesEqual(planned, item)) ?? [];
  return added.length > 0 ? [...(planned ?? []), ...added] : planned;
}

function includesEqual<Item>(items: Item[] | undefined, item: Item): boolean {
  return items?.some((candidate) => isDeepStrictEqual(candidate, item)) ?? false;
}
