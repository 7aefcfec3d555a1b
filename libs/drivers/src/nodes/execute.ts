import { setMaxListeners } from 'node:events';
import { hasStatus, type KubeReader } from '#kube';
import { getDisplayName, type KubeObject, getNextPlanOpening } from '#objects';
import type { ExecuteOptions, HopFailure, ExecuteResult } from '../driver.js';
import {
  type NodeBatch,
  computeBatches,
  findSkippedNodes,
  needsUpgrade,
  getRequiredAction,
  findActiveClaim,
} from './batches.js';
import type { NodesChange, ResolvedNodePlan } from './change.js';
import { getClaim, describeVersions, formatNames, NODES, runsVersion } from './node.js';
import { upgradeNode } from './upgrade-node.js';

const POLL_INTERVAL_MS = 5000;
const MAX_LISTED_NODES = 3;

type StopResult = Extract<ExecuteResult, { state: 'failed' | 'suspended' }>;

/**
 * Runs one batch per call; progress is stored on the nodes. If `cursor` is set, the supporting objects are already
 * written. It lists the nodes that this attempt has observed at the target version.
 */
export async function executeNodeChange(
  reader: KubeReader,
  change: NodesChange,
  attempt: ExecuteOptions,
): Promise<ExecuteResult> {
  const { signal, phase, cursor } = attempt;
  if (phase === 'settle') return { state: 'healthy' };
  const nodes = await reader.listAll(NODES, { signal });
  const upgradedNames = new Set(cursor as string[] | undefined);
  const version = change.resolvedPlans[0]?.version ?? '';
  // Upgrading a reverted node again would override the revert, and could loop forever.
  const reverted = nodes.filter(
    (node) => upgradedNames.has(node.metadata.name) && needsUpgrade(change, node),
  );
  if (reverted.length > 0)
    return {
      state: 'failed',
      reason: `Reverted after the upgrade to ${version}: ${describeVersions(reverted)}`,
    };

  const batches = computeBatches(change, nodes);
  const [batch] = batches;
  if (!batch) return getFinalResult(change, nodes);

  const foreign = nodes.find((node) => (getClaim(node)?.product ?? change.product) !== change.product);
  if (foreign && !batch.nodes.some((node) => findActiveClaim(change, batch.resolvedPlan, node)))
    return suspendForClaim(foreign);
  if (!cursor && !(await writeSupportingObjects(change, attempt))) return { state: 'stale' };

  const remainingCount = new Set(batches.flatMap((pendingBatch) => pendingBatch.nodes)).size;
  const stop = await runBatch(reader, change, batch, attempt, remainingCount);
  if (change.kubelet) for (const { metadata } of batch.nodes) upgradedNames.add(metadata.name);
  return stop ?? { state: 'working', cursor: [...upgradedNames] };
}

function getFinalResult(change: NodesChange, nodes: KubeObject[]): ExecuteResult {
  const { unselected } = findSkippedNodes(change, nodes);
  const version = change.resolvedPlans[0]?.version ?? '';
  if (unselected.length === 0) {
    return !change.kubelet || nodes.some((node) => runsVersion(node, version))
      ? { state: 'healthy' }
      : {
          state: 'unverified',
          reason: `No node runs ${version}: ${describeVersions(nodes) || 'the cluster has no nodes'}`,
        };
  }
  const reason = `Still on an older version, since no Plan selects them: ${formatNames(unselected)}. Select them in a Plan, or upgrade them manually, and retry`;
  return { state: 'unverified', reason };
}

function suspendForClaim(node: KubeObject): StopResult {
  const claim = getClaim(node);
  const reason = `Waiting for the Plan ${claim?.plan} of ${claim?.product} to finish ${getDisplayName(node)}`;
  return { state: 'suspended', wait: { reason, until: Date.now() + POLL_INTERVAL_MS } };
}

/** Returns false if an object has changed since it was read. */
async function writeSupportingObjects(
  { supportingObjects }: NodesChange,
  { writer, signal }: ExecuteOptions,
): Promise<boolean> {
  try {
    for (const { object, live } of supportingObjects)
      await writer[live ? 'update' : 'create'](object, { signal });
    return true;
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    return false;
  }
}

/** Returns a `suspended` result if no further node may start now. */
async function checkStartConditions(
  { plan }: ResolvedNodePlan,
  { batchGate }: ExecuteOptions,
): Promise<StopResult | undefined> {
  if (batchGate && !(await batchGate.canStart())) return { state: 'suspended' };
  const now = Date.now();
  const until = plan.spec.window ? getNextPlanOpening(plan.spec.window, now) : now;
  const reason = `Waiting for the window of the Plan ${plan.metadata.name}`;
  return until > now ? { state: 'suspended', wait: { reason, until } } : undefined;
}

/** After a failure or a suspension no further node starts, and the running ones finish. */
async function runBatch(
  reader: KubeReader,
  change: NodesChange,
  { resolvedPlan, nodes }: NodeBatch,
  attempt: ExecuteOptions,
  total: number,
): Promise<StopResult | undefined> {
  const { writer, timeout, batchGate } = attempt;
  const abortController = new AbortController();
  const signal = AbortSignal.any([attempt.signal, abortController.signal]);
  setMaxListeners(0, signal);
  const activities = new Map<string, string>();
  const failures: HopFailure[] = [];
  let suspension: StopResult | undefined;
  let remainingCount = total;

  const processNode = async (listed: KubeObject): Promise<void> => {
    const resumed = findActiveClaim(change, resolvedPlan, listed) !== undefined;
    if (!resumed && (suspension || failures.length > 0)) return;
    const node = await reader.get(listed, { signal });
    const action = node && getRequiredAction(change, resolvedPlan, node);
    if (!node || !action) return void remainingCount--;
    if (action === 'job' && !resumed) {
      const blocked = await checkStartConditions(resolvedPlan, attempt);
      suspension ??= blocked;
      if (suspension || failures.length > 0) return;
    }
    const { name } = node.metadata;
    const reportProgress = (activity: string): void => {
      activities.set(name, activity);
      attempt.report(formatProgress(activities, remainingCount));
    };
    const startedAt = Date.now();
    reportProgress('starting');
    const deadline = startedAt + timeout;
    const failure = await upgradeNode({
      reader,
      writer,
      signal,
      change,
      resolvedPlan,
      node,
      timeout,
      deadline,
      reportProgress,
    });
    activities.delete(name);
    remainingCount--;
    if (failure) failures.push(failure);
    else if (action === 'job' && !resumed) await batchGate?.recordDuration(Date.now() - startedAt);
  };

  const queue = nodes.values();
  const concurrency = Math.min(nodes.length, resolvedPlan.plan.spec.concurrency || 1);
  const workers = Array.from({ length: concurrency }, async () => {
    try {
      for (const node of queue) await processNode(node);
    } catch (error) {
      abortController.abort(error);
    }
  });
  await Promise.all(workers);
  signal.throwIfAborted();
  return failures.length > 0 ? { state: 'failed', ...combineFailures(failures) } : suspension;
}

function formatProgress(activities: Map<string, string>, remainingCount: number): string {
  const lines = [...activities].slice(0, MAX_LISTED_NODES).map(([name, activity]) => `${name}: ${activity}`);
  const more =
    activities.size > MAX_LISTED_NODES ? [`${activities.size - MAX_LISTED_NODES} more in progress`] : [];
  return [`${remainingCount} ${remainingCount === 1 ? 'node' : 'nodes'} to go`, ...lines, ...more].join('; ');
}

function combineFailures(failures: HopFailure[]): HopFailure {
  const listed = failures.slice(0, MAX_LISTED_NODES);
  const more =
    failures.length > MAX_LISTED_NODES ? [`${failures.length - MAX_LISTED_NODES} more nodes failed`] : [];
  return {
    reason: [...listed.map(({ reason }) => reason), ...more].join('. '),
    detail: listed.flatMap(({ detail }) => detail ?? []).join('\n') || undefined,
  };
}
