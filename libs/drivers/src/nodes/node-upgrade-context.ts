import { retryOnConflict, type ResourceQuery, type KubeReader, type KubeWriter } from '#kube';
import { getDisplayName, type KubeObject, type ObjectIdentity } from '#objects';
import type { HopFailure } from '../driver.js';
import type { NodesChange, ResolvedNodePlan } from './change.js';
import { CLAIM_ANNOTATION, type NodeUpgradeAnnotation, getClaim } from './node.js';

const MAX_WRITE_ATTEMPTS = 20;

/** One Plan on one node. */
export interface NodeUpgradeContext {
  reader: KubeReader;
  writer: KubeWriter;
  signal: AbortSignal;
  change: NodesChange;
  resolvedPlan: ResolvedNodePlan;
  /** As last observed. */
  node: KubeObject;
  /** The timeout for this node in milliseconds, and the epoch time at which it expires. */
  timeout: number;
  deadline: number;
  reportProgress(activity: string): void;
}

/** Fails the upgrade of one node. */
export class NodeUpgradeError extends Error {
  constructor(
    readonly failure: HopFailure,
    /** The upgrade's container has certainly not run. */
    readonly isNodeUnmodified = false,
  ) {
    super(failure.reason);
  }
}

export function toResourceQuery({
  apiVersion,
  kind,
  metadata: { name, namespace },
}: ObjectIdentity): ResourceQuery {
  return { apiVersion, kind, name, namespace };
}

export function getWaitOptions({ deadline, signal }: NodeUpgradeContext): {
  timeout: number;
  signal: AbortSignal;
} {
  return { timeout: Math.max(0, deadline - Date.now()), signal };
}

export interface NodePatch {
  /** Null removes the annotation. */
  claim: NodeUpgradeAnnotation | null;
  unschedulable?: boolean;
  labels?: Record<string, string>;
}

/** Patches the claim and the cordon in one write, so that a crash cannot leave them inconsistent. */
export function patchNode(
  context: NodeUpgradeContext,
  buildPatch: (node: KubeObject) => NodePatch,
): Promise<void> {
  const { reader, writer, signal } = context;
  return retryOnConflict(
    async (attempt) => {
      const live = attempt === 1 ? context.node : await reader.get(context.node, { signal });
      if (!live)
        throw new NodeUpgradeError({ reason: `${getDisplayName(context.node)} has left the cluster` });
      context.node = live;
      const { claim, unschedulable, labels } = buildPatch(live);
      const patch = {
        metadata: { labels, annotations: { [CLAIM_ANNOTATION]: claim && JSON.stringify(claim) } },
        ...(unschedulable !== undefined && { spec: { unschedulable: unschedulable || null } }),
      };
      context.node = await writer.patch(live, patch, { signal });
    },
    { maxAttempts: MAX_WRITE_ATTEMPTS, statuses: [404, 409] },
  );
}

export function updateClaim(
  context: NodeUpgradeContext,
  updates: Partial<NodeUpgradeAnnotation>,
): Promise<void> {
  return patchNode(context, (node) => {
    const claim = getClaim(node);
    return { claim: claim ? { ...claim, ...updates } : null };
  });
}

/** Returns the patch that uncordons `node`, if fleetstep cordoned it. */
export function buildUncordonPatch(node: KubeObject): Pick<NodePatch, 'unschedulable'> {
  return getClaim(node)?.cordoned ? { unschedulable: false } : {};
}
