import { getGroupKind, type KubeObject, getValueAt } from '../object.js';
import { matchesManifest } from './defaults.js';
import { getFieldLocation, getRootLocation } from './field-path.js';

const prefixFields = (parent: string, fields: string): string[] =>
  fields.split(' ').map((field) => `${parent}.${field}`);

const IMMUTABLE = new Map(
  Object.entries({
    'Deployment.apps': ['spec.selector'],
    'DaemonSet.apps': ['spec.selector'],
    'StatefulSet.apps': prefixFields('spec', 'selector serviceName podManagementPolicy volumeClaimTemplates'),
    'Job.batch': prefixFields(
      'spec',
      'selector template completions completionMode podFailurePolicy successPolicy',
    ),
    Pod: ['spec'],
    'RoleBinding.rbac.authorization.k8s.io': ['roleRef'],
    'ClusterRoleBinding.rbac.authorization.k8s.io': ['roleRef'],
    Secret: ['type'],
    PersistentVolumeClaim: prefixFields(
      'spec',
      'accessModes storageClassName volumeMode selector dataSource',
    ),
    'StorageClass.storage.k8s.io': ['provisioner', 'parameters', 'reclaimPolicy', 'volumeBindingMode'],
    'CSIDriver.storage.k8s.io': prefixFields('spec', 'attachRequired volumeLifecycleModes'),
    'PriorityClass.scheduling.k8s.io': ['value', 'preemptionPolicy'],
    'IngressClass.networking.k8s.io': ['spec.controller'],
    'RuntimeClass.node.k8s.io': ['handler'],
  }),
);

/** The immutable paths at which `desired` differs from `live`. The API server rejects such an update. */
export function findImmutableChanges(live: KubeObject, desired: KubeObject): string[] {
  const kind = getGroupKind(live);
  if (kind === 'Service') return getImmutableServiceChanges(live, desired);
  const isImmutable = live.immutable === true && (kind === 'Secret' || kind === 'ConfigMap');
  const paths = [...(IMMUTABLE.get(kind) ?? []), ...(isImmutable ? ['data', 'binaryData', 'immutable'] : [])];
  return paths.filter((path) => {
    const fields = path.split('.');
    const location = fields.reduce(
      (outer, field) => getFieldLocation(outer, field, undefined),
      getRootLocation(live.kind),
    );
    return !matchesManifest(getValueAt(live, ...fields), getValueAt(desired, ...fields), location);
  });
}

function getImmutableServiceChanges(live: KubeObject, desired: KubeObject): string[] {
  if (hasClusterIpChange(live, desired)) return ['spec.clusterIP'];
  const getValues = (...path: (string | number)[]): unknown[] =>
    [live, desired].map((service) => getValueAt(service, 'spec', ...path));
  const [oldFamily, newFamily] = getValues('ipFamilies', 0);
  if (oldFamily && newFamily && oldFamily !== newFamily) return ['spec.ipFamilies'];
  const [oldPort, newPort] = getValues('healthCheckNodePort');
  if (oldPort && newPort && oldPort !== newPort) return ['spec.healthCheckNodePort'];
  const [oldClass, newClass] = getValues('loadBalancerClass');
  const isLoadBalancer = getValues('type').every((type) => type === 'LoadBalancer');
  return isLoadBalancer && oldClass !== newClass ? ['spec.loadBalancerClass'] : [];
}

/** An ExternalName Service has no address, so it may gain or lose one. */
function hasClusterIpChange(live: KubeObject, desired: KubeObject): boolean {
  const [from, to] = [live, desired].map((service) => getValueAt(service, 'spec', 'clusterIP'));
  if (!from || getValueAt(desired, 'spec', 'type') === 'ExternalName') return false;
  return to ? to !== from : from === 'None';
}
