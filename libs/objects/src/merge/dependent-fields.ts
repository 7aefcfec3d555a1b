import { getGroupKind, isRecord, type KubeObject, getRecordsAt, getValueAt } from '../object.js';
import { getDefaultIpFamilyPolicy } from './defaults.js';
import type { MergeInputs } from './field-path.js';
import { isSameJson } from './deep-equal.js';

type Spec = Record<string, unknown>;

interface SpecChange {
  /** The merged spec, which a rule modifies. */
  spec: Spec;
  base: Spec;
  live: Spec;
  /** Whether neither release sets `field`, and the cluster has it as `value`, the API server's default. */
  isDefaulted(field: string, value: unknown): boolean;
}

function needsHealthCheckPort({ type, externalTrafficPolicy }: Spec): boolean {
  return type === 'LoadBalancer' && externalTrafficPolicy === 'Local';
}

function resetService({ spec, base, live, isDefaulted }: SpecChange): void {
  const type = spec.type ?? 'ClusterIP';
  if (type === 'ExternalName' && live.type !== type) {
    for (const field of ['clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy', 'internalTrafficPolicy'])
      delete spec[field];
  }
  const [oldFamily, newFamily] = [live, spec].map((side) => getValueAt(side, 'ipFamilies', 0));
  if (oldFamily && newFamily && oldFamily !== newFamily && live.clusterIP !== 'None') {
    if (isDefaulted('clusterIP', live.clusterIP)) delete spec.clusterIP;
  }
  if (spec.clusterIP !== live.clusterIP && isSameJson(spec.clusterIPs, live.clusterIPs))
    delete spec.clusterIPs;

  const [oldPolicy, newPolicy] = [live, spec].map(getDefaultIpFamilyPolicy);
  if (type !== 'ExternalName' && oldPolicy !== newPolicy && isDefaulted('ipFamilyPolicy', oldPolicy)) {
    // An update that omits the policy inherits the old one.
    spec.ipFamilyPolicy = newPolicy;
  }
  if (spec.ipFamilyPolicy !== live.ipFamilyPolicy || oldPolicy !== newPolicy) {
    if (isDefaulted('ipFamilies', live.ipFamilies)) delete spec.ipFamilies;
  }
  if (spec.sessionAffinity !== 'ClientIP') delete spec.sessionAffinityConfig;
  if (!needsHealthCheckPort(spec)) delete spec.healthCheckNodePort;
  // The cluster has this change already, and the port that it allocated for it is immutable.
  else if (!needsHealthCheckPort(base) && live.healthCheckNodePort)
    spec.healthCheckNodePort = live.healthCheckNodePort;
  if (type === 'LoadBalancer' || type === (live.type ?? 'ClusterIP')) return;
  delete spec.allocateLoadBalancerNodePorts;
  delete spec.loadBalancerClass;
  if (type === 'NodePort') return;
  if (getRecordsAt(spec, 'ports').some(({ nodePort }) => nodePort))
    spec.ports = getRecordsAt(spec, 'ports').map(({ nodePort: _nodePort, ...port }) => port);
  if (type === 'ExternalName' || !getValueAt(spec, 'externalIPs', 0)) delete spec.externalTrafficPolicy;
}

function resetJob({ spec, live, isDefaulted }: SpecChange): void {
  if (spec.podFailurePolicy && isDefaulted('podReplacementPolicy', 'TerminatingOrFailed'))
    delete spec.podReplacementPolicy;
  if (spec.backoffLimitPerIndex !== live.backoffLimitPerIndex && isDefaulted('backoffLimit', 6))
    delete spec.backoffLimit;
}

/** A stale `[Ingress]` would disable the egress rules that a release adds. */
function resetNetworkPolicy({ spec, live, isDefaulted }: SpecChange): void {
  const [hadEgress, hasEgress] = [live, spec].map((side) => getRecordsAt(side, 'egress').length > 0);
  if (hadEgress !== hasEgress && isDefaulted('policyTypes', hadEgress ? ['Ingress', 'Egress'] : ['Ingress']))
    delete spec.policyTypes;
}

const RULES = new Map([
  ['Service', resetService],
  ['Job.batch', resetJob],
  ['NetworkPolicy.networking.k8s.io', resetNetworkPolicy],
]);

/**
 * Removes from `merged` the defaulted and allocated fields that depend on a field which the merge changed, so that
 * the API server accepts it in an update and in a create. Returns `merged` itself if there are none.
 */
export function resetDependentFields(
  merged: KubeObject,
  { base, next, live }: MergeInputs<KubeObject>,
): KubeObject {
  const rule = RULES.get(getGroupKind(merged));
  if (!rule || !isRecord(merged.spec) || !isRecord(live.spec)) return merged;
  const spec = { ...merged.spec };
  rule({
    spec,
    base: isRecord(base.spec) ? base.spec : {},
    live: live.spec,
    isDefaulted: (field, value) =>
      [base, next].every((release) => getValueAt(release, 'spec', field) === undefined) &&
      isSameJson(getValueAt(live, 'spec', field), value),
  });
  return isSameJson(spec, merged.spec) ? merged : { ...merged, spec };
}

/** Whether the merge removed `rollingUpdate`, which the API server defaults and rejects beside another type. */
export function hasDroppedRollingUpdate(live: KubeObject, merged: KubeObject): boolean {
  return ['strategy', 'updateStrategy'].some(
    (field) =>
      getValueAt(live, 'spec', field, 'rollingUpdate') && !getValueAt(merged, 'spec', field, 'rollingUpdate'),
  );
}
