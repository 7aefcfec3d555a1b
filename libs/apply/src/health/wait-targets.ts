import type { RequestOptions, ResourceQuery, KubeReader } from '#kube';
import {
  getApiGroup,
  hasHealth,
  assessHealth,
  isCrd,
  isWorkload,
  getObjectKey,
  type KubeObject,
  getRecordsAt,
  getValueAt,
  type HealthStatus,
} from '#objects';
import { isJob } from '../kinds.js';
import {
  getEndpointsHealth,
  type ServiceName,
  fetchAwaitedServices,
  buildEndpointSliceQuery,
  listWebhookServices,
} from './endpoints.js';
import { readDeletedJobResult } from './expired-jobs.js';
import { hasPods } from './diagnostics.js';
import type { RevertDetector } from './reverts.js';
import type { HopTracker } from './tracker.js';

/** An object to watch, and the function that evaluates its health. */
export interface WaitTarget {
  /** The last observed state. */
  object: KubeObject;
  query: ResourceQuery;
  evaluate(matches: KubeObject[]): TargetStatus | Promise<TargetStatus>;
}

export interface TargetStatus extends HealthStatus {
  /** Another client has reverted the hop's write, so the object's pods are not inspected. */
  isReverted?: boolean;
  /** The object has been deleted, and `WaitTarget.object` is its last state. */
  isMissing?: boolean;
}

/** How long to wait for a new custom resource's first status. Many kinds never report one. */
const FIRST_STATUS_TIMEOUT_MS = 3000;
const NEW_OBJECT_AGE_MS = 60_000;
/** How long a deleted object may take to be created again. Its successor's managedFields name who replaced it. */
const RECREATION_TIMEOUT_MS = 5000;

export async function createWaitTargets(
  reader: KubeReader,
  objects: KubeObject[],
  services: ServiceName[],
  { tracker, ...options }: RequestOptions & { tracker?: HopTracker },
): Promise<WaitTarget[]> {
  const [watched, backends] = await Promise.all([
    Promise.all(objects.map((object) => needsWatching(reader, object))),
    fetchAwaitedServices(reader, [...services, ...objects.flatMap(listWebhookServices)], options),
  ]);
  return [
    ...objects
      .filter((_, index) => watched[index])
      .map((object) =>
        isJob(object)
          ? createJobTarget(reader, object, options)
          : createObjectTarget(object, tracker?.getDetector(object), createHealthRule(object)),
      ),
    ...backends.map((service) => ({
      object: service,
      query: buildEndpointSliceQuery(service),
      evaluate: (slices: KubeObject[]) => getEndpointsHealth(service, slices),
    })),
  ];
}

/** Targets for the tracked objects that are not in `targets`. They are only checked for a revert. */
export function createRevertTargets(tracker: HopTracker, targets: WaitTarget[]): WaitTarget[] {
  const covered = new Set(targets.map(({ object }) => getObjectKey(object)));
  return tracker.objects.flatMap((object) => {
    const detector = tracker.getDetector(object);
    if (!detector?.isActive || isWorkload(object)) return [];
    // A Service may be covered for its endpoints only.
    if (covered.has(getObjectKey(object)) && hasHealth(object)) return [];
    const target = createObjectTarget(object, detector, () => ({ state: 'healthy' }));
    target.query.metadataOnly = isCrd(object);
    return [target];
  });
}

/** Finds a served version of `crd` that discovery does not list yet. */
export async function findUnservedVersion(reader: KubeReader, crd: KubeObject): Promise<string | undefined> {
  const kind = String(getValueAt(crd, 'spec', 'names', 'kind'));
  const apiVersions = getRecordsAt(crd, 'spec', 'versions')
    .filter(({ served }) => served)
    .map(({ name }) => `${getValueAt(crd, 'spec', 'group')}/${name}`);
  const resources = await Promise.all(apiVersions.map((apiVersion) => reader.resource({ apiVersion, kind })));
  return apiVersions.find((_, index) => !resources[index]);
}

async function needsWatching(reader: KubeReader, object: KubeObject): Promise<boolean> {
  if (hasHealth(object)) return !isFinal(object, assessHealth(object));
  const isNew = Date.now() - Date.parse(object.metadata.creationTimestamp ?? '') < NEW_OBJECT_AGE_MS;
  const isCustom =
    getApiGroup(object).includes('.') &&
    !/^(networking|flowcontrol\.apiserver|admissionregistration)\.k8s\.io$/.test(getApiGroup(object));
  return isNew && isCustom && Boolean((await reader.resource(object))?.hasStatus);
}

/** An established CRD and a completed Job stay healthy. The CRD is costly to reread; the Job may be deleted. */
function isFinal(object: KubeObject, { state }: HealthStatus): boolean {
  return state === 'healthy' && (isCrd(object) || isJob(object));
}

function createHealthRule(written: KubeObject): (live: KubeObject) => HealthStatus {
  const statusDeadline = Date.now() + FIRST_STATUS_TIMEOUT_MS;
  return (live) => {
    if (hasHealth(live) || hasHealth(written)) return assessHealth(live, written);
    return Date.now() < statusDeadline
      ? { state: 'progressing', message: 'it has no status yet' }
      : { state: 'healthy' };
  };
}

function createObjectTarget(
  written: KubeObject,
  detector: RevertDetector | undefined,
  getHealth: (live: KubeObject) => HealthStatus,
): WaitTarget {
  const { apiVersion, kind, metadata } = written;
  const key = getObjectKey(written);
  let missingSinceMs: number | undefined;
  const target: WaitTarget = {
    object: written,
    // The workloads of a namespace share one watch.
    query: {
      apiVersion,
      kind,
      namespace: metadata.namespace,
      name: hasPods(written) ? undefined : metadata.name,
    },
    evaluate(matches) {
      const live = matches.find(
        (match) => match.metadata.name === metadata.name && getObjectKey(match) === key,
      );
      missingSinceMs = live ? undefined : (missingSinceMs ?? Date.now());
      if (!live) {
        const isOverdue = Date.now() - (missingSinceMs ?? 0) >= RECREATION_TIMEOUT_MS;
        return {
          state: isOverdue ? 'failed' : 'progressing',
          message: 'it has been deleted',
          isMissing: true,
        };
      }
      target.object = live;
      const message = detector?.findRevert(live);
      return message ? { state: 'failed', message, isReverted: true } : getHealth(live);
    },
  };
  return target;
}

function createJobTarget(reader: KubeReader, written: KubeObject, options: RequestOptions): WaitTarget {
  const { apiVersion, kind, metadata } = written;
  const matchesUid = (uid: unknown): boolean => uid === metadata.uid;
  const readResult = async (last: KubeObject): Promise<HealthStatus> => {
    if (isFinal(last, assessHealth(last)) || assessHealth(last).state === 'failed') return assessHealth(last);
    const lookup = { ...options, resourceVersion: last.metadata.resourceVersion, matchesUid };
    const result = await readDeletedJobResult(reader, last, lookup);
    if (result) return result;
    return getValueAt(last, 'spec', 'ttlSecondsAfterFinished') === undefined
      ? { state: 'failed', message: 'it has been deleted' }
      : { state: 'unverified', message: 'it was cleaned up before its result was seen' };
  };
  let result: Promise<HealthStatus> | undefined;
  const target: WaitTarget = {
    object: written,
    query: { apiVersion, kind, namespace: metadata.namespace, name: metadata.name },
    evaluate(matches) {
      const live = matches.find((match) => matchesUid(match.metadata.uid));
      if (!live) return (result ??= readResult(target.object));
      target.object = live;
      return assessHealth(live);
    },
  };
  return target;
}
