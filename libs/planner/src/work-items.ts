import type { WorkItem, PartStep } from '#scheduler';
import { compareVersions, getMinorRank } from '#versions';
import type { PlanInput } from './types.js';

/** One part's hop. */
export interface PartHop {
  part: string;
  index: number;
  from: string | null;
  to: string;
}

/** Whether a cluster upgrades these parts independently of other clusters, in one work item. */
type IndependencePredicate = (steps: PartStep[]) => boolean;

/** Groups a cluster's part hops into work items, in execution order. */
export function buildWorkItems(
  { catalog, product }: PlanInput,
  partHops: PartHop[],
  isIndependent: IndependencePredicate,
): WorkItem[] {
  const versions = [...new Set(partHops.map(({ to }) => to))].sort(compareVersions);
  return versions.flatMap((to): WorkItem[] => {
    const steps = partHops
      .filter((partHop) => partHop.to === to)
      .map(({ part, index, from }) => ({
        part,
        index,
        from,
        fromRank: from ? getMinorRank(catalog, from) : null,
      }));
    const release = catalog.byOffers
      ? getMinorRank(catalog, to)
      : catalog.releases.findIndex(({ version }) => version === to);
    const orderStride = product.parts.length + 1;
    const createWorkItem = (
      phase: WorkItem['phase'],
      partSteps: PartStep[],
      offset = partSteps[0]?.index ?? 0,
    ): WorkItem => ({
      phase,
      steps: partSteps,
      to,
      rank: getMinorRank(catalog, to),
      release,
      order: release * orderStride + offset,
    });
    if (isIndependent(steps)) return [createWorkItem('both', steps)];
    return [
      ...steps.map((step) => createWorkItem('apply', [step])),
      createWorkItem('settle', steps, orderStride - 1),
    ];
  });
}
