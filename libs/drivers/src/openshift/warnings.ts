import { formatList, type ResolvedProduct, type Warning } from '#model';
import { getDisplayName } from '#objects';
import { compareMinors, getMinor } from '#versions';
import { getUpdateRisks } from './cluster-version.js';
import { isPaused } from './pools.js';
import type { OpenShiftChange, OpenShiftState } from './change.js';
import { getUpgradeBlocker } from './upgradeable.js';

export function collectWarnings(
  product: ResolvedProduct,
  state: OpenShiftState,
  change: OpenShiftChange,
): Warning[] {
  const messages = {
    'admin-ack': describeAdminAck(state, change),
    'conditional-update': describeUnevaluatedRisks(product, state, change),
    'paused-pool': describePausedPools(state),
  };
  return Object.entries(messages).flatMap(([code, message]) => (message ? [{ code, message }] : []));
}

/** A release ships the gates for leaving its minor, so the cluster shows them only once it runs that release. */
function describeAdminAck(
  { clusterVersion, isLive }: OpenShiftState,
  { from, to }: OpenShiftChange,
): string | undefined {
  if (!from || compareMinors(from, to) >= 0) return undefined;
  if (!isLive)
    return `${from} may require an administrator's acknowledgment before ${getMinor(to)}, which the cluster shows only once it runs ${from}. The hop then waits for it.`;
  const blocker = getUpgradeBlocker(clusterVersion, to);
  return blocker?.needsAdminAck ? `The hop to ${to} will wait. ${blocker.waitReason}` : undefined;
}

function describeUnevaluatedRisks(
  { offer: availability }: ResolvedProduct,
  { clusterVersion, isLive }: OpenShiftState,
  { from, to, acceptedRisks }: OpenShiftChange,
): string | undefined {
  const { nodes = [], conditional = [] } = availability?.graph ?? {};
  if (isLive && getUpdateRisks(clusterVersion)?.[to]) return undefined;
  const edge = conditional.find((candidate) => nodes[candidate.from] === from && nodes[candidate.to] === to);
  const risks = edge?.risks.filter((risk) => !acceptedRisks.includes(risk)) ?? [];
  if (risks.length === 0) return undefined;
  return `The update from ${from} to ${to} is conditional (${risks.join(', ')}). The cluster evaluates that when the hop is due, and stays on ${from} if a risk applies.`;
}

function describePausedPools({ pools, isLive }: OpenShiftState): string | undefined {
  const paused = pools.filter(isPaused).map(getDisplayName);
  if (!isLive || paused.length === 0) return undefined;
  return `${formatList(paused)}: spec.paused is true, so its nodes stay on their release until it is unpaused.`;
}
