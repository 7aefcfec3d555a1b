import type { Refusal, ResolvedProduct } from '#model';
import { getDisplayName, getObjectKey, type KubeObject } from '#objects';
import { checkBuildOrder, compareMinors, isVersion, getMinor } from '#versions';
import type { Hop } from '../driver.js';
import { findSkippedNodes } from './batches.js';
import type { NodesChange } from './change.js';
import {
  CLAIM_ANNOTATION,
  getClaim,
  getDistribution,
  isServer,
  getKubeletVersion,
  formatNames,
} from './node.js';
import { toCoreIdentity, type NodesState } from './state.js';

const POD_SECURITY = 'pod-security.kubernetes.io/enforce';
const MACHINE = 'cluster.x-k8s.io/machine';

export function collectNodeRefusals(change: NodesChange, hop: Hop, state: NodesState): Refusal[] {
  if (hop.from === undefined) {
    const message = `No node runs ${change.product}, and nodes cannot be installed. Leave out --install.`;
    return [{ code: 'not-installed', message }];
  }
  return [
    ...checkKubeletOrdering(change),
    ...(change.expected.length > 0 ? checkOwners(change, state) : []),
    ...(change.expected.length > 0 || change.kubelet ? checkAbandonedClaims(change, state) : []),
    ...checkPodSecurity(change, state),
    ...checkSkew(change, hop, state.nodes),
  ];
}

/** The path is chosen for the oldest kubelet, and a node on a later patch may have a more recent build. */
export function checkNodeBuilds(
  { buildMonths }: ResolvedProduct,
  { kubelet, expected }: NodesChange,
): Refusal[] {
  if (!kubelet) return [];
  return expected.flatMap(({ resolvedPlan, nodes }) =>
    [...new Set(nodes.map(getKubeletVersion))]
      .filter(isVersion)
      .flatMap((installed) => checkBuildOrder(buildMonths, installed, resolvedPlan.version) ?? []),
  );
}

/** Without `version: kubelet`, such a Plan would skip minors and could upgrade agents before servers. */
function checkKubeletOrdering({ kubelet, resolvedPlans }: NodesChange): Refusal[] {
  const resolvedPlan = resolvedPlans.find(({ version }) => !kubelet && getDistribution(version));
  if (!resolvedPlan) return [];
  const message = `The Plan ${resolvedPlan.plan.metadata.name} would upgrade Kubernetes to ${resolvedPlan.version} in one step. Add "version: kubelet" and "versions" to the Product, or start from the preset ${getDistribution(resolvedPlan.version)}.`;
  return [{ code: 'skew', message }];
}

function checkOwners({ expected }: NodesChange, { controllers }: NodesState): Refusal[] {
  const selected = new Set(expected.flatMap(({ nodes }) => nodes));
  const machines = [...selected].filter(({ metadata }) => metadata.annotations?.[MACHINE]);
  const messages = [
    machines.length > 0 &&
      `Cluster API Machines own ${formatNames(machines)}, and would not know of the change. Upgrade them through Cluster API, or leave them out of the Plans.`,
    controllers[0] &&
      `A system-upgrade-controller runs here (${getDisplayName(controllers[0])}), and would work on the same nodes. Scale it to zero first; the nodes that it has upgraded are skipped.`,
  ];
  return messages.flatMap((message) => (message ? [{ code: 'managed-elsewhere', message }] : []));
}

/** The API server would accept the Job and reject its pod, after the node has been drained. */
function checkPodSecurity({ expected }: NodesChange, { live }: NodesState): Refusal[] {
  return expected.flatMap(({ resolvedPlan: { plan } }) => {
    const { namespace } = plan.metadata;
    const level = live.get(getObjectKey(toCoreIdentity('Namespace', namespace)))?.metadata.labels?.[
      POD_SECURITY
    ];
    if (!level || level === 'privileged') return [];
    const message = `Namespace/${namespace} enforces the pod security level ${level}, and a Plan's pod needs host access. Label it ${POD_SECURITY}=privileged.`;
    return [{ code: 'forbidden', message }];
  });
}

/** Another product's active upgrade is awaited. A failed or expired one needs manual intervention. */
function checkAbandonedClaims({ product }: NodesChange, { nodes, now }: NodesState): Refusal[] {
  return nodes.flatMap((node) => {
    const claim = getClaim(node);
    if (!claim || claim.product === product || (!claim.failed && now < claim.until)) return [];
    const message = `${getDisplayName(node)} has an unfinished run of the Plan ${claim.plan} of ${claim.product}. Finish that rollout first or, if the node is healthy, uncordon it and remove its annotation ${CLAIM_ANNOTATION}.`;
    return [{ code: 'busy', message }];
  });
}

/** No kubelet may be newer than a server, nor more than three minors older (two, before 1.28). */
function checkSkew(change: NodesChange, { to }: Hop, nodes: KubeObject[]): Refusal[] {
  if (!change.kubelet) return [];
  const { unselected, optedOut } = findSkippedNodes(change, nodes);
  const servers = [...unselected, ...optedOut].filter(isServer);
  const [major, minor = 0] = getMinor(to).split('.').map(Number);
  const oldest = `${major}.${Math.max(0, minor - (minor < 28 ? 2 : 3))}`;
  const unsupported = [...unselected, ...optedOut].filter(
    (node) => isVersion(getKubeletVersion(node)) && compareMinors(getKubeletVersion(node), oldest) < 0,
  );
  const remedy = "Select them in a Plan: check its nodeSelector, and the nodes' labels.";
  const messages = [
    servers.length > 0 &&
      `No Plan selects these servers, and no node may be newer than they are: ${formatNames(servers)}.`,
    unsupported.length > 0 &&
      `Kubernetes ${getMinor(to)} supports no kubelet older than ${oldest}, and no Plan selects ${formatNames(unsupported)}.`,
  ];
  return messages.flatMap((message) => (message ? [{ code: 'skew', message: `${message} ${remedy}` }] : []));
}
