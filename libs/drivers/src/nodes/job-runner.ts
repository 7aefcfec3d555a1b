import { diagnoseFailure, buildPodQuery } from '#apply';
import { hasStatus } from '#kube';
import { formatDuration } from '#model';
import { getDisplayName, type KubeObject, type ObjectIdentity, findPodFailure } from '#objects';
import type { HopFailure } from '../driver.js';
import { getClaim } from './node.js';
import {
  NodeUpgradeError,
  toResourceQuery,
  type NodeUpgradeContext,
  getWaitOptions,
} from './node-upgrade-context.js';
import {
  hasImagePullFailure,
  hasNotStarted,
  getUpgradeStatus,
  getJobOutcome,
  type NodeSnapshot,
  type NodeUpgradeStatus,
} from './upgrade-status.js';

/** The grace period after a Job fails, in case the node is only restarting. */
const GRACE_PERIOD = { maxMs: 30_000, timeoutFraction: 1 / 4, recheckIntervalMs: 500 };

export function toJobIdentity(metadata: ObjectIdentity['metadata']): ObjectIdentity {
  return { apiVersion: 'batch/v1', kind: 'Job', metadata };
}

/** Waits for the Job of an earlier attempt to finish, and deletes it. */
export async function deletePreviousJob(
  context: NodeUpgradeContext,
  identity: ObjectIdentity,
): Promise<void> {
  const found = await context.reader.until(
    [toResourceQuery(identity)],
    ([jobs]) => {
      const job = jobs?.[0];
      if (!job || getJobOutcome(job)) return { job };
      context.reportProgress('waiting for the Job of an earlier attempt');
      return undefined;
    },
    getWaitOptions(context),
  );
  if (!found) {
    const reason = `${getDisplayName(identity)}, of an earlier attempt, still runs. Wait for it to finish, or delete it`;
    throw new NodeUpgradeError({ reason });
  }
  if (found.job) await deleteJob(context, found.job);
}

export async function ensureJob(
  { reader, writer, signal }: NodeUpgradeContext,
  job: KubeObject,
): Promise<KubeObject> {
  try {
    return (await reader.get(job, { signal })) ?? (await writer.create(job, { signal }));
  } catch (error) {
    // A create that was retried after a transient error conflicts with its own first attempt.
    const created = hasStatus(error, 409) && (await reader.get(job, { signal }));
    if (!created) throw error;
    return created;
  }
}

export async function runPrepare(context: NodeUpgradeContext, expected: KubeObject): Promise<void> {
  const created = await ensureJob(context, expected);
  let snapshot: NodeSnapshot = { node: context.node, job: created, pods: [] };
  await context.reader.until(
    [toResourceQuery(created), buildPodQuery(created)],
    ([jobs, pods = []]) => {
      const job = jobs?.[0];
      snapshot = { node: context.node, job, pods };
      return !job || getJobOutcome(job) || hasImagePullFailure(pods) || undefined;
    },
    getWaitOptions(context),
  );
  const outcome = snapshot.job && getJobOutcome(snapshot.job);
  if (outcome === 'Complete') return;
  const failure = await describeJobFailure(
    context,
    snapshot,
    outcome ? 'its prepare failed' : 'its prepare did not finish',
  );
  if (!outcome) await deleteJob(context, created);
  throw new NodeUpgradeError(failure, true);
}

/** Resolves when the node is upgraded and Ready. `found` is undefined if the Job was created and then deleted. */
export async function waitForUpgrade(
  context: NodeUpgradeContext,
  found: KubeObject | undefined,
): Promise<void> {
  const expected = {
    version: context.change.kubelet ? context.resolvedPlan.version : undefined,
    bootId: getClaim(context.node)?.bootId,
  };
  const gracePeriodMs = Math.min(GRACE_PERIOD.maxMs, context.timeout * GRACE_PERIOD.timeoutFraction);
  let graceStartedAt: number | undefined;
  let last: { snapshot: NodeSnapshot; status: NodeUpgradeStatus } | undefined;
  await context.reader.until(
    [toResourceQuery(context.node), ...(found ? [toResourceQuery(found), buildPodQuery(found)] : [])],
    ([nodes, jobs, pods = []]) => {
      const [node, job] = [nodes?.[0], jobs?.[0]];
      // Some upgrades register the node anew.
      if (!node) return undefined;
      const snapshot = { node: (context.node = node), job, pods };
      const status = getUpgradeStatus(snapshot, expected);
      last = { snapshot, status };
      if (status.state === 'arrived' || status.state === 'failed') return true;
      context.reportProgress(status.reason);
      graceStartedAt = status.state === 'doubtful' ? (graceStartedAt ?? Date.now()) : undefined;
      return Date.now() - (graceStartedAt ?? Infinity) >= gracePeriodMs || undefined;
    },
    { ...getWaitOptions(context), recheckIntervalMs: GRACE_PERIOD.recheckIntervalMs },
  );
  if (!last) throw new NodeUpgradeError({ reason: 'it has left the cluster' });
  const { snapshot, status } = last;
  if (status.state === 'arrived' || status.state === 'lingering') return;

  const reason =
    status.state === 'waiting' ? `${status.reason} after ${formatDuration(context.timeout)}` : status.reason;
  const failure = await describeJobFailure(context, snapshot, reason);
  // If not deleted, the Job could start later, when the node is back in service.
  const untouched = hasNotStarted(snapshot);
  if (untouched && snapshot.job) await deleteJob(context, snapshot.job);
  throw new NodeUpgradeError(failure, untouched);
}

/** Describes the failure, with the Job's events and last log lines. */
async function describeJobFailure(
  { reader, signal }: NodeUpgradeContext,
  { job, pods }: NodeSnapshot,
  reason: string,
): Promise<HopFailure> {
  if (!job) return { reason };
  const [pod] = pods;
  const podFailure = pod && findPodFailure(pod);
  const container = job.metadata.name.startsWith('prepare') ? 'prepare' : 'upgrade';
  const runningPod = pod && { pod, reason: 'Running', restarts: 0, previous: false };
  const subject = runningPod && {
    ...runningPod,
    ...podFailure,
    container: podFailure?.container ?? container,
  };
  const { detail } = await diagnoseFailure(reader, job, { state: 'failed' }, { podFailure: subject, signal });
  const cause = podFailure && podFailure.reason !== 'NotReady' ? `: ${podFailure.reason}` : '';
  return { reason: `${reason} (${getDisplayName(job)}${cause})`, detail };
}

async function deleteJob({ reader, writer, signal }: NodeUpgradeContext, job: KubeObject): Promise<void> {
  const live = await reader.get(job, { signal });
  if (live) await writer.delete(live, { propagation: 'Background', signal });
}
