import type { KubeObject } from '#objects';
import { compareVersions, isVersion } from '#versions';
import type { NodeUpgradeScope, ResolvedNodePlan } from './change.js';
import {
  getClaim,
  getDistribution,
  isOptedOut,
  isReady,
  isServer,
  getKubeletVersion,
  getAppliedHash,
  selectsNode,
  type NodeUpgradeAnnotation,
} from './node.js';

/** Nodes that one Plan may upgrade concurrently. Batches run sequentially, so their concurrency does not add up. */
export interface NodeBatch {
  resolvedPlan: ResolvedNodePlan;
  nodes: KubeObject[];
}

export function isKubeletOlder(node: KubeObject, version: string): boolean {
  const current = getKubeletVersion(node);
  return !isVersion(current) || compareVersions(current, version) < 0;
}

/** Returns the node's claim if it is for this product, Plan and hash, and has not failed. */
export function findActiveClaim(
  { product }: NodeUpgradeScope,
  { plan, hash }: ResolvedNodePlan,
  node: KubeObject,
): NodeUpgradeAnnotation | undefined {
  const claim = getClaim(node);
  const isSameRun = claim?.product === product && claim.plan === plan.metadata.name && claim.hash === hash;
  return isSameRun && !claim.failed ? claim : undefined;
}

/** One distribution's binary would break a node of another distribution. */
function isTargetNode(
  { kubelet }: NodeUpgradeScope,
  { plan, version }: ResolvedNodePlan,
  node: KubeObject,
): boolean {
  return (
    selectsNode(plan, node) &&
    (!kubelet || getDistribution(getKubeletVersion(node)) === getDistribution(version))
  );
}

/** Whether a Plan selects `node`, and its kubelet is older than that Plan's version. */
export function needsUpgrade(scope: NodeUpgradeScope, node: KubeObject): boolean {
  return scope.resolvedPlans.some(
    (resolvedPlan) => isTargetNode(scope, resolvedPlan, node) && isKubeletOlder(node, resolvedPlan.version),
  );
}

/** `job`: the node needs an upgrade. `label`: it already runs the version, and only needs to be Ready and labeled. */
export function getRequiredAction(
  scope: NodeUpgradeScope,
  resolvedPlan: ResolvedNodePlan,
  node: KubeObject,
): 'job' | 'label' | undefined {
  if (findActiveClaim(scope, resolvedPlan, node)) return 'job';
  if (!isTargetNode(scope, resolvedPlan, node)) return undefined;
  const hasPlanHash = getAppliedHash(node, resolvedPlan.plan) === resolvedPlan.hash;
  const claim = getClaim(node);
  const claimed = claim?.product === scope.product && claim.plan === resolvedPlan.plan.metadata.name;
  if (!scope.kubelet) return hasPlanHash && !claimed ? undefined : 'job';
  if (isKubeletOlder(node, resolvedPlan.version)) return 'job';
  const ahead = compareVersions(getKubeletVersion(node), resolvedPlan.version) > 0;
  return claimed || (!ahead && !(hasPlanHash && isReady(node))) ? 'label' : undefined;
}

/** Returns the remaining batches in order: servers before agents in a kubelet upgrade, then by Plan. */
export function computeBatches(scope: NodeUpgradeScope, nodes: KubeObject[]): NodeBatch[] {
  const tiers = scope.kubelet ? [nodes.filter(isServer), nodes.filter((node) => !isServer(node))] : [nodes];
  // A node that is already out of service counts against `concurrency` in any case, so it goes first.
  const getPriority = (node: KubeObject): number => (getClaim(node) ? 0 : isReady(node) ? 2 : 1);
  const batches = tiers.flatMap((tier): NodeBatch[] =>
    scope.resolvedPlans.map((resolvedPlan) => ({
      resolvedPlan,
      nodes: tier
        .filter((node) => getRequiredAction(scope, resolvedPlan, node))
        .sort((a, b) => getPriority(a) - getPriority(b)),
    })),
  );
  const running = batches.map(({ resolvedPlan, nodes: current }): NodeBatch => ({
    resolvedPlan,
    nodes: current.filter((node) => findActiveClaim(scope, resolvedPlan, node)),
  }));
  const pending = batches.filter((batch) => batch.nodes.length > 0);
  const resumed = running.find((batch) => batch.nodes.length > 0);
  return resumed && resumed.resolvedPlan !== pending[0]?.resolvedPlan ? [resumed, ...pending] : pending;
}

/** Finds the nodes that will stay on an older version: those that no Plan selects, and those that opted out. */
export function findSkippedNodes(
  scope: NodeUpgradeScope,
  nodes: KubeObject[],
): { unselected: KubeObject[]; optedOut: KubeObject[] } {
  const plans = scope.resolvedPlans.map(({ plan }) => plan);
  const version = scope.resolvedPlans[0]?.version ?? '';
  const skipped = nodes.filter(
    (node) =>
      scope.kubelet &&
      isKubeletOlder(node, version) &&
      !scope.resolvedPlans.some((resolvedPlan) => isTargetNode(scope, resolvedPlan, node)),
  );
  return {
    unselected: skipped.filter((node) => !isOptedOut(plans, node)),
    optedOut: skipped.filter((node) => isOptedOut(plans, node)),
  };
}
