import type { ApplyContext } from '#apply';
import { retryOnConflict } from '#kube';
import { type KubeObject, getValueAt } from '#objects';
import { compareVersions, isAtVersion, isWildcardPatch, isVersion, getMinor } from '#versions';
import type { ExecuteResult } from '../driver.js';
import {
  getStartedVersion,
  getChannel,
  describeDeviation,
  getInstalledVersion,
  createNoUpdateRefusal,
  getPendingVersion,
  type DesiredUpdate,
  findUpdate,
} from './cluster-version.js';
import { waitForUpdate, CLUSTER_VERSION_QUERY } from './wait-for-update.js';
import { requireClusterVersion } from './observe.js';
import type { OpenShiftChange } from './change.js';
import { getUpgradeBlocker } from './upgradeable.js';

/** How long to wait for a new channel's updates. No status field shows that the cluster has fetched them. */
const CHANNEL_REFRESH_TIMEOUT_MS = 180_000;
const MAX_WRITE_ATTEMPTS = 10;
const BLOCKER_POLL_INTERVAL_MS = 5000;

/** Performs one update. A hop to an open target such as `4.16.z` may need more, and then returns `working`. */
export async function executeOpenShiftChange(
  context: ApplyContext,
  change: OpenShiftChange,
): Promise<ExecuteResult> {
  if (context.phase === 'settle') return { state: 'healthy' };
  const { to } = change;
  const clusterVersion = await requireClusterVersion(context.reader, context.signal);
  const installed = getInstalledVersion(clusterVersion) ?? '';
  let version = getPendingVersion(clusterVersion);
  const latest = version ?? installed;
  const deviation =
    (!isVersion(latest) || compareVersions(latest, to) > 0) && describeDeviation(clusterVersion, to);
  if (deviation) return { state: 'failed', reason: deviation };

  // An earlier attempt may have completed an intermediate patch, whose pools are still updating.
  if (!context.cursor && change.from && !isAtVersion(installed, change.from) && !isAtVersion(installed, to))
    version ??= installed;
  const blocker = version ? undefined : getUpgradeBlocker(clusterVersion, to);
  if (blocker)
    return blocker.isTemporary
      ? suspendHop(blocker.waitReason)
      : { state: 'failed', reason: blocker.refusal.message };

  const update =
    version || installed === to ? undefined : await selectUpdate(context, change, clusterVersion);
  if (update) {
    if (context.cursor && (await context.batchGate?.canStart()) === false) return { state: 'suspended' };
    // The whole field is replaced, which also clears a `force` from an earlier update.
    await writeSpec(context, (live) => (getPendingVersion(live) ? {} : { desiredUpdate: update }));
    version = update.version;
  }
  if (!version && !isAtVersion(installed, to)) {
    const { message } = createNoUpdateRefusal(
      await requireClusterVersion(context.reader, context.signal),
      to,
    );
    await writeSpec(context, () => ({ channel: change.before.channel }));
    return { state: 'failed', reason: message };
  }

  const { failure, waitReason } = await waitForUpdate(context, change, version ?? installed);
  if (!failure && !waitReason)
    return version && version !== to ? { state: 'working', cursor: version } : { state: 'healthy' };
  // A request that the cluster has not accepted must not start by itself later, outside any window.
  await writeSpec(context, (live) =>
    getPendingVersion(live) === version && version && !getStartedVersion(live)
      ? { desiredUpdate: undefined }
      : {},
  );
  return failure ? { state: 'failed', ...failure } : suspendHop(waitReason ?? '');
}

function suspendHop(reason: string): ExecuteResult {
  return { state: 'suspended', wait: { reason, until: Date.now() + BLOCKER_POLL_INTERVAL_MS } };
}

/** Sets the hop's channel, and selects one of the updates that are available in it. */
async function selectUpdate(
  context: ApplyContext,
  change: OpenShiftChange,
  clusterVersion: KubeObject,
): Promise<DesiredUpdate | undefined> {
  const { to, channel, acceptedRisks, before } = change;
  const installed = getInstalledVersion(clusterVersion) ?? '';
  const isChannelChanged = getChannel(clusterVersion) !== channel;
  if (!isChannelChanged && isAtVersion(installed, to)) return findUpdate(clusterVersion, to, acceptedRisks);

  const waitForAvailableUpdate = async (
    targetChannel: string | undefined,
    target: string,
  ): Promise<DesiredUpdate | undefined> => {
    await writeSpec(context, () => ({ channel: targetChannel }));
    context.report(`Waiting for ${targetChannel} to offer ${target}`);
    return context.reader.until(
      [CLUSTER_VERSION_QUERY],
      ([matches]) => matches?.[0] && findUpdate(matches[0], target, acceptedRisks),
      {
        timeout: Math.min(CHANNEL_REFRESH_TIMEOUT_MS, context.timeout / 10),
        signal: context.signal,
      },
    );
  };
  const direct = await waitForAvailableUpdate(channel, to);
  if (direct || !isWildcardPatch(to) || isAtVersion(installed, to)) return direct;
  // Some patches have no edge to the next minor, and the oldest are not even in its channel.
  const patch = `${getMinor(installed)}.z`;
  return (
    (await waitForAvailableUpdate(channel, patch)) ??
    (before.channel === channel ? undefined : waitForAvailableUpdate(before.channel, patch))
  );
}

/** The version operator updates the status frequently, so a conflict is retried. */
function writeSpec(
  context: ApplyContext,
  getFields: (live: KubeObject) => Record<string, unknown>,
): Promise<void> {
  const { reader, writer, signal } = context;
  return retryOnConflict(
    async () => {
      const live = await requireClusterVersion(reader, signal);
      const fields = getFields(live);
      if (Object.entries(fields).every(([field, value]) => getValueAt(live, 'spec', field) === value)) return;
      await writer.update({ ...live, spec: { ...(live.spec as object), ...fields } }, { signal });
    },
    { maxAttempts: MAX_WRITE_ATTEMPTS },
  );
}
