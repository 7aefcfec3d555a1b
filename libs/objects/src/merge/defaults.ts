import { isDeepStrictEqual } from 'node:util';
import { parseImage } from '../image.js';
import { isRecord, getValueAt } from '../object.js';
import { isCaBundle } from './ca-bundle.js';
import { getFieldLocation, getItemLocation, type FieldLocation } from './field-path.js';

type DefaultPredicate = (value: unknown, location: FieldLocation) => boolean;

const isServerAssigned: DefaultPredicate = () => true;
const probes = ['livenessProbe', 'readinessProbe', 'startupProbe'];
const RBAC = 'rbac.authorization.k8s.io';

const isDefaultPullPolicy: DefaultPredicate = (value, { parentValue }) => {
  const { tag, digest } = parseImage(String(getValueAt(parentValue, 'image')));
  return value === (tag === 'latest' || (!tag && !digest) ? 'Always' : 'IfNotPresent');
};

/** A headless Service without a selector has both IP families by default, even on a single-stack cluster. */
export function getDefaultIpFamilyPolicy(spec: unknown): string {
  const isDualStack = getValueAt(spec, 'clusterIP') === 'None' && isEmpty(getValueAt(spec, 'selector'));
  return isDualStack ? 'RequireDualStack' : 'SingleStack';
}

/** The values that the API server or a built-in controller sets by default, keyed by `parent.field`. */
const DEFAULTS = new Map<string, unknown>(
  Object.entries({
    '.type': 'Opaque',
    '.preemptionPolicy': 'PreemptLowerPriority',
    '.reclaimPolicy': 'Delete',
    '.volumeBindingMode': 'Immediate',
    'annotations.deployment.kubernetes.io/revision': isServerAssigned,
    'annotations.deprecated.daemonset.template.generation': isServerAssigned,
    'labels.kubernetes.io/metadata.name': isServerAssigned,
    'spec.replicas': 1,
    'spec.minReplicas': 1,
    'spec.revisionHistoryLimit': 10,
    'spec.progressDeadlineSeconds': 600,
    'spec.podManagementPolicy': 'OrderedReady',
    'spec.dnsPolicy': 'ClusterFirst',
    'spec.restartPolicy': 'Always',
    'spec.schedulerName': 'default-scheduler',
    'spec.terminationGracePeriodSeconds': 30,
    'spec.backoffLimit': 6,
    'spec.completions': 1,
    'spec.parallelism': 1,
    'spec.completionMode': 'NonIndexed',
    'spec.podReplacementPolicy': (value: unknown, { parentValue }: FieldLocation) =>
      value === (getValueAt(parentValue, 'podFailurePolicy') ? 'Failed' : 'TerminatingOrFailed'),
    'spec.manualSelector': false,
    'spec.suspend': false,
    'spec.concurrencyPolicy': 'Allow',
    'spec.successfulJobsHistoryLimit': 3,
    'spec.failedJobsHistoryLimit': 1,
    'spec.type': 'ClusterIP',
    'spec.sessionAffinity': 'None',
    'spec.internalTrafficPolicy': 'Cluster',
    'spec.externalTrafficPolicy': 'Cluster',
    'spec.ipFamilyPolicy': (value: unknown, { parentValue }: FieldLocation) =>
      value === getDefaultIpFamilyPolicy(parentValue),
    'spec.allocateLoadBalancerNodePorts': true,
    'spec.clusterIP': (value: unknown) => value !== 'None',
    'spec.clusterIPs': isServerAssigned,
    'spec.ipFamilies': isServerAssigned,
    'spec.healthCheckNodePort': isServerAssigned,
    'spec.attachRequired': true,
    'spec.podInfoOnMount': false,
    'spec.requiresRepublish': false,
    'spec.seLinuxMount': false,
    'spec.storageCapacity': false,
    'spec.fsGroupPolicy': 'ReadWriteOnceWithFSType',
    'spec.volumeLifecycleModes': ['Persistent'],
    'spec.metrics': [
      {
        type: 'Resource',
        resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization: 80 } },
      },
    ],
    ...prefixFields(['scaleUp', 'scaleDown'], { selectPolicy: 'Max' }),
    'scaleUp.stabilizationWindowSeconds': 0,
    'scaleUp.policies': [
      { type: 'Pods', value: 4, periodSeconds: 15 },
      { type: 'Percent', value: 100, periodSeconds: 15 },
    ],
    'scaleDown.policies': [{ type: 'Percent', value: 100, periodSeconds: 15 }],
    'parameters.scope': 'Cluster',
    'spec.volumeMode': 'Filesystem',
    'spec.volumeName': isServerAssigned,
    'spec.finalizers': ['kubernetes'],
    'spec.policyTypes': (value: unknown, { parentValue }: FieldLocation) =>
      isDeepStrictEqual(value, getValueAt(parentValue, 'egress') ? ['Ingress', 'Egress'] : ['Ingress']),
    'names.singular': (value: unknown, { parentValue }: FieldLocation) =>
      value === String(getValueAt(parentValue, 'kind')).toLowerCase(),
    'names.listKind': (value: unknown, { parentValue }: FieldLocation) =>
      value === `${getValueAt(parentValue, 'kind')}List`,
    'conversion.strategy': 'None',
    'spec.preserveUnknownFields': false,
    'clientIP.timeoutSeconds': 10_800,
    'strategy.type': 'RollingUpdate',
    'updateStrategy.type': 'RollingUpdate',
    'rollingUpdate.maxSurge': (value: unknown, { kind }: FieldLocation) =>
      value === (kind === 'Deployment' ? '25%' : 0),
    'rollingUpdate.maxUnavailable': (value: unknown, { kind }: FieldLocation) =>
      value === (kind === 'Deployment' ? '25%' : 1),
    'rollingUpdate.partition': 0,
    'persistentVolumeClaimRetentionPolicy.whenDeleted': 'Retain',
    'persistentVolumeClaimRetentionPolicy.whenScaled': 'Retain',
    'volumeClaimTemplates.apiVersion': 'v1',
    'volumeClaimTemplates.kind': 'PersistentVolumeClaim',
    'volumeClaimTemplates.status': isServerAssigned,
    ...prefixFields(['containers', 'initContainers'], {
      imagePullPolicy: isDefaultPullPolicy,
      terminationMessagePath: '/dev/termination-log',
      terminationMessagePolicy: 'File',
    }),
    ...prefixFields(probes, {
      timeoutSeconds: 1,
      periodSeconds: 10,
      successThreshold: 1,
      failureThreshold: 3,
    }),
    'httpGet.scheme': 'HTTP',
    'httpGet.path': '/',
    'grpc.service': '',
    'ports.protocol': 'TCP',
    'ports.nodePort': isServerAssigned,
    'fieldRef.apiVersion': 'v1',
    'resourceFieldRef.divisor': '0',
    ...prefixFields(['secret', 'configMap', 'projected', 'downwardAPI'], { defaultMode: 0o644 }),
    'serviceAccountToken.expirationSeconds': 3600,
    'hostPath.type': '',
    ...prefixFields(['webhooks', 'spec'], { failurePolicy: 'Fail' }),
    ...prefixFields(['webhooks', 'matchConstraints', 'matchResources'], { matchPolicy: 'Equivalent' }),
    ...prefixFields(['webhooks'], { timeoutSeconds: 10, reinvocationPolicy: 'Never' }),
    ...prefixFields(['rules', 'resourceRules', 'excludeResourceRules'], { scope: '*' }),
    'service.port': 443,
    ...prefixFields(['subjects', 'roleRef'], { apiGroup: RBAC }),
  }),
);

function prefixFields(parents: string[], fields: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(
    parents.flatMap((parent) =>
      Object.entries(fields).map(([field, value]) => [`${parent}.${field}`, value]),
    ),
  );
}

function getDefault(location: FieldLocation): unknown {
  return location.schema
    ? getValueAt(location.schema, 'default')
    : DEFAULTS.get(`${location.parent}.${location.field}`);
}

/** Whether `value` is what the server sets if the manifest omits the field. */
function isDefault(value: unknown, location: FieldLocation): boolean {
  if (isAbsent(value)) return true;
  const known = getDefault(location);
  if (
    typeof known === 'function'
      ? (known as DefaultPredicate)(value, location)
      : isDeepStrictEqual(known, value)
  )
    return true;
  // An empty mapping is significant here: an `emptyDir` volume, or a selector for all pods.
  if (!isRecord(value) || location.field === 'emptyDir' || ['from', 'to'].includes(location.parent))
    return false;
  return Object.entries(value).every(([field, inner]) =>
    isDefault(inner, getFieldLocation(location, field, value)),
  );
}

export function isAbsent(value: unknown): value is null | undefined {
  return value === undefined || value === null;
}

/** The API server omits most empty values. */
function isEmpty(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isRecord(value) ? Object.values(value).every(isEmpty) : !value;
}

/** Whether `live` equals `manifest` after the API server adds defaults and omits empty values. */
export function matchesManifest(live: unknown, manifest: unknown, location: FieldLocation): boolean {
  if (live === manifest) return true;
  // An injected CA bundle is not a local change.
  if (location.field === 'caBundle' && isCaBundle(live) && !isCaBundle(manifest)) return true;
  if (isAbsent(manifest)) return isDefault(live, location);
  if (isAbsent(live)) return isEmpty(manifest);
  if (Array.isArray(live) && Array.isArray(manifest)) {
    return (
      live.length === manifest.length &&
      live.every((item, index) => matchesManifest(item, manifest[index], getItemLocation(location, index)))
    );
  }
  if (isRecord(live) && isRecord(manifest)) {
    return Object.keys({ ...live, ...manifest }).every((field) =>
      matchesManifest(
        getValueAt(live, field),
        getValueAt(manifest, field),
        getFieldLocation(location, field, live),
      ),
    );
  }
  if (manifest === '') return isDefault(live, location);
  const amount = normalizeQuantity(live, location);
  return amount !== undefined && amount === normalizeQuantity(manifest, location);
}

/** Removes defaults and empty values from `value` and sorts its keys, for use as a list item's key. */
export function normalizeValue(value: unknown, location: FieldLocation): unknown {
  if (Array.isArray(value))
    return value.map((item, index) => normalizeValue(item, getItemLocation(location, index)));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((field) => [field, getFieldLocation(location, field, value)] as const)
      .filter(([field, inner]) => !isEmpty(value[field]) && !isDefault(value[field], inner))
      .map(([field, inner]) => [field, normalizeValue(value[field], inner)]),
  );
}

const QUANTITY_MAPS = new Set(
  'limits requests hard capacity overhead max min default defaultRequest'.split(' '),
);
const QUANTITY_FIELDS = new Set(['sizeLimit', 'divisor', 'averageValue']);
const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/;

/** The API server writes 0.5 as 500m and 1024Mi as 1Gi. */
function normalizeQuantity(value: unknown, { parent, field }: FieldLocation): string | undefined {
  if (!QUANTITY_MAPS.has(parent) && !QUANTITY_FIELDS.has(field)) return undefined;
  return parseQuantity(value)?.toPrecision(15);
}

/** The amount that a Kubernetes quantity such as `500m` or `1Gi` denotes. */
export function parseQuantity(value: unknown): number | undefined {
  const [, digits, binary, decimal = ' '] = QUANTITY.exec(String(value)) ?? [];
  if (digits === undefined) return undefined;
  const unit = binary ? 1024 ** ('KMGTPE'.indexOf(binary) + 1) : 1000 ** ('num kMGTPE'.indexOf(decimal) - 3);
  return Number(digits) * unit;
}
