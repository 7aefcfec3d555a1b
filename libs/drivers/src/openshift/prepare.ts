import { refuseOtherOwners } from '#apply';
import { formatList, parseDuration, type Refusal } from '#model';
import { getDisplayName, getRecordsAt } from '#objects';
import { isAtVersion, isWildcardPatch } from '#versions';
import type { Hop, PreparedHop, DriverContext } from '../driver.js';
import type { OpenShiftChange, OpenShiftCheckpoint, OpenShiftState } from './change.js';
import {
  selectChannel,
  getChannel,
  getInstalledVersion,
  formatCondition,
  createNoUpdateRefusal,
  getPendingVersion,
  findUpdate,
} from './cluster-version.js';
import { isUnmanaged, describeOperatorFailure, getOperatorVersion } from './operators.js';
import { describePoolFailure, getUnavailableNodeCount } from './pools.js';
import { getUpgradeBlocker } from './upgradeable.js';
import { collectWarnings } from './warnings.js';

export const IRREVERSIBLE = 'OpenShift cannot go back to an earlier release';
const DEFAULT_DEGRADED_FOR = '20m';

/** The rollback of a change is null. */
export function prepareOpenShiftHop(
  driverContext: DriverContext,
  hop: Hop,
  state: OpenShiftState,
  checkpoint?: OpenShiftCheckpoint,
): PreparedHop<OpenShiftState, OpenShiftChange | null> {
  const {
    channel: kind,
    acceptRisks: acceptedRisks = [],
    degradedFor = DEFAULT_DEGRADED_FOR,
  } = driverContext.part.openshift ?? {};
  const { from = '', to } = hop;
  const channel = selectChannel(state.channel, to, kind);
  const before = checkpoint ?? createCheckpoint(state);
  const change: OpenShiftChange = {
    from,
    to,
    channel,
    acceptedRisks,
    degradedFor: parseDuration(degradedFor),
    before,
  };
  const changes = [
    { path: 'spec.channel', from: state.channel, to: channel },
    { path: 'spec.desiredUpdate.version', from, to },
  ].filter((field) => field.from !== field.to);
  return {
    change,
    rollback: null,
    checkpoint: before,
    after: { ...state, channel, isLive: false },
    refusals: checkpoint ? [] : collectOpenShiftRefusals(state, change),
    warnings: collectWarnings(driverContext.product, state, change),
    needsFinalize: false,
    irreversible: IRREVERSIBLE,
    notes: isWildcardPatch(to)
      ? [
          `${to} is the newest patch that is available when the hop runs, after a patch of the current minor if necessary.`,
        ]
      : [],
    diff: () => [{ object: 'ClusterVersion/version', action: 'update', changes, kept: [] }],
  };
}

function createCheckpoint({ clusterVersion, operators, pools }: OpenShiftState): OpenShiftCheckpoint {
  const known = [getInstalledVersion(clusterVersion), getPendingVersion(clusterVersion)].filter(Boolean);
  const getNames = (objects: typeof operators): string[] => objects.map(({ metadata }) => metadata.name);
  return {
    channel: getChannel(clusterVersion),
    unwell: [
      ...getNames(operators.filter(describeOperatorFailure)),
      ...pools.filter(describePoolFailure).map(getDisplayName),
    ],
    unavailableNodeCounts: Object.fromEntries(
      pools.map((pool) => [pool.metadata.name, getUnavailableNodeCount(pool)]),
    ),
    foreign: getNames(operators.filter((operator) => !known.includes(getOperatorVersion(operator)))),
  };
}

function collectOpenShiftRefusals(state: OpenShiftState, change: OpenShiftChange): Refusal[] {
  const { clusterVersion, operators, isLive } = state;
  const pending = getPendingVersion(clusterVersion);
  // A cluster reports `Upgradeable=False` during an update.
  const blocker = pending ? undefined : getUpgradeBlocker(clusterVersion, change.to, change.from);
  const refusals: Refusal[] = blocker && !blocker.isTemporary ? [blocker.refusal] : [];
  if (!isLive) return refusals;

  const overrides = getRecordsAt(clusterVersion, 'spec', 'overrides')
    .filter(({ unmanaged }) => unmanaged)
    .map(({ kind, namespace, name }) => [kind, namespace, name].filter(Boolean).join('/'));
  if (overrides.length > 0) {
    const message = `ClusterVersion/version has an unmanaged override for ${formatList(overrides)}, which no update would reach. Remove it from spec.overrides.`;
    refusals.push({ code: 'managed-elsewhere', message });
  }
  for (const operator of operators.filter(isUnmanaged)) {
    const message = `${describeOperatorFailure(operator)}. Make it managed again: fleetstep operator set ${operator.metadata.name} --management-state Managed.`;
    refusals.push({ code: 'managed-elsewhere', message });
  }
  if (pending && !isAtVersion(pending, change.to)) {
    refusals.push({
      code: 'busy',
      message: `The cluster is updating to ${pending}. Wait for that update to finish.`,
    });
  } else if (!pending && !blocker?.isTemporary && isTargetUnavailable(state, change)) {
    refusals.push(createNoUpdateRefusal(clusterVersion, change.to));
  }
  return [...refusals, ...refuseOtherOwners([{ live: clusterVersion, shipped: [] }])];
}

/** False if the hop changes the channel, since its updates are unknown until the cluster uses it. */
function isTargetUnavailable(
  { clusterVersion, channel: currentChannel }: OpenShiftState,
  { to, channel, acceptedRisks }: OpenShiftChange,
): boolean {
  const installed = getInstalledVersion(clusterVersion) ?? to;
  if (currentChannel !== channel || installed === to || findUpdate(clusterVersion, to, acceptedRisks))
    return false;
  return !isWildcardPatch(to) || formatCondition(clusterVersion, 'RetrievedUpdates', 'False') !== undefined;
}
