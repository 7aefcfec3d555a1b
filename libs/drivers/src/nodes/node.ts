import { z } from 'zod';
import { formatLabelSelector } from '#apply';
import { formatList, parseSelector, type Selector } from '#model';
import {
  findStatusCondition,
  type KubeObject,
  type LabelSelector,
  type NodePlan,
  getValueAt,
} from '#objects';
import { matchesVersionName, isVersion } from '#versions';
import { getPlanLabel } from './names.js';

export const NODES = { apiVersion: 'v1', kind: 'Node' };
export const HOSTNAME = 'kubernetes.io/hostname';
export const CLAIM_ANNOTATION = 'fleetstep/upgrade';
const SERVER_ROLES = ['control-plane', 'controlplane', 'master', 'etcd'];

const claimSchema = z.object({
  product: z.string(),
  plan: z.string(),
  hash: z.string(),
  /** The deadline of the node's upgrade, in epoch milliseconds. */
  until: z.number(),
  /** Whether fleetstep cordoned the node. */
  cordoned: z.boolean().optional(),
  bootId: z.string().optional(),
  prepared: z.boolean().optional(),
  /** The upgrade Job, once it is created. */
  job: z.object({ name: z.string(), namespace: z.string() }).optional(),
  arrivedAt: z.number().optional(),
  /** An earlier attempt may have changed the node. */
  retried: z.boolean().optional(),
  failed: z.boolean().optional(),
});

/** Claims a node during its upgrade, so that any worker can resume it and no other Plan starts. */
export type NodeUpgradeAnnotation = z.infer<typeof claimSchema>;

/** Returns undefined if the annotation is missing or invalid. */
export function getClaim(node: KubeObject): NodeUpgradeAnnotation | undefined {
  const text = node.metadata.annotations?.[CLAIM_ANNOTATION];
  try {
    return text === undefined ? undefined : claimSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function getKubeletVersion(node: KubeObject): string {
  return String(getValueAt(node, 'status', 'nodeInfo', 'kubeletVersion') ?? '');
}

export function runsVersion(node: KubeObject, version: string): boolean {
  return isVersion(getKubeletVersion(node)) && matchesVersionName(getKubeletVersion(node), version);
}

export function getBootId(node: KubeObject): string {
  return String(getValueAt(node, 'status', 'nodeInfo', 'bootID') ?? '');
}

export function isReady(node: KubeObject): boolean {
  return findStatusCondition(node, 'Ready')?.status === 'True';
}

export function isCordoned(node: KubeObject): boolean {
  return getValueAt(node, 'spec', 'unschedulable') === true;
}

export function isServer({ metadata: { labels = {} } }: KubeObject): boolean {
  return SERVER_ROLES.some((role) => `node-role.kubernetes.io/${role}` in labels);
}

/** `k3s` or `rke2`, and empty for any other Kubernetes. */
export function getDistribution(version: string): string {
  return /[-+](k3s|rke2)/.exec(version)?.[1] ?? '';
}

export function getAppliedHash(node: KubeObject, plan: NodePlan): string | undefined {
  return node.metadata.labels?.[getPlanLabel(plan.metadata.name)];
}

function isDisabled(node: KubeObject, plan: NodePlan): boolean {
  return getAppliedHash(node, plan) === 'disabled';
}

const selectorCache = new WeakMap<LabelSelector, Selector>();

export function matchesSelector(selector: LabelSelector, { metadata }: KubeObject): boolean {
  const predicate = selectorCache.get(selector) ?? parseSelector(formatLabelSelector(selector));
  selectorCache.set(selector, predicate);
  return predicate(metadata.labels);
}

/** Whether the Plan matches `node`, disabled or not. A Plan without `nodeSelector` or `concurrency` matches none. */
export function matchesPlan({ spec: { nodeSelector, concurrency } }: NodePlan, node: KubeObject): boolean {
  return (
    !!concurrency &&
    !!nodeSelector &&
    HOSTNAME in (node.metadata.labels ?? {}) &&
    matchesSelector(nodeSelector, node)
  );
}

export function selectsNode(plan: NodePlan, node: KubeObject): boolean {
  return matchesPlan(plan, node) && !isDisabled(node, plan);
}

export function isOptedOut(plans: NodePlan[], node: KubeObject): boolean {
  return plans.some((plan) => isDisabled(node, plan)) && !plans.some((plan) => selectsNode(plan, node));
}

const MAX_LISTED_NAMES = 10;

export function formatNames(objects: KubeObject[]): string {
  return formatList(
    objects.map(({ metadata }) => metadata.name),
    MAX_LISTED_NAMES,
  );
}

export function describeVersions(nodes: KubeObject[]): string {
  return formatList(
    nodes.map((node) => `${node.metadata.name} runs ${getKubeletVersion(node)}`),
    MAX_LISTED_NAMES,
  );
}
