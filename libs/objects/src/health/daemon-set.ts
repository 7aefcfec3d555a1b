import { type KubeObject, getRecordsAt, getValueAt } from '../object.js';
import { isOwnedBy } from './pods.js';
import { findStatusCondition, getCountAt, type HealthStatus } from './status.js';
import { getOnDeleteReason, assessReplicaCounts } from './workloads.js';

export interface DaemonSetSnapshot {
  daemonSet: KubeObject;
  pods: KubeObject[];
  nodes: KubeObject[];
  /** The `controller-revision-hash` of the current template. After a rollback only this identifies updated pods. */
  revisionHash?: string;
  /** A node that stopped being Ready after this time (epoch) is still assessed: the release may be the cause. */
  sinceMs: number;
  /** Whether an unfinished rollout is that of an upgrade, which may have started before `sinceMs`. */
  isUpgrade: boolean;
  nowMs: number;
}

export interface DaemonSetAssessment {
  status: HealthStatus;
  /** Names of the nodes that are not Ready and are excluded from `status`. */
  skippedNodes: string[];
  /** The pods on all other nodes. */
  assessedPods: KubeObject[];
  /** Old pods to replace now. Empty unless the skipped nodes exhaust the controller's update budget. */
  podsToReplace: KubeObject[];
  /** Set if the update strategy surges: an updated pod, from which to copy what the controller adds to pods. */
  surgeModel?: KubeObject;
}

/** A DaemonSet's pods on one node. `updated` and `old` exclude terminating pods. */
interface NodePods {
  name: string;
  node?: KubeObject;
  all: KubeObject[];
  updated: KubeObject[];
  old: KubeObject[];
}

export function isNodeReady(node: KubeObject): boolean {
  return findStatusCondition(node, 'Ready')?.status === 'True';
}

/** Assesses a DaemonSet by its pods on Ready nodes. Undefined if no node is skipped, or if every node would be. */
export function assessDaemonSet(snapshot: DaemonSetSnapshot): DaemonSetAssessment | undefined {
  const { daemonSet, nowMs } = snapshot;
  const groups = groupPodsByNode(snapshot);
  const hasOldPods = groups.some(({ node, old }) => node && isNodeReady(node) && old.length > 0);
  const { skipped = [], judged: assessed = [] } = Object.groupBy(groups, (group) =>
    shouldSkipNode(group, snapshot, hasOldPods) ? 'skipped' : 'judged',
  );
  if (skipped.length === 0 || assessed.length === 0) return undefined;

  const minReadyMs = 1000 * getCountAt(daemonSet, 'spec', 'minReadySeconds');
  const isAvailable = (pod: KubeObject): boolean => isPodAvailable(pod, minReadyMs, nowMs);
  const isServed = ({ updated, old }: NodePods): boolean => [...updated, ...old].some(isAvailable);
  // Between a pod's deletion and its replacement, only the status shows that its node needs one.
  const nodeCount =
    getCountAt(daemonSet, 'status', 'desiredNumberScheduled') +
    getCountAt(daemonSet, 'status', 'numberMisscheduled');
  const missingCount = Math.max(0, nodeCount - groups.filter(({ node }) => node).length);
  const updatedCount = assessed.filter(({ updated }) => updated.length > 0).length;
  const status = assessReplicaCounts(daemonSet, {
    desired: assessed.length + missingCount,
    updated: updatedCount,
    present: updatedCount + assessed.flatMap(({ old }) => old).length,
    available: assessed.filter(isServed).length,
    blockedReason: getOnDeleteReason(daemonSet),
  });

  // The controller charges each node that is unavailable, or surging, to its budget, whether it is Ready or not.
  const maxSurge = getUpdateBudget(daemonSet, 'maxSurge');
  const budget = maxSurge || getUpdateBudget(daemonSet, 'maxUnavailable') || 1;
  const isSurging = ({ updated, old }: NodePods): boolean => updated.length > 0 && old.length > 0;
  const blocking = skipped.filter((group) =>
    maxSurge > 0 ? isSurging(group) : isSurging(group) || (group.old.length === 0 && !isServed(group)),
  );
  const isStalled = blocking.length >= budget && !getOnDeleteReason(daemonSet);
  const busyCount = missingCount + assessed.filter((group) => isSurging(group) || !isServed(group)).length;
  const candidates = assessed.flatMap(({ updated, old }) =>
    updated.length > 0 ? [] : old.filter(isAvailable),
  );
  return {
    status,
    skippedNodes: skipped.filter(({ node }) => node).map(({ name }) => name),
    assessedPods: assessed.flatMap(({ all }) => all),
    podsToReplace: isStalled ? candidates.slice(0, Math.max(0, budget - busyCount)) : [],
    surgeModel: maxSurge > 0 ? blocking[0]?.updated[0] : undefined,
  };
}

/** The pod that the controller would create next to `oldPod`, if its surge budget allowed. */
export function createSurgePod(daemonSet: KubeObject, model: KubeObject, oldPod: KubeObject): KubeObject {
  const { generateName, namespace, labels, ownerReferences } = model.metadata;
  const template = getValueAt(daemonSet, 'spec', 'template') as KubeObject;
  const matchFields = [{ key: 'metadata.name', operator: 'In', values: [getNodeName(oldPod)] }];
  const affinity = {
    ...(getValueAt(template, 'spec', 'affinity') as object),
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchFields }] },
    },
  };
  const revisionLabels = Object.entries(labels ?? {}).filter(([key]) =>
    ['controller-revision-hash', 'pod-template-generation'].includes(key),
  );
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      ...template.metadata,
      name: '',
      generateName,
      namespace,
      labels: { ...template.metadata.labels, ...Object.fromEntries(revisionLabels) },
      ownerReferences,
    },
    spec: { ...(template.spec as object), affinity, tolerations: getValueAt(model, 'spec', 'tolerations') },
  };
}

/** Sorted by node name, so that repeated assessments choose the same pods. */
function groupPodsByNode({ daemonSet, pods, nodes, revisionHash }: DaemonSetSnapshot): NodePods[] {
  const nodesByName = new Map(nodes.map((node) => [node.metadata.name, node]));
  const generation = daemonSet.metadata.annotations?.['deprecated.daemonset.template.generation'];
  const isUpdated = ({ metadata: { labels = {} } }: KubeObject): boolean =>
    labels['pod-template-generation'] === generation ||
    (revisionHash !== undefined && labels['controller-revision-hash'] === revisionHash);
  const owned = pods.filter((pod) => isOwnedBy(pod, daemonSet));
  return [...Map.groupBy(owned, getNodeName)]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([name, all]) => {
      const active = all.filter(({ metadata }) => !metadata.deletionTimestamp);
      const [updated, old] = [active.filter(isUpdated), active.filter((pod) => !isUpdated(pod))];
      return { name, node: nodesByName.get(name), all, updated, old };
    });
}

/** A pod that is not bound yet names its node in the affinity that the controller gave it. */
function getNodeName(pod: KubeObject): string {
  const required = ['spec', 'affinity', 'nodeAffinity', 'requiredDuringSchedulingIgnoredDuringExecution'];
  const [term] = getRecordsAt(pod, ...required, 'nodeSelectorTerms');
  return String(getValueAt(pod, 'spec', 'nodeName') ?? getValueAt(term, 'matchFields', 0, 'values', 0) ?? '');
}

/** A network or storage agent can take its own node down. Skipping that node would spread the failure. */
function shouldSkipNode(
  { node, updated }: NodePods,
  { sinceMs, isUpgrade }: DaemonSetSnapshot,
  hasOldPods: boolean,
): boolean {
  if (!node) return true;
  if (isNodeReady(node)) return false;
  const notReadyAtMs = getReadyTransitionMs(node);
  const startedBeforeFailure = ({ status }: KubeObject): boolean =>
    Date.parse(String(getValueAt(status, 'startTime'))) <= notReadyAtMs;
  return !(notReadyAtMs > sinceMs || (isUpgrade && hasOldPods && updated.some(startedBeforeFailure)));
}

/** NaN if the Ready condition has no time. */
function getReadyTransitionMs(object: KubeObject): number {
  return Date.parse(findStatusCondition(object, 'Ready')?.lastTransitionTime ?? '');
}

function isPodAvailable(pod: KubeObject, minReadyMs: number, nowMs: number): boolean {
  if (findStatusCondition(pod, 'Ready')?.status !== 'True') return false;
  return minReadyMs === 0 || getReadyTransitionMs(pod) + minReadyMs < nowMs;
}

/** A percentage is of the desired pod count, rounded up. */
function getUpdateBudget(daemonSet: KubeObject, field: 'maxSurge' | 'maxUnavailable'): number {
  const value = getValueAt(daemonSet, 'spec', 'updateStrategy', 'rollingUpdate', field) ?? 0;
  if (typeof value !== 'string') return Number(value);
  return Math.ceil((parseInt(value) * getCountAt(daemonSet, 'status', 'desiredNumberScheduled')) / 100);
}
