import type { Refusal } from '#model';
import { findStatusCondition, type KubeObject, getRecordsAt } from '#objects';
import { compareMinors } from '#versions';
import { getInstalledVersion, formatCondition } from './cluster-version.js';

/** Reasons that end without intervention. The version operator re-evaluates them only every 2 minutes. */
const TRANSIENT_REASON =
  /^(?:UpdateInProgress|ClusterVersionUpdating|ResourceDelet(?:es|ion)InProgress|PoolUpdating)$|already in progress|deletions are in progress/;
/** The reason's name, or the wording of the gate's message where the condition lists only messages. */
const ADMIN_ACK_REASON = /^(?:Upgradeable)?AdminAck|admin-acks|acknowledg/i;

/** Why a cluster does not accept an update to another minor. */
export interface UpgradeBlocker {
  /** Whether every cause ends by itself or with an administrator's acknowledgment, so that the hop waits. */
  isTemporary: boolean;
  needsAdminAck: boolean;
  waitReason: string;
  refusal: Refusal;
}

/** One entry for each cause of `Upgradeable=False`: its reason or, where the cluster names none, its message. */
function listCauses(clusterVersion: KubeObject): string[] {
  const { reason = '', message = '' } = findStatusCondition(clusterVersion, 'Upgradeable') ?? {};
  if (reason !== 'MultipleReasons') return [reason];
  const subconditions = getRecordsAt(clusterVersion, 'status', 'conditions')
    .filter(({ type, status }) => /^Upgradeable./.test(String(type)) && status === 'False')
    .map((condition) =>
      String(condition.type === 'UpgradeableAdminAckRequired' ? condition.type : condition.reason),
    );
  if (subconditions.length > 0) return subconditions;
  const [summary = '', ...messages] = message.split('\n* ');
  return (
    /multiple reasons: (\S+)/.exec(summary)?.[1]?.split(',') ?? (messages.length > 0 ? messages : [summary])
  );
}

/** Undefined if `to` is in the minor of `from`, since `Upgradeable=False` does not block a patch. */
export function getUpgradeBlocker(
  clusterVersion: KubeObject,
  to: string,
  from = getInstalledVersion(clusterVersion) ?? '',
): UpgradeBlocker | undefined {
  const condition = formatCondition(clusterVersion, 'Upgradeable', 'False');
  if (!condition || !from || compareMinors(from, to) >= 0) return undefined;
  const causes = listCauses(clusterVersion);
  const needsAdminAck = causes.some((cause) => ADMIN_ACK_REASON.test(cause));
  return {
    isTemporary: causes.every((cause) => TRANSIENT_REASON.test(cause) || ADMIN_ACK_REASON.test(cause)),
    needsAdminAck,
    waitReason: needsAdminAck
      ? `Waiting for an administrator to set the gate to "true" in ConfigMap/openshift-config/admin-acks: ${condition}`
      : `Waiting until the cluster accepts another minor: ${condition}`,
    refusal: {
      code: 'incompatible',
      message: `Minor-version upgrades are blocked: ${condition}. Fix that first.`,
    },
  };
}
