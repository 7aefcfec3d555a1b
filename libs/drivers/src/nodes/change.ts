import type { KubeObject, NodePlan } from '#objects';

/** A Plan at the version of one hop. */
export interface ResolvedNodePlan {
  plan: NodePlan;
  version: string;
  hash: string;
}

export interface NodeUpgradeScope {
  product: string;
  /** Whether each node's kubelet must report the target version. */
  kubelet: boolean;
  resolvedPlans: ResolvedNodePlan[];
}

export interface NodesChange extends NodeUpgradeScope {
  mirrors: Record<string, string>;
  /** Supporting objects to create or update before the first node. */
  supportingObjects: { object: KubeObject; live?: KubeObject }[];
  /** The nodes that each Plan would upgrade, as of `read`. Only `check` uses it. */
  expected: { resolvedPlan: ResolvedNodePlan; nodes: KubeObject[] }[];
}
