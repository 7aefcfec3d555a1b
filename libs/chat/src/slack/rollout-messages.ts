import type { ClusterStatus } from '#model';
import { MAX_REPORTED_CLUSTERS, type RolloutSnapshot } from '#notifications';
import {
  formatCount,
  formatPhaseCounts,
  renderClusterMessages,
  renderRefusals,
  formatUtc,
} from '#presentation';
import { buildApprovalButton } from '../commands/rollout.js';
import type { ChatResponse } from '../response.js';

/** The thread's root message. It contains no relative time, which would become stale. */
export function buildSummary({ name, product, target, status }: RolloutSnapshot): ChatResponse {
  const { phase, reason, until, counts, createdBy, createdAt, endedAt, approvals, blocked = [] } = status;
  const lines = [
    `${product} to ${target}, started by ${createdBy} at ${formatUtc(createdAt)}`,
    formatPhaseCounts(counts),
    reason && `${reason}${until ? `; until ${formatUtc(until)}` : ''}`,
    ...approvals.map(({ stage, by, at }) => `Stage ${stage} approved by ${by} at ${formatUtc(at)}`),
    endedAt && `Ended at ${formatUtc(endedAt)}`,
  ].filter((line): line is string => Boolean(line));
  return {
    title: `Rollout ${name}: ${phase}`,
    lines: [...lines, ...renderRefusals(blocked, 'Refused:', false)],
  };
}

export function buildApprovalRequest({ name, product, target, status }: RolloutSnapshot): ChatResponse {
  return {
    title: `Stage ${status.awaitingApproval} of rollout ${name} needs approval.`,
    lines: [
      `${product} to ${target}, started by ${status.createdBy}`,
      formatPhaseCounts(status.counts),
      `Digest: ${status.digest}`,
    ],
    button: buildApprovalButton(name, status),
  };
}

/** Returns the replacement for an approval request that no longer needs its button. */
export function buildResolvedRequest(
  { name, status }: RolloutSnapshot,
  stage: string,
): ChatResponse | undefined {
  const stageApproval = status.approvals.find((approval) => approval.stage === stage);
  if (stageApproval)
    return {
      title: `Stage ${stage} of rollout ${name} is approved.`,
      lines: [`By ${stageApproval.by} at ${formatUtc(stageApproval.at)}`],
    };
  return status.endedAt ? { title: `Rollout ${name} ended before stage ${stage} was approved.` } : undefined;
}

/** `reportedCount` is the number of the rollout's clusters reported so far, including `clusters`. */
export function buildFailureReport(
  { name }: RolloutSnapshot,
  clusters: ClusterStatus[],
  reportedCount: number,
): ChatResponse {
  const reasons = renderClusterMessages(
    '',
    clusters.map((cluster) => [cluster.name, `${cluster.phase}: ${cluster.reason}`]),
    false,
  );
  const limitNotice =
    reportedCount >= MAX_REPORTED_CLUSTERS
      ? ['', 'No more clusters are named here; the first message has the counts.']
      : [];
  return {
    title: `${formatCount(clusters.length, 'cluster')} of rollout ${name} could not be upgraded.`,
    lines: [...reasons, ...limitNotice, '', `For events and pod logs: fleetstep rollout status ${name}`],
  };
}
