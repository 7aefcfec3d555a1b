import { isDeepStrictEqual } from 'node:util';
import { ApiError, hasStatus, ignoreStatus, isServerUnavailable, type KubeReader } from '#kube';
import {
  getGroupKind,
  getApiGroup,
  getObjectKey,
  type KubeObject,
  parseQuantity,
  getPodSpec,
  getRecordsAt,
} from '#objects';
import type { ObjectChange, UpgradeChangeSet } from '../change-set.js';
import { isBinding, isNamespace, isRole, buildNamespace } from '../kinds.js';
import { findPodSecurityViolation } from './pod-security.js';
import { buildPod, createsPods } from './pod-template.js';
import { listTransitions, type ValidatedTransition } from './transitions.js';

/** The hop that writes a workload, and every edit and removal from now until its end. */
export interface AdmissionScope {
  change: UpgradeChangeSet;
  pending: ValidatedTransition[];
}

/** A certain rejection of a pod by the cluster, and its remedy. */
export interface PodRejection {
  cause: string;
  remedy: string;
  /** True if the same validation or policy may also reject the workload itself. */
  mayApplyToWorkload?: boolean;
}

interface DryRunResult {
  error?: ApiError;
  /** True if the pod was sent without a reference to an object that the path creates. */
  isModified: boolean;
}

const SECURITY_CONTEXT_CONSTRAINTS = {
  apiVersion: 'security.openshift.io/v1',
  kind: 'SecurityContextConstraints',
};

/** Objects that admission looks up before it validates a pod, and the pod's fields that depend on each. */
const DEPENDENCIES = [
  {
    kind: 'ServiceAccount',
    error: /error looking up service account/,
    fields: ['serviceAccountName', 'serviceAccount'],
  },
  { kind: 'PriorityClass', error: /no PriorityClass with name/, fields: ['priorityClassName', 'priority'] },
  { kind: 'RuntimeClass', error: /RuntimeClass "[^"]*" not found/, fields: ['runtimeClassName', 'overhead'] },
];

const POD_SECURITY_REMEDY = "Relax the namespace's pod-security.kubernetes.io/enforce label";
const POLICY_REMEDY = 'Exempt the workload from that policy';

export function createAdmissionScopes(changes: UpgradeChangeSet[]): AdmissionScope[] {
  return changes.map((change, index) => ({
    change,
    pending: changes.slice(0, index + 1).flatMap(listTransitions),
  }));
}

/** Dry-runs a Pod from the edit's template, if that changes. Reports only rejections that persist after the hop. */
export async function findPodRejections(
  reader: KubeReader,
  { before, after, live, replace }: Pick<ObjectChange, 'before' | 'after' | 'live' | 'replace'>,
  scope: AdmissionScope,
): Promise<PodRejection[]> {
  const pod = buildPod(after);
  if (!pod || !createsPods(after, live)) return [];
  const oldPod = before && buildPod(before);
  if (before && !replace && createsPods(before, live) && isDeepStrictEqual(pod, oldPod)) return [];

  const { error, isModified } = await dryRunPod(reader, pod, scope);
  const namespaceKey = getObjectKey(buildNamespace(pod.metadata.namespace ?? ''));
  const namespaceEdits = scope.pending.filter(
    ({ object }) => isNamespace(object) && getObjectKey(object) === namespaceKey,
  );
  const [oldNamespace, nextNamespace] = [namespaceEdits[0]?.before, namespaceEdits.at(-1)?.after];
  const haveLabelsChanged = (prefix: string): boolean =>
    !isDeepStrictEqual(selectLabels(oldNamespace, prefix), selectLabels(nextNamespace, prefix));
  const evaluateLocally = async (): Promise<PodRejection[]> => {
    const identity = buildNamespace(pod.metadata.namespace ?? '');
    const namespace =
      nextNamespace ?? (await reader.get(identity, { metadataOnly: true }).catch(ignoreStatus(403)));
    const cause = findPodSecurityViolation(pod, namespace);
    return cause ? [{ cause, remedy: POD_SECURITY_REMEDY }] : [];
  };

  const isPodSecurityStale = haveLabelsChanged('pod-security.kubernetes.io/enforce');
  if (!error) return isPodSecurityStale ? evaluateLocally() : [];
  const cause = getCause(error);
  if (cause.includes('violates PodSecurity')) {
    // A SecurityContextConstraint fills in the security context, and is chosen by who creates the pod.
    const isUnreliable = isPodSecurityStale || (await reader.resource(SECURITY_CONTEXT_CONSTRAINTS));
    return isUnreliable ? evaluateLocally() : [{ cause, remedy: POD_SECURITY_REMEDY }];
  }
  const rejection = await classifyError(reader, error, {
    ...scope,
    pod,
    oldPod,
    isPolicyStale: isModified || haveLabelsChanged(''),
  });
  // The request may have ended before Pod Security admission, as when the credential may not create pods.
  return [...(rejection ? [rejection] : []), ...(await evaluateLocally())];
}

function selectLabels(namespace: KubeObject | undefined, prefix: string): Record<string, string> {
  const labels = Object.entries(namespace?.metadata.labels ?? {});
  return Object.fromEntries(labels.filter(([key]) => key.startsWith(prefix)));
}

/** The server's message without the name of the pod, which exists only in the dry run. */
function getCause({ message }: ApiError): string {
  return message.replace(/^pods? "[^"]*" is (?:forbidden|invalid): /i, '').replace(/\.$/, '');
}

async function dryRunPod(reader: KubeReader, pod: KubeObject, scope: AdmissionScope): Promise<DryRunResult> {
  try {
    await reader.dryRun.create(pod);
    return { isModified: false };
  } catch (error) {
    if (!(error instanceof ApiError) || error.status === 401 || isServerUnavailable(error)) throw error;
    if (error.status === 409) return { isModified: false };
    const spec = getPodSpec(pod) ?? {};
    const { kind = '', fields = [] } =
      DEPENDENCIES.find((candidate) => candidate.error.test(error.message)) ?? {};
    const name = fields.map((field) => spec[field]).find(Boolean);
    if (!name || !isAccountedFor(kind, name, scope)) return { error, isModified: false };
    const remaining = Object.entries(spec).filter(([field]) => !fields.includes(field));
    return {
      ...(await dryRunPod(reader, { ...pod, spec: Object.fromEntries(remaining) }, scope)),
      isModified: true,
    };
  }
}

/** True if the path or another part creates the object, or if it is reported as `missing-dependency`. */
function isAccountedFor(kind: string, name: unknown, { change, pending }: AdmissionScope): boolean {
  return [
    ...pending.flatMap(({ after }) => after ?? []),
    ...change.validation.siblingObjects,
    ...change.needs.map(({ object }) => object),
  ].some((object) => object.kind === kind && object.metadata.name === name);
}

interface RejectedPod extends AdmissionScope {
  pod: KubeObject;
  oldPod?: KubeObject;
  /** True if a policy may decide otherwise after the hop, because of a ServiceAccount or a namespace label. */
  isPolicyStale: boolean;
}

async function classifyError(
  reader: KubeReader,
  error: ApiError,
  rejected: RejectedPod,
): Promise<PodRejection | undefined> {
  const { pod, pending, change, isPolicyStale } = rejected;
  const cause = getCause(error);
  const isAboutPod =
    hasStatus(error, 400, 403, 422) && !/cannot create resource|does not support dry run/.test(cause);
  if (!isAboutPod) return undefined;
  // Another part's objects may be written first, and whether they change is not known here.
  const changed = [...pending.map(({ object }) => object), ...change.validation.siblingObjects];
  const dependency = DEPENDENCIES.find((candidate) => candidate.error.test(cause));
  if (dependency) {
    // The `default` ServiceAccount appears a moment after its namespace.
    const isDefault = cause.includes('serviceaccount "default" not found');
    return isDefault ? undefined : { cause, remedy: `Create that ${dependency.kind}` };
  }
  if (
    /(?:exceeded|failed|for|insufficient) quota|usage per (?:Container|Pod)|limit to request ratio|than or equal to \S+ limit/.test(
      cause,
    )
  ) {
    const haveLimitsChanged = changed.some(
      ({ kind, metadata }) =>
        ['ResourceQuota', 'LimitRange'].includes(kind) && metadata.namespace === pod.metadata.namespace,
    );
    const remedy = "Adjust the namespace's ResourceQuota or LimitRange";
    return haveLimitsChanged || dependsOnQuotaUsage(cause)
      ? undefined
      : { cause: cause.replace(/, used: \S+/, ''), remedy };
  }
  if (error.reason === 'Invalid' && !cause.includes('denied'))
    return { cause, remedy: 'Skip the release', mayApplyToWorkload: true };
  if (isPolicyStale) return undefined;
  if (cause.includes('security context constraint')) {
    const mayGrantAccess = (object: KubeObject): boolean =>
      isRole(object) ||
      isBinding(object) ||
      getGroupKind(object) === getGroupKind(SECURITY_CONTEXT_CONSTRAINTS);
    const remedy = "Let the pod's ServiceAccount use a SecurityContextConstraints that allows it";
    return changed.some(mayGrantAccess) ? undefined : { cause, remedy };
  }
  if (changed.some((object) => isNamedPolicy(object, cause))) return undefined;
  const isSure =
    (await isUserIndependentPolicy(reader, cause)) || !(await rejectsRunningPod(reader, cause, rejected));
  return isSure ? { cause, remedy: POLICY_REMEDY, mayApplyToWorkload: true } : undefined;
}

/** The old pods hold quota until they are replaced, so only a request above the hard limit is sure to fail. */
function dependsOnQuotaUsage(cause: string): boolean {
  if (cause.includes('status unknown for quota')) return true;
  const [, requested, limited] = /requested: (\S+), used: \S+, limited: (\S+)/.exec(cause) ?? [];
  if (!requested || !limited) return cause.includes('exceeded quota');
  const parseAmounts = (list: string): number[] =>
    list.split(',').map((entry) => parseQuantity(entry.split('=')[1]) ?? NaN);
  const limits = parseAmounts(limited);
  return !parseAmounts(requested).some((amount, index) => amount > (limits[index] ?? Infinity));
}

function isNamedPolicy(object: KubeObject, cause: string): boolean {
  if (getApiGroup(object) !== 'admissionregistration.k8s.io') return false;
  const names = [object.metadata.name, ...getRecordsAt(object, 'webhooks').map(({ name }) => name)];
  return names.some((name) => cause.includes(`"${name}"`) || cause.includes(`'${name}'`));
}

/** True if `cause` is from a ValidatingAdmissionPolicy that never looks at who sends the request. */
async function isUserIndependentPolicy(reader: KubeReader, cause: string): Promise<boolean> {
  const [, kind, name] = /(ValidatingAdmissionPolicy) '([^']+)'/.exec(cause) ?? [];
  if (!kind || !name) return false;
  const identity = { apiVersion: 'admissionregistration.k8s.io/v1', kind, metadata: { name } };
  const policy = await reader.get(identity).catch(ignoreStatus(403));
  return policy !== undefined && !/userInfo|authorizer/.test(JSON.stringify(policy.spec));
}

/** A policy that rejects a running workload's pod for the same cause may depend on the user, not the pod. */
async function rejectsRunningPod(reader: KubeReader, cause: string, rejected: RejectedPod): Promise<boolean> {
  const { pod, oldPod, change } = rejected;
  const runningPod =
    oldPod ??
    [...change.edits.flatMap(({ before }) => before ?? []), ...change.watched.map(({ object }) => object)]
      .map(buildPod)
      .find((candidate) => candidate?.metadata.namespace === pod.metadata.namespace);
  if (!runningPod) return false;
  const { error } = await dryRunPod(
    reader,
    { ...runningPod, metadata: { ...runningPod.metadata, name: pod.metadata.name } },
    rejected,
  );
  return error !== undefined && getCause(error) === cause;
}
