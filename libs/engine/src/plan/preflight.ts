import type { Driver, Hop, DriverContext } from '#drivers';
import {
  groupBy,
  isHashDriven,
  toAcceptedRefusal,
  type ClusterView,
  type Refusal,
  type Warning,
} from '#model';
import { isAccepted } from '#objects';
import {
  describeUnhealthyAtTarget,
  buildPreviewKey,
  createUnhealthyRefusal,
  withoutNoOpWorkItems,
  type ClusterPlan,
  type PlanInput,
  type HopPreview,
} from '#planner';
import { checkConfigMapAccess } from '../cluster/state-config-map.js';
import { createDriverContext, type ClusterConnection } from '../cluster/connection-pool.js';
import { classifyError } from '../cluster/classify-error.js';
import { prepareWithDecisions } from './fingerprints.js';
import {
  findCheckFailure,
  buildHop,
  checkCompatibility,
  getIrreversibleReason,
  selectChecks,
} from './hop-validation.js';
import type { WorkerContext } from '../worker-context.js';

/** `diff` includes object diffs in the plan. */
export type PreflightInput = PlanInput & { diff?: boolean };

/** One part's consecutive hops on one cluster. */
interface PartPath {
  driverContext: DriverContext;
  hops: Hop[];
}

interface PathResult {
  driverContext: DriverContext;
  /** Before `accept` entries are applied. */
  refusals: Refusal[];
  warnings?: Warning[];
  previews?: [key: string, remark: HopPreview][];
}

/** Prepares and checks every hop of a cluster's path. It writes nothing, and collects all refusals. */
export async function runPreflight(
  workerContext: WorkerContext,
  planInput: PreflightInput,
  view: ClusterView,
  clusterPlan: ClusterPlan,
): Promise<ClusterPlan> {
  try {
    if (clusterPlan.workItems.length === 0)
      return await verifyAtTarget(workerContext, planInput, view, clusterPlan);
    const [pathResults, requirementResults, accessRefusals] = await workerContext.connections.use(
      view,
      (connected) => {
        const paths = listPaths(planInput, connected, clusterPlan);
        return Promise.all([
          Promise.all(paths.map((path) => checkPath(workerContext, planInput, path))),
          checkRequirements(workerContext, connected, paths),
          collectRefusals(() => checkConfigMapAccess(connected.connection.reader, planInput.product.name)),
        ]);
      },
    );
    const results = [...pathResults, ...requirementResults];
    const { accepted = [], refused = [] } = Object.groupBy(
      results.flatMap(({ driverContext, refusals }) =>
        refusals.map((refusal) => ({ driverContext, refusal })),
      ),
      ({ driverContext, refusal }) => (isAccepted(refusal, driverContext) ? 'accepted' : 'refused'),
    );
    const checked: ClusterPlan = {
      ...clusterPlan,
      refusals: [...clusterPlan.refusals, ...refused.map(({ refusal }) => refusal), ...accessRefusals],
      accepted: accepted.map(({ refusal }) => toAcceptedRefusal(refusal)),
      warnings: [clusterPlan, ...results].flatMap(({ warnings = [] }) => warnings),
      previews: new Map(results.flatMap(({ previews = [] }) => previews)),
    };
    return planInput.product.parts.every(isHashDriven) ? withoutNoOpWorkItems(planInput, checked) : checked;
  } catch (error) {
    const clusterError = classifyError(error);
    if (clusterError.kind === 'unreachable') return { ...clusterPlan, unreachable: clusterError.reason };
    return { ...clusterPlan, refusals: [...clusterPlan.refusals, clusterError.refusal] };
  }
}

/** Runs the Product's checks on a cluster that has no hop to make. If one fails, the cluster is not up to date. */
async function verifyAtTarget(
  workerContext: WorkerContext,
  planInput: PreflightInput,
  view: ClusterView,
  clusterPlan: ClusterPlan,
): Promise<ClusterPlan> {
  const { product, spec } = planInput;
  const installed = product.parts.flatMap((part) => {
    const version = clusterPlan.partVersions.find((partVersion) => partVersion.part === part.name)?.version;
    const checks = selectChecks(part, 'after');
    return version && checks.length > 0 ? [{ part, version, checks }] : [];
  });
  if (installed.length === 0 || clusterPlan.unverified || clusterPlan.refusals.length > 0) return clusterPlan;
  const reasons = await workerContext.connections.use(view, (connected) =>
    Promise.all(
      installed.map(({ part, version, checks }) =>
        findCheckFailure(
          createDriverContext(connected, product, part, spec),
          version,
          workerContext.stopping,
          checks,
        ),
      ),
    ),
  );
  const reason = reasons.find(Boolean);
  return reason ? { ...clusterPlan, unverified: describeUnhealthyAtTarget(reason) } : clusterPlan;
}

/** Rethrows an `error` that is not a refusal, such as an unreachable cluster's. */
function toRefusal(error: unknown): Refusal {
  const clusterError = classifyError(error);
  if (clusterError.kind === 'unreachable') throw error;
  return clusterError.refusal;
}

/** The refusals that `check` returns, or the one that it throws. */
async function collectRefusals(check: () => Promise<Refusal[]>): Promise<Refusal[]> {
  try {
    return await check();
  } catch (error) {
    return [toRefusal(error)];
  }
}

function listPaths(
  planInput: PlanInput,
  connected: ClusterConnection,
  { workItems, records }: ClusterPlan,
): PartPath[] {
  const partHops = workItems
    .filter(({ phase }) => phase !== 'settle')
    .flatMap(({ steps, to }) => steps.map((step) => ({ ...step, to })));
  return planInput.product.parts
    .map((part) => ({
      driverContext: createDriverContext(connected, planInput.product, part, planInput.spec),
      hops: partHops
        .filter((partHop) => partHop.part === part.name)
        .map(({ from, to }, index) =>
          buildHop(planInput, from, to, index === 0 ? records?.get(part.name) : undefined),
        ),
    }))
    .filter(({ hops }) => hops.length > 0);
}

/** Parts with equal `accept` entries, which is usually all of them, share one read of the other products. */
function checkRequirements(
  workerContext: WorkerContext,
  connected: ClusterConnection,
  paths: PartPath[],
): Promise<PathResult[]> {
  const groups = groupBy(paths, ({ driverContext }) => JSON.stringify(driverContext.part.accept ?? []));
  return Promise.all(
    groups.map(async (group) => {
      const [{ driverContext }] = group;
      const upgrades = group.flatMap((path) =>
        path.hops.map(({ to }) => ({ part: path.driverContext.part, to })),
      );
      return {
        driverContext,
        refusals: await collectRefusals(() =>
          checkCompatibility(workerContext, connected, driverContext.product, upgrades),
        ),
      };
    }),
  );
}

async function checkPath(
  workerContext: WorkerContext,
  planInput: PreflightInput,
  path: PartPath,
): Promise<PathResult> {
  const { driverContext } = path;
  const driver = workerContext.getDriver(driverContext.part);
  const { hops, state: initialState, refusals: readRefusals } = await readLongestPrefix(driver, path);
  const result: Required<PathResult> = { driverContext, refusals: [], warnings: [], previews: [] };
  const changes: unknown[] = [];
  let state = initialState;
  try {
    for (const hop of hops) {
      const { prepared, decisions } = prepareWithDecisions(driver, driverContext, { hop, state });
      result.refusals.push(...prepared.refusals);
      result.warnings.push(...(prepared.warnings ?? []));
      changes.push(prepared.change);
      state = prepared.after;
      const preview: HopPreview = {
        irreversible: getIrreversibleReason(driverContext.part, hop, prepared),
        rounds: prepared.rounds,
        notes: prepared.notes,
        removals: prepared.removals,
        fingerprints: decisions.map(({ fingerprint }) => fingerprint),
        diff: planInput.diff ? prepared.diff() : undefined,
      };
      result.previews.push([buildPreviewKey(driverContext.part.name, hop.to), preview]);
    }
  } catch (error) {
    // Later hops have no state to start from. The earlier ones are still checked.
    result.refusals.push(toRefusal(error));
  }

  const running = planInput.spec.allowUnhealthy ? undefined : path.hops[0]?.from;
  const checked = await Promise.all([
    changes.length > 0 ? collectRefusals(() => driver.check(driverContext, changes)) : [],
    collectRefusals(async () => {
      const reason = running && (await findCheckFailure(driverContext, running, workerContext.stopping));
      return reason ? [createUnhealthyRefusal(reason)] : [];
    }),
  ]);
  return { ...result, refusals: [...result.refusals, ...readRefusals, ...checked.flat()] };
}

/** Reads as many of the path's first hops as it can, so that an unreadable release does not hide those before it. */
async function readLongestPrefix(
  driver: Driver,
  { driverContext, hops }: PartPath,
): Promise<{ hops: Hop[]; state?: unknown; refusals: Refusal[] }> {
  const refusals: Refusal[] = [];
  for (let hopCount = hops.length; hopCount > 0; hopCount--) {
    const prefix = hops.slice(0, hopCount);
    try {
      return { hops: prefix, state: await driver.read(driverContext, prefix), refusals };
    } catch (error) {
      refusals.unshift(toRefusal(error));
    }
  }
  return { hops: [], refusals };
}
