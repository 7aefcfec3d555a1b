import { isHashDriven } from '#model';
import { joinTarget, getObjectKey, type KubeObject, getNodePlanSet } from '#objects';
import type { HopFailure, PartObservation, DriverContext } from '../driver.js';
import { needsUpgrade } from './batches.js';
import {
  getClaim,
  matchesPlan,
  describeVersions,
  getDistribution,
  isOptedOut,
  isReady,
  getKubeletVersion,
  getAppliedHash,
  formatNames,
  NODES,
  runsVersion,
  selectsNode,
} from './node.js';
import { resolvePlans, withSupportingObjects } from './prepare.js';
import { getPlanDependencies, readLiveObjects } from './state.js';

export async function observeNodes(driverContext: DriverContext, hint?: string): Promise<PartObservation> {
  const { part, reader } = driverContext;
  const { plans } = getNodePlanSet(part);
  const all = await reader.listAll(NODES);
  const nodes = all.filter((node) => !isOptedOut(plans, node));
  const health = assessNodes(nodes);
  if (isHashDriven(part)) {
    const installed = all.some((node) => plans.some((plan) => matchesPlan(plan, node)));
    return {
      installed,
      health,
      versions: [],
      ...(installed && (await detectAppliedVersion(driverContext, nodes, hint))),
    };
  }
  const distributions = new Set(Object.keys(part.source.releases).map(getDistribution));
  const candidates = nodes.filter(
    (node) => distributions.size === 0 || distributions.has(getDistribution(getKubeletVersion(node))),
  );
  return {
    installed: candidates.length > 0,
    versions: [...new Set(candidates.map(getKubeletVersion))],
    health,
  };
}

/** A hash does not reveal its version, so the likely ones are tried: `hint`, and those in the Plans. */
async function detectAppliedVersion(
  { part, reader }: DriverContext,
  nodes: KubeObject[],
  hint: string | undefined,
): Promise<Partial<PartObservation>> {
  const { plans } = getNodePlanSet(part);
  const secrets = plans.flatMap(getPlanDependencies).filter(({ kind }) => kind === 'Secret');
  const objects = withSupportingObjects(part, await readLiveObjects(reader, secrets));
  const candidates = joinTarget(plans.map(({ metadata, spec }) => [metadata.name, spec.version ?? '']));
  const isApplied = (target: string): boolean => {
    try {
      return resolvePlans(part, target, objects).every(({ plan, hash }) =>
        nodes.every((node) => !selectsNode(plan, node) || getAppliedHash(node, plan) === hash),
      );
    } catch {
      return false;
    }
  };
  const known = secrets.every((secret) => objects.has(getObjectKey(secret)));
  const applied = known && [hint ?? '', candidates].find(isApplied);
  return applied ? { versions: [applied] } : { unreadable: 'Not every node has run the current Plans.' };
}

/** A claimed node is expected to be unavailable, and its upgrade checks its health. */
function assessNodes(nodes: KubeObject[]): PartObservation['health'] {
  const notReady = nodes.filter((node) => !isReady(node) && !getClaim(node));
  return notReady.length > 0
    ? { state: 'degraded', message: `Not Ready: ${formatNames(notReady)}` }
    : { state: 'healthy' };
}

/** Describes the selected `nodes` that no longer have `version`. */
function describeDeviation(
  { part, product }: DriverContext,
  nodes: KubeObject[],
  version: string,
): string | undefined {
  const resolvedPlans = resolvePlans(part, version, new Map());
  if (isHashDriven(part)) {
    // A Secret's data is part of the hash, and may change without any node being reverted.
    const comparable = resolvedPlans.filter(({ plan }) =>
      getPlanDependencies(plan).every(({ kind }) => kind !== 'Secret'),
    );
    const changed = nodes.filter((node) =>
      comparable.some(
        ({ plan, hash }) => selectsNode(plan, node) && (getAppliedHash(node, plan) ?? hash) !== hash,
      ),
    );
    return changed.length > 0 ? `Another version of a Plan has run on ${formatNames(changed)}` : undefined;
  }
  const behind = nodes.filter((node) =>
    needsUpgrade({ product: product.name, kubelet: true, resolvedPlans }, node),
  );
  if (behind.length > 0) return describeVersions(behind);
  return nodes.length === 0 || nodes.some((node) => runsVersion(node, version))
    ? undefined
    : describeVersions(nodes);
}

export async function probeNodes(
  driverContext: DriverContext,
  version: string,
): Promise<HopFailure | undefined> {
  const { part, reader } = driverContext;
  const { plans } = getNodePlanSet(part);
  const nodes = (await reader.listAll(NODES)).filter((node) => plans.some((plan) => selectsNode(plan, node)));
  // A node that joined after the upgrade has no label, and may not be Ready yet.
  const upgraded = nodes.filter((node) => plans.some((plan) => getAppliedHash(node, plan)));
  const message = describeDeviation(driverContext, nodes, version) ?? assessNodes(upgraded).message;
  return message ? { reason: `${message}, after the upgrade to ${version}` } : undefined;
}
