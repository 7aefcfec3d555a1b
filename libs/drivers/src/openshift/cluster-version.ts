import type { Refusal } from '#model';
import { findStatusCondition, getFieldManagers, type KubeObject, getRecordsAt, getValueAt } from '#objects';
import {
  compareMinors,
  compareVersions,
  isAtVersion,
  isMinor,
  isVersion,
  getMinor,
  parseVersion,
} from '#versions';

export const CONFIG_GROUP = 'config.openshift.io';
export const CLUSTER_VERSION = {
  apiVersion: `${CONFIG_GROUP}/v1`,
  kind: 'ClusterVersion',
  metadata: { name: 'version' },
};

/** As `spec.desiredUpdate` takes it. Only a conditional update needs its image. */
export interface DesiredUpdate {
  version: string;
  image?: string;
}

/** Formats the condition `type` with its reason and message. Undefined unless it has `status`. */
export function formatCondition(object: KubeObject, type: string, status: string): string | undefined {
  const condition = findStatusCondition(object, type);
  if (condition?.status !== status) return undefined;
  const { reason, message } = condition;
  const excerpt = message?.replace(/\s+/g, ' ').trim().slice(0, 500);
  return `${type} is ${status}${reason ? ` (${reason})` : ''}${excerpt ? `: "${excerpt}"` : ''}`;
}

/** The last completed version or, if there is none, the first that was started. */
export function getInstalledVersion(clusterVersion: KubeObject): string | undefined {
  const history = getRecordsAt(clusterVersion, 'status', 'history');
  return (history.find(({ state }) => state === 'Completed') ?? history.at(-1))?.version as
    string | undefined;
}

/** The version of the update that has started. */
export function getStartedVersion(clusterVersion: KubeObject): string | undefined {
  const [latest] = getRecordsAt(clusterVersion, 'status', 'history');
  return latest?.state === 'Partial' ? String(latest.version) : undefined;
}

/** The version of the update that is requested or in progress. A completed request stays in the spec. */
export function getPendingVersion(clusterVersion: KubeObject): string | undefined {
  const desired = getValueAt(clusterVersion, 'spec', 'desiredUpdate', 'version') as string | undefined;
  return (desired !== getInstalledVersion(clusterVersion) && desired) || getStartedVersion(clusterVersion);
}

/** Describes how the cluster has left `expected`, which it should run or be updating to. Undefined if it has not. */
export function describeDeviation(clusterVersion: KubeObject, expected: string): string | undefined {
  const [installed = '', pending] = [getInstalledVersion(clusterVersion), getPendingVersion(clusterVersion)];
  const actual = pending ?? installed;
  if (isVersion(actual) && isAtVersion(actual, expected)) return undefined;
  const manager = getFieldManagers(clusterVersion, ['spec', 'desiredUpdate', 'version'])[0]?.manager;
  const state = pending ? `is updating to ${pending}` : `runs ${installed}`;
  const cause = getValueAt(clusterVersion, 'spec', 'desiredUpdate')
    ? `${manager ?? 'Another client'} changed`
    : 'Another client removed';
  return `${cause} spec.desiredUpdate of ClusterVersion/version: the cluster ${state}, not ${expected}.`;
}

export function getChannel(clusterVersion: KubeObject): string | undefined {
  return getValueAt(clusterVersion, 'spec', 'channel') as string | undefined;
}

/** A channel includes earlier minors, so a later channel is kept. Only even minors have an `eus` channel. */
export function selectChannel(current: string | undefined, to: string, desired?: string): string {
  const [, prefix, minor = ''] = /^(.+)-([\d.]+)$/.exec(current ?? '') ?? [];
  const kind = desired ?? prefix ?? 'stable';
  if (current && kind === prefix && isMinor(minor) && compareMinors(minor, to) >= 0) return current;
  const version = parseVersion(to);
  return `${kind}-${kind === 'eus' ? `${version.major}.${version.minor + (version.minor % 2)}` : getMinor(to)}`;
}

interface AvailableUpdate extends DesiredUpdate {
  risks: string[];
}

function listAvailableUpdates(clusterVersion: KubeObject): AvailableUpdate[] {
  const installed = getInstalledVersion(clusterVersion) ?? '';
  const recommended = getRecordsAt(clusterVersion, 'status', 'availableUpdates').map(({ version }) => ({
    version: String(version),
    risks: [],
  }));
  const conditional = getRecordsAt(clusterVersion, 'status', 'conditionalUpdates').map((update) => ({
    version: String(getValueAt(update, 'release', 'version')),
    image: String(getValueAt(update, 'release', 'image')),
    // The cluster has evaluated the risks, and none applies to it.
    risks: getRecordsAt(update, 'conditions').some(
      ({ type, status }) => type === 'Recommended' && status === 'True',
    )
      ? []
      : getRecordsAt(update, 'risks').map(({ name }) => String(name)),
  }));
  return [...recommended, ...conditional]
    .filter(
      ({ version }) => isVersion(version) && isVersion(installed) && compareVersions(version, installed) > 0,
    )
    .sort((a, b) => compareVersions(b.version, a.version));
}

/** Returns the reported risks of each available update. Undefined if the cluster could not retrieve updates. */
export function getUpdateRisks(clusterVersion: KubeObject): Record<string, string[]> | undefined {
  if (formatCondition(clusterVersion, 'RetrievedUpdates', 'False')) return undefined;
  // A version that is listed twice is recommended, and that entry comes first.
  const updates = listAvailableUpdates(clusterVersion).toReversed();
  return Object.fromEntries(updates.map(({ version, risks }) => [version, risks]));
}

/** Finds the newest available update that matches `to`, preferring a recommended one to one with accepted risks. */
export function findUpdate(
  clusterVersion: KubeObject,
  to: string,
  accepted: string[],
): DesiredUpdate | undefined {
  const candidates = listAvailableUpdates(clusterVersion).filter(
    ({ version }) => isAtVersion(version, to) && (version === to || !parseVersion(version).prerelease),
  );
  const found =
    candidates.find(({ risks }) => risks.length === 0) ??
    candidates.find(({ risks }) => risks.every((risk) => accepted.includes(risk)));
  return found && { version: found.version, image: found.image };
}

/** Explains why `findUpdate` found no update. */
export function createNoUpdateRefusal(clusterVersion: KubeObject, to: string): Refusal {
  const conditional = listAvailableUpdates(clusterVersion).find(({ version }) => isAtVersion(version, to));
  if (conditional) {
    return {
      code: 'incompatible',
      message: `The update to ${conditional.version} is conditional. Choose another target, or review its risks and add them to the Product: openshift: {acceptRisks: [${conditional.risks.join(', ')}]}.`,
    };
  }
  const retrievalError = formatCondition(clusterVersion, 'RetrievedUpdates', 'False');
  const remedy = retrievalError
    ? `${retrievalError}. Fix its connection to the update service`
    : 'Choose a minor as the target, or one of its available updates';
  return {
    code: 'missing-dependency',
    message: `On ${getInstalledVersion(clusterVersion)} the cluster has no available update to ${to}. ${remedy}.`,
  };
}
