import { isRecord, type KubeObject } from '../object.js';
import { mapStrings } from '../templates/map-strings.js';
import { type FieldDifference, diffObjects } from './diff.js';
import { mapImageReferences } from './image-references.js';
import { selectAuthoredFields } from './managed-fields.js';

export interface LocalChangeOptions {
  /** A custom resource's schema, for its defaults and the keys of its lists. */
  schema?: unknown;
  /** Paths that a controller sets, such as `spec.replicas` under an autoscaler. */
  foreign?: string[];
  /** Whether an image that is only pulled from another repository counts as unchanged. */
  ignoresMirrors?: boolean;
}

const CONTROLLER_MANAGER =
  /^(?:kube-(?:apiserver|controller-manager|scheduler)|kubelet|k3s|.*cloud-controller-manager|.*cainjector)$/;

/** Label and annotation keys that record state, and configure nothing. */
const STATE_KEYS = [
  /(?:batch\.kubernetes\.io\/)?(?:controller-uid|job-name|job-tracking)/,
  /(?:pv|volume|volume\.beta)\.kubernetes\.io\/(?!storage-class).+/,
  /(?:autoscaling|control-plane)\.alpha\.kubernetes\.io\/.+/,
  /kubernetes\.io\/(?:change-cause|service-account\.uid|legacy-token-.+)/,
  /kubectl\.kubernetes\.io\/restartedAt/,
  /endpoints\.kubernetes\.io\/.+/,
  /meta\.helm\.sh\/.+/,
  /fleetstep[\w.-]*\/.+/,
  /openshift\.io\/(?:sa\.scc\..+|internal-registry-pull-secret-ref)/,
  /cloud\.google\.com\/neg-status/,
  /field\.cattle\.io\/publicEndpoints/,
  /metallb\.(?:io|universe\.tf)\/ip-allocated-from-pool/,
];
const STATE_PATH = new RegExp(
  `metadata\\.(?:labels|annotations)[.[](?:${STATE_KEYS.map(({ source }) => source).join('|')})\\]?$`,
);

/** Optional fields for which the API server stores `false` and `0`. It omits those values from the others. */
const ZERO_PRESERVING_FIELDS = new Set(
  `replicas revisionHistoryLimit backoffLimit ttlSecondsAfterFinished terminationGracePeriodSeconds runAsUser
   runAsGroup fsGroup runAsNonRoot privileged allowPrivilegeEscalation readOnlyRootFilesystem hostUsers
   automountServiceAccountToken enableServiceLinks maxSurge maxUnavailable minAvailable`.split(/\s+/),
);

/** Whether the API server omits `field` when it is written as `value`. */
export function isOmittedValue(field: string, value: unknown): boolean {
  if (isRecord(value)) return Object.entries(value).every(([key, inner]) => isOmittedValue(key, inner));
  return Array.isArray(value) ? value.length === 0 : !value && !ZERO_PRESERVING_FIELDS.has(field);
}

export function isControllerManager(manager: string): boolean {
  return CONTROLLER_MANAGER.test(manager);
}

/** Whether Kubernetes or a controller writes `path` of `object`. For objects without `managedFields`. */
export function isControllerPath(object: KubeObject, path: string): boolean {
  if (/^metadata\.(?:finalizers|ownerReferences)\b/.test(path) || STATE_PATH.test(path)) return true;
  if (object.kind === 'ServiceAccount') return /^secrets\b|^imagePullSecrets\[.*-dockercfg-/.test(path);
  if (object.kind === 'Job') return path.startsWith('spec.selector') && !hasManualSelector(object);
  if (object.kind === 'Secret')
    return object.type === 'kubernetes.io/service-account-token' && path.startsWith('data');
  return object.aggregationRule !== undefined && path.startsWith('rules');
}

function hasManualSelector({ spec }: KubeObject): boolean {
  return (spec as { manualSelector?: boolean } | undefined)?.manualSelector === true;
}

/**
 * What users changed in `live` relative to `release`. Server defaults, omitted zero values, allocated values and
 * fields that controllers write are excluded. Pass `live` as it was read, with its `managedFields`.
 */
export function getLocalChanges(
  release: KubeObject,
  live: KubeObject,
  { schema, foreign = [], ignoresMirrors }: LocalChangeOptions = {},
): FieldDifference[] {
  const authored = selectAuthoredFields(live, release, (manager) => !isControllerManager(manager));
  // `live` may have been read in another API version.
  const objects = { expected: release, actual: { ...authored, apiVersion: release.apiVersion } };
  const { expected, actual } = ignoresMirrors
    ? mapStrings(objects, (text) => mapImageReferences(text, () => 'IMAGE'))
    : objects;
  return diffObjects(expected, actual, schema, {
    isOmitted: isOmittedValue,
    isExplicit: (field) => authored !== live && field === 'nodePort',
  }).filter(({ path }) => !foreign.includes(path) && !isControllerPath(live, path));
}
