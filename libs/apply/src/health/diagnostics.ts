import { stripVTControlCharacters } from 'node:util';
import { ApiError, type RequestOptions, type ResourceQuery, type KubeReader } from '#kube';
import { createRedactor, type Redactor } from '#model';
import {
  selectCurrentPods,
  getDisplayName,
  getGroupKind,
  type HealthStatus,
  isWorkload,
  type KubeObject,
  listConfidentialValues,
  listReferencedSecrets,
  type PodFailure,
  getPodSelector,
  findPodFailure,
} from '#objects';
import { isJob } from '../kinds.js';
import type { HopFailure } from '../types.js';

const MAX_EVENT_COUNT = 5;
const LOG_LINE_COUNT = 20;
const MAX_LINE_LENGTH = 500;

export function hasPods(object: KubeObject): boolean {
  return isWorkload(object) || isJob(object);
}

export function buildPodQuery(workload: KubeObject): ResourceQuery {
  const { namespace } = workload.metadata;
  return { apiVersion: 'v1', kind: 'Pod', namespace, labelSelector: getPodSelector(workload) };
}

/** The `pods` that run the workload's current template. */
export async function filterCurrentPods(
  reader: KubeReader,
  workload: KubeObject,
  pods: KubeObject[],
  options: RequestOptions,
): Promise<KubeObject[]> {
  const query = { ...buildPodQuery(workload), apiVersion: 'apps/v1', kind: 'ReplicaSet', metadataOnly: true };
  const needsSets = workload.kind === 'Deployment' && pods.length > 0;
  return selectCurrentPods(workload, pods, needsSets ? await reader.listAll(query, options) : []);
}

/** Builds the failure for an unhealthy object from its status, its events and a failing pod. */
export async function diagnoseFailure(
  reader: KubeReader,
  object: KubeObject,
  status: HealthStatus,
  { podFailure: known, signal }: RequestOptions & { podFailure?: PodFailure },
): Promise<HopFailure> {
  const podFailure = known ?? (await ignoreApiError(findWorstPodFailure(reader, object, { signal })));
  const [warnings, log, redact] = await Promise.all([
    Promise.all(
      [object, podFailure?.pod].map(
        (source) => source && ignoreApiError(fetchWarningEvents(reader, source, { signal })),
      ),
    ),
    podFailure && ignoreApiError(fetchLogTail(reader, podFailure, { signal })),
    podFailure && createPodRedactor(reader, podFailure.pod, { signal }),
  ]);
  const container = podFailure?.container ? `, container ${podFailure.container}` : '';
  const causes = [
    status.message,
    podFailure && `pod ${podFailure.pod.metadata.name}${container}: ${podFailure.reason}`,
  ];
  const detail = [status.detail, podFailure?.detail, ...warnings, log].filter(Boolean).join('\n');
  return {
    reason: `${getDisplayName(object)}: ${causes.filter(Boolean).join('; ')}`,
    ...(detail && { detail: sanitizeOutput(redact?.(detail) ?? detail) }),
  };
}

async function findWorstPodFailure(
  reader: KubeReader,
  object: KubeObject,
  options: RequestOptions,
): Promise<PodFailure | undefined> {
  if (getGroupKind(object) === 'Pod') return findPodFailure(object);
  if (!hasPods(object)) return undefined;
  const pods = (await reader.listAll(buildPodQuery(object), options)).filter(findPodFailure);
  const podFailures = (await filterCurrentPods(reader, object, pods, options)).flatMap(
    (pod) => findPodFailure(pod) ?? [],
  );
  return podFailures.find(({ reason }) => reason !== 'NotReady') ?? podFailures[0];
}

async function fetchWarningEvents(
  reader: KubeReader,
  object: KubeObject,
  options: RequestOptions,
): Promise<string> {
  const warnings = (await reader.events(object, options)).filter(({ type }) => type === 'Warning');
  const lines = warnings
    .slice(-MAX_EVENT_COUNT)
    .map(({ reason, message, count }) => `  ${reason}${count > 1 ? ` (${count} times)` : ''}: ${message}`);
  return lines.length > 0 ? [`Events of ${getDisplayName(object)}:`, ...lines].join('\n') : '';
}

async function fetchLogTail(
  reader: KubeReader,
  { pod, container, previous }: PodFailure,
  options: RequestOptions,
): Promise<string> {
  if (!container) return '';
  const log = (
    await reader.getLogs(pod, { container, previous, lines: LOG_LINE_COUNT, ...options })
  ).trimEnd();
  return log && [`Last log lines of ${container}:`, ...log.split('\n')].join('\n  ');
}

/** Redacts a pod's log and events, including the values of its Secrets if they are readable. */
async function createPodRedactor(
  reader: KubeReader,
  pod: KubeObject,
  options: RequestOptions,
): Promise<Redactor> {
  const { name: podName, namespace = '' } = pod.metadata;
  const secretNames = listReferencedSecrets(pod);
  const secrets = await Promise.all(
    secretNames.map((name) =>
      ignoreApiError(
        reader.get({ apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace } }, options),
      ),
    ),
  );
  return createRedactor({
    values: [pod, ...secrets].flatMap((object) => (object ? listConfidentialValues(object) : [])),
    publicNames: [podName, namespace, ...secretNames],
  });
}

/** A failure is reported even where the credential may not read logs, or the container never wrote any. */
function ignoreApiError<Result>(request: Promise<Result>): Promise<Result | undefined> {
  return request.catch((error: unknown) => {
    if (error instanceof ApiError) return undefined;
    throw error;
  });
}

/** Strips control characters, which a terminal would interpret, and truncates long lines. */
function sanitizeOutput(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/[^\P{Cc}\n\t]/gu, '')
    .split('\n')
    .map((line) => (line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH)}…` : line))
    .join('\n');
}
