import type { ApplyContext } from '#apply';
import { formatDuration, formatList } from '#model';
import { getDisplayName, type KubeObject, getValueAt } from '#objects';
import type { HopFailure } from '../driver.js';
import {
  getStartedVersion,
  CLUSTER_VERSION,
  describeDeviation,
  getInstalledVersion,
  formatCondition,
} from './cluster-version.js';
import type { ClusterVersionSnapshot } from './observe.js';
import { OPERATORS, describeOperatorFailure, getOperatorVersion } from './operators.js';
import { describePoolFailure, describePoolProgress, isPaused, POOLS } from './pools.js';
import type { OpenShiftChange, OpenShiftCheckpoint } from './change.js';
import { getUpgradeBlocker } from './upgradeable.js';

const { metadata, ...type } = CLUSTER_VERSION;
export const CLUSTER_VERSION_QUERY = { ...type, name: metadata.name };
const POLL_INTERVAL_MS = 1000;

interface UpdateProgress {
  isDone: boolean;
  activity: string;
  /** Failure messages, by operator or pool name. */
  troubles: Map<string, string>;
}

function getUpdateProgress(
  { clusterVersion, operators, pools }: ClusterVersionSnapshot,
  version: string,
  { foreign: unversionedOperators, unavailableNodeCounts }: OpenShiftCheckpoint,
): UpdateProgress {
  const isCurrent =
    Number(getValueAt(clusterVersion, 'status', 'observedGeneration')) >=
    (clusterVersion.metadata.generation ?? 0);
  const clusterVersionStatus =
    isCurrent &&
    (formatCondition(clusterVersion, 'ReleaseAccepted', 'False') ??
      formatCondition(clusterVersion, 'Failing', 'True'));
  const failures = new Map<string, string>();
  const behind: string[] = [];
  for (const operator of operators) {
    const { name } = operator.metadata;
    const message = describeOperatorFailure(operator);
    if (message) failures.set(name, message);
    if (message || (getOperatorVersion(operator) !== version && !unversionedOperators.includes(name)))
      behind.push(name);
  }
  // The version operator repeats the failures of the cluster operators.
  if (clusterVersionStatus && (failures.size === 0 || getStartedVersion(clusterVersion) !== version))
    failures.set('', `ClusterVersion/version: ${clusterVersionStatus}`);
  // ClusterVersion completes once the control plane's pool has, while other pools may still be restarting nodes.
  const pendingPools: string[] = [];
  for (const pool of pools.filter((candidate) => !isPaused(candidate))) {
    const failure = describePoolFailure(pool);
    if (failure) failures.set(getDisplayName(pool), failure);
    const progress = describePoolProgress(pool, unavailableNodeCounts?.[pool.metadata.name] ?? 0);
    if (failure || progress) pendingPools.push(progress ?? getDisplayName(pool));
  }
  const isCompleted =
    isCurrent && getInstalledVersion(clusterVersion) === version && !getStartedVersion(clusterVersion);
  const pending = [...behind, ...pendingPools];
  const pendingNote = pending.length > 0 ? `; waiting for ${formatList(pending)}` : '';
  return {
    isDone: isCompleted && pending.length === 0,
    activity: `Updating to ${version}: ${operators.length - behind.length} of ${operators.length} operators done${pendingNote}`,
    troubles: failures,
  };
}

/** Both fields are absent if the update is done. */
interface UpdateResult {
  failure?: HopFailure;
  /** Why the cluster does not accept the request yet. */
  waitReason?: string;
}

/**
 * Waits for one update. Operators are often degraded during one, so only a failure that lasts `degradedFor` fails it.
 */
export async function waitForUpdate(
  context: ApplyContext,
  { before, degradedFor }: OpenShiftChange,
  version: string,
): Promise<UpdateResult> {
  const { reader, timeout, signal } = context;
  let failingSince = new Map<string, number>();
  let last: UpdateProgress | undefined;
  const evaluateUpdate = ([clusterVersionStatus = [], operators = [], pools = []]: KubeObject[][]):
    UpdateResult | undefined => {
    const [clusterVersion] = clusterVersionStatus;
    if (!clusterVersion) return { failure: { reason: 'ClusterVersion/version was deleted.' } };
    const deviation = describeDeviation(clusterVersion, version);
    if (deviation) return { failure: { reason: deviation } };
    // The version operator may report a blocker only after it has seen the request.
    const blocker = getStartedVersion(clusterVersion)
      ? undefined
      : getUpgradeBlocker(clusterVersion, version);
    if (blocker?.isTemporary && formatCondition(clusterVersion, 'ReleaseAccepted', 'False'))
      return { waitReason: blocker.waitReason };

    const updateProgress = getUpdateProgress({ clusterVersion, operators, pools }, version, before);
    if (updateProgress.activity !== last?.activity) context.report(updateProgress.activity);
    last = updateProgress;
    if (updateProgress.isDone) return {};

    const now = Date.now();
    failingSince = new Map(
      [...updateProgress.troubles.keys()].map((name) => [name, failingSince.get(name) ?? now]),
    );
    const lasting = [...updateProgress.troubles]
      .filter(
        ([name]) => !before.unwell.includes(name) && now - (failingSince.get(name) ?? now) >= degradedFor,
      )
      .map(([, message]) => message);
    const reason = `For ${formatDuration(degradedFor)} of the update to ${version}: ${formatList(lasting)}`;
    return lasting.length > 0 ? { failure: { reason } } : undefined;
  };
  const ended = await reader.until([CLUSTER_VERSION_QUERY, OPERATORS, POOLS], evaluateUpdate, {
    timeout,
    signal,
    recheckIntervalMs: POLL_INTERVAL_MS,
  });
  if (ended) return ended;
  const summary = [last?.activity, ...(last?.troubles.values() ?? [])].slice(0, 4).join('. ');
  return { failure: { reason: `Not done after ${formatDuration(timeout)}. ${summary}` } };
}
