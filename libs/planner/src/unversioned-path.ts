import type { Part } from '#model';
import type { WorkItem, PartVersion } from '#scheduler';
import type { ClusterPlan, PlanInput } from './types.js';
import type { InstalledVersion } from './installed-version.js';

/** A placeholder for a node's previous version, which cannot be derived from its hash. */
const UNKNOWN_PREVIOUS_VERSION = 'earlier';

/**
 * Node Plans without a Kubernetes version have no intermediate releases: each cluster with matching nodes gets one
 * work item, directly to the target. Preparing it shows whether any node is missing the hash.
 */
export function planByHash(
  { product, target }: PlanInput,
  parts: { part: Part; installed: InstalledVersion }[],
): Pick<ClusterPlan, 'partVersions' | 'workItems'> {
  const partVersions = parts
    .filter(({ installed }) => installed.state !== 'absent')
    .map(({ part, installed }): PartVersion => ({
      part: part.name,
      index: product.parts.indexOf(part),
      maxSkew: part.maxSkew,
      version: installed.state === 'known' ? installed.lowest : null,
      rank: 0,
    }));
  const steps = partVersions.map(({ part, index, version }) => ({
    part,
    index,
    from: version === null || version === target ? UNKNOWN_PREVIOUS_VERSION : version,
    fromRank: 0,
  }));
  const workItem: WorkItem = { phase: 'both', steps, to: target, rank: 0, release: 0, order: 0 };
  return { partVersions, workItems: steps.length > 0 ? [workItem] : [] };
}

/** A cluster whose nodes all have the hash is up to date, and must not count as a canary. */
export function withoutNoOpWorkItems({ target }: PlanInput, clusterPlan: ClusterPlan): ClusterPlan {
  const previews = [...(clusterPlan.previews?.values() ?? [])];
  if (previews.length === 0 || previews.some(({ rounds }) => rounds !== 0)) return clusterPlan;
  return {
    ...clusterPlan,
    workItems: [],
    partVersions: clusterPlan.partVersions.map((item) => ({ ...item, version: target })),
  };
}
