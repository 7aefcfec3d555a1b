import { RefusalError, isHashDriven, type Part, type Refusal } from '#model';
import { UNKNOWN_RANK, type PartVersion, type PartStep } from '#scheduler';
import {
  selectMergeBase,
  compareMinors,
  compareVersions,
  isAtVersion,
  getMinorRank,
  computeUpgradePath,
  satisfiesRange,
} from '#versions';
import { planByHash } from './unversioned-path.js';
import {
  getClusterParts,
  type ClusterPlan,
  type PlanInput,
  type ObservedPart,
  type ClusterObservation,
} from './types.js';
import { InstalledVersionResolver, isVersionless, type InstalledVersion } from './installed-version.js';
import { buildWorkItems, type PartHop } from './work-items.js';

/** Determines how a federation's hops are split into work items. It is fixed when the rollout is planned. */
export interface FederationTopology {
  federated: boolean;
  hasIndependentAgents: boolean;
}

/** Computes the upgrade path of each cluster in one cluster group. */
export function planClusterGroup(
  planInput: PlanInput,
  group: ClusterObservation[],
  topology = getTopology(planInput, group),
): ClusterPlan[] {
  const assumed = planInput.spec.assumeVersion ?? planInput.product.assumeVersion;
  const versionResolver = new InstalledVersionResolver(planInput.product, group, assumed);
  return group.map((observation) => planCluster(planInput, observation, versionResolver, topology));
}

/** `hasIndependentAgents` is true if the last part is a separate workload behind a control plane. */
function getTopology({ product }: PlanInput, group: ClusterObservation[]): FederationTopology {
  const last = product.parts.at(-1);
  const hasControlPlane = group.some(({ member, parts }) =>
    getClusterParts(product, member).some((part) => {
      const observed = parts.get(part.name);
      return part !== last && (!observed || (observed.installed && !isVersionless(observed)));
    }),
  );
  const versionless = group.some(({ parts }) => isVersionless(parts.get(last?.name ?? '')));
  return {
    federated: group.length > 1,
    hasIndependentAgents: product.parts.length === 1 || (hasControlPlane && !versionless),
  };
}

function planCluster(
  planInput: PlanInput,
  observation: ClusterObservation,
  versionResolver: InstalledVersionResolver,
  topology: FederationTopology,
): ClusterPlan {
  const { product, spec } = planInput;
  const { member, unreachable, refusal } = observation;
  const parts = getClusterParts(product, member).map((part) => ({
    part,
    seen: observation.parts.get(part.name),
    installed: versionResolver.resolveVersion(observation, part),
  }));
  const byHash = product.parts.every(isHashDriven) ? planByHash(planInput, parts) : undefined;
  const partVersions =
    byHash?.partVersions ??
    parts.map(({ part, installed, seen: observed }) => ({
      ...toPartVersion(planInput, part, installed),
      follows: isVersionless(observed) || undefined,
    }));
  const records = new Map(parts.map(({ part, seen: observed }) => [part.name, observed?.record]));
  const basePlan: ClusterPlan = {
    member,
    records,
    partVersions,
    workItems: [],
    hasIndependentAgents: topology.hasIndependentAgents,
    refusals: [],
  };

  if (parts.length === 0)
    return { ...basePlan, skipped: `It has none of the roles of ${product.name}'s parts` };
  if (!member.managed) return { ...basePlan, skipped: 'It is unmanaged' };
  if (refusal) return { ...basePlan, refusals: [refusal] };
  const absent = parts.every(({ installed }) => installed.state === 'absent');
  if (absent && (!spec.install || byHash) && !unreachable)
    return { ...basePlan, skipped: `It does not run ${product.name}` };

  const awaited = parts
    .map(({ installed }) => installed)
    .find((item) => item.state === 'unknown' && item.unreachable);
  if (awaited?.state === 'unknown') {
    return {
      ...basePlan,
      unreachable: unreachable ?? `Its version follows another cluster's, and ${awaited.reason}`,
    };
  }

  const [lowest] = byHash ? [] : partVersions.flatMap(({ version }) => version ?? []).sort(compareVersions);
  // The last observation may be stale, so an unreachable cluster is evaluated once it is reachable.
  if (spec.from && lowest && !satisfiesRange(lowest, spec.from)) {
    return unreachable
      ? { ...basePlan, unreachable }
      : { ...basePlan, skipped: `It runs ${lowest}, which is outside "${spec.from}"` };
  }

  // A part whose path is refused has no hops. The other parts keep theirs, so that preflight checks them too.
  const refusals: Refusal[] = [];
  const partHops = byHash
    ? []
    : parts.flatMap(({ part, installed, seen: observed }) => {
        try {
          return computePartHops(planInput, part, installed, observed);
        } catch (error) {
          if (!(error instanceof RefusalError)) throw error;
          refusals.push(error.refusal, ...refuseMissingBase(planInput, installed));
          return [];
        }
      });
  const lastIndex = product.parts.length - 1;
  const isIndependent = (steps: PartStep[]): boolean =>
    !topology.federated || (topology.hasIndependentAgents && steps.every(({ index }) => index === lastIndex));
  const workItems = byHash?.workItems ?? buildWorkItems(planInput, partHops, isIndependent);
  // The last observation may be stale, so it does not justify a refusal.
  if (unreachable) return { ...basePlan, workItems: refusals.length > 0 ? [] : workItems, unreachable };

  const unhealthyReasons = parts.flatMap(
    ({ seen: observed }) => (observed && getUnhealthyReason(observed)) ?? [],
  );
  if (workItems.length + refusals.length === 0)
    return { ...basePlan, unverified: unhealthyReasons[0] && describeUnhealthyAtTarget(unhealthyReasons[0]) };
  if (!spec.allowUnhealthy)
    return {
      ...basePlan,
      workItems,
      refusals: [...refusals, ...unhealthyReasons.map(createUnhealthyRefusal)],
    };
  const warnings = unhealthyReasons.map((reason) => ({
    code: 'unhealthy',
    message: `Not healthy before the upgrade: ${reason}`,
  }));
  return { ...basePlan, workItems, refusals, warnings };
}

/** The refusal for an installed version with no merge base, which a refused path would otherwise hide. */
function refuseMissingBase({ catalog, target }: PlanInput, installed: InstalledVersion): Refusal[] {
  if (installed.state !== 'known' || compareVersions(installed.lowest, target) >= 0) return [];
  try {
    selectMergeBase(catalog, installed.lowest);
    return [];
  } catch (error) {
    if (!(error instanceof RefusalError)) throw error;
    return [error.refusal];
  }
}

/** Undefined for a part with an open hop, which is expected to be unhealthy. That hop verifies its health. */
export function getUnhealthyReason({ installed, health, record }: ObservedPart): string | undefined {
  if (!installed || health.state === 'healthy' || record?.open) return undefined;
  return health.message ?? `It is ${health.state}`;
}

export function describeUnhealthyAtTarget(reason: string): string {
  return `At the target, but not healthy: ${reason}`;
}

export function createUnhealthyRefusal(unhealthyReason: string): Refusal {
  const message = `Not healthy before the upgrade: ${unhealthyReason.replace(/\.$/, '')}. Fix it first or, if the upgrade fixes it, pass --allow-unhealthy.`;
  return { code: 'unhealthy', message };
}

function toPartVersion(
  { product, catalog }: PlanInput,
  part: Part,
  installed: InstalledVersion,
): PartVersion {
  const partFields = { part: part.name, index: product.parts.indexOf(part), maxSkew: part.maxSkew };
  if (installed.state !== 'known') {
    return { ...partFields, version: null, rank: installed.state === 'absent' ? null : UNKNOWN_RANK };
  }
  return { ...partFields, version: installed.lowest, rank: getMinorRank(catalog, installed.lowest) };
}

function computePartHops(
  planInput: PlanInput,
  part: Part,
  installed: InstalledVersion,
  observed: ObservedPart | undefined,
): PartHop[] {
  const { catalog, target, spec, product } = planInput;
  const createPartHop = (from: string | null, to: string): PartHop => ({
    part: part.name,
    index: product.parts.indexOf(part),
    from,
    to,
  });
  if (installed.state === 'absent') return spec.install ? [createPartHop(null, target)] : [];
  if (installed.state === 'unknown') {
    const message = `The installed version of ${product.name} cannot be read. ${installed.reason.replace(/\.?$/, '.')} Set it with --assume-version, or assumeVersion in the Product.`;
    throw new RefusalError({ code: 'unknown-version', message });
  }

  const { lowest, highest } = installed;
  // Refuses a downgrade of any one object.
  if (compareVersions(highest, target) > 0) computeUpgradePath(catalog, highest, target);
  const path =
    observed?.newest && isAtVersion(lowest, target)
      ? []
      : computeUpgradePath(catalog, lowest, target, observed?.updateRisks);
  if (path.length > 0) selectMergeBase(catalog, lowest);
  const partHops = path.map((to, index) => createPartHop(path[index - 1] ?? lowest, to));

  // Image tags cannot tell a finished hop from one that was never seen healthy. A later patch supersedes it.
  const open = observed?.record?.open;
  const unfinished =
    open &&
    (catalog.byOffers
      ? open.to
      : catalog.releases.find(({ version }) => isAtVersion(version, open.to))?.version);
  const superseded = path[0] !== undefined && compareMinors(path[0], lowest) === 0;
  if (!open || !unfinished || superseded || !isAtVersion(lowest, open.to)) return partHops;
  return [createPartHop(open.from, unfinished), ...partHops];
}
