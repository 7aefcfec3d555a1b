import pMap from 'p-map';
import { hasStatus } from '#kube';
import { formatDuration } from '#model';
import { getDisplayName, type DrainSpec, parseGoDuration, type KubeObject } from '#objects';
import { getDrainAction, findDrainBlocker, PODS } from './drain-filters.js';
import { NodeUpgradeError, type NodeUpgradeContext, getWaitOptions } from './node-upgrade-context.js';

const EVICTION_CONCURRENCY = 16;
/** Evictions are polled, since no watch event signals that a disruption budget allows one. */
const RETRY_DELAY_MS = { initial: 500, max: 5000 };
/** Distinguishes a denied eviction from a transient error of the API server, which has the same statuses. */
const EVICTION_DENIED = /disruption ?budget|admission webhook .* denied/i;

/** Resolves when no pod that must be evicted is left on the node. */
export async function drainNode(context: NodeUpgradeContext, drain: DrainSpec): Promise<void> {
  const startedAt = Date.now();
  const { signal, timeout: remainingMs } = getWaitOptions(context);
  const timeout = Math.min(remainingMs, parseGoDuration(drain.timeout) || Infinity);
  /** By the pod's UID. */
  const attempts = new Map<unknown, { retryAt: number; refusal?: string }>();
  let waitReason = '';

  const attemptEviction = async (pod: KubeObject): Promise<void> => {
    const refusal = await removePod(context, pod, drain);
    const delayMs = Math.min(RETRY_DELAY_MS.max, RETRY_DELAY_MS.initial + (Date.now() - startedAt) / 5);
    attempts.set(pod.metadata.uid, { refusal, retryAt: Date.now() + delayMs });
  };
  const drained = await context.reader.until(
    [{ ...PODS, fieldSelector: `spec.nodeName=${context.node.metadata.name}` }],
    async ([pods = []]) => {
      const now = Date.now();
      const blocker = findDrainBlocker(pods, drain, now);
      if (blocker) throw new NodeUpgradeError({ reason: `it cannot be drained: ${blocker}` }, true);
      const podsToEvict = pods.filter((pod) => getDrainAction(pod, drain, now) === 'goes');
      const notTerminating = podsToEvict.filter(({ metadata }) => !metadata.deletionTimestamp);
      const due = notTerminating.filter(({ metadata }) => (attempts.get(metadata.uid)?.retryAt ?? 0) <= now);
      await pMap(due, attemptEviction, { concurrency: EVICTION_CONCURRENCY });

      const [first] = podsToEvict;
      if (!first) return true;
      const refusal = notTerminating.map(({ metadata }) => attempts.get(metadata.uid)?.refusal).find(Boolean);
      waitReason = refusal ?? `${getDisplayName(first)} has not terminated`;
      context.reportProgress(`draining: ${waitReason}`);
      return undefined;
    },
    { timeout, signal, recheckIntervalMs: RETRY_DELAY_MS.initial },
  );
  if (!drained)
    throw new NodeUpgradeError({ reason: `not drained in ${formatDuration(timeout)}: ${waitReason}` }, true);
}

/** Evicts or deletes `pod`. Returns the reason if the eviction is denied. */
async function removePod(
  { writer, signal }: NodeUpgradeContext,
  pod: KubeObject,
  drain: DrainSpec,
): Promise<string | undefined> {
  const { gracePeriod = -1 } = drain;
  const options = { signal, gracePeriodSeconds: gracePeriod < 0 ? undefined : gracePeriod };
  try {
    await (drain.disableEviction
      ? writer.delete(pod, { ...options, propagation: 'Background' })
      : writer.evict(pod, options));
    return undefined;
  } catch (error) {
    if (hasStatus(error, 409)) return undefined;
    // A pod under two budgets gets HTTP 500. A terminating namespace deletes its own pods.
    const causes = hasStatus(error, 403, 429, 500) ? (error.body.details?.causes ?? []) : undefined;
    if (causes?.some(({ reason }) => reason === 'NamespaceTerminating')) return undefined;
    if (!hasStatus(error, 429, 500) || !EVICTION_DENIED.test(error.message)) throw error;
    return `${getDisplayName(pod)} may not be evicted. ${(causes?.[0]?.message ?? error.message).replace(/\.$/, '')}`;
  }
}
