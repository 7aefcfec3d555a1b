import { createInterface } from 'node:readline';
import { type RequestOptions, ignoreStatus, type KubeReader } from '#kube';
import { assessHealth, type KubeObject, parseJson, getValueAt, type HealthStatus } from '#objects';

/** The server replays past events at once. This only bounds a watch on which the deletion never appears. */
const REPLAY_TIMEOUT_SECONDS = 2;
/** The reasons of the Event that the Job controller records when a Job fails. */
const FAILURE_REASONS = [
  'BackoffLimitExceeded',
  'DeadlineExceeded',
  'PodFailurePolicy',
  'MaxFailedIndexesExceeded',
  'FailedIndexes',
];

export interface JobLookup extends RequestOptions {
  /** A resourceVersion from before the Job's deletion. */
  resourceVersion?: string;
  /** Selects the run, among the Jobs that have had this name. */
  matchesUid(uid: unknown): boolean;
}

/**
 * The result of a deleted Job, as with `ttlSecondsAfterFinished: 0`. Reads its final state from the watch history or,
 * once that is compacted, from its Events. Undefined if neither has it.
 */
export async function readDeletedJobResult(
  reader: KubeReader,
  job: KubeObject,
  lookup: JobLookup,
): Promise<HealthStatus | undefined> {
  const final = await replayDeletion(reader, job, lookup);
  if (!final) return readResultFromEvents(reader, job, lookup);
  const status = assessHealth(final);
  if (status.state === 'healthy' || status.state === 'failed') return status;
  return { state: 'failed', message: 'it was deleted before it finished' };
}

/** The resourceVersion from which a watch sees every later change to Jobs of this name. */
export async function readJobResourceVersion(
  reader: KubeReader,
  { apiVersion, kind, metadata: { name, namespace } }: KubeObject,
  options: RequestOptions,
): Promise<string | undefined> {
  const query = { apiVersion, kind, namespace, name, metadataOnly: true };
  for await (const page of reader.listPages(query, options)) return page.resourceVersion;
  return undefined;
}

async function replayDeletion(
  reader: KubeReader,
  { metadata: { name, namespace } }: KubeObject,
  { resourceVersion, matchesUid, signal }: JobLookup,
): Promise<KubeObject | undefined> {
  if (!resourceVersion) return undefined;
  const path = `/apis/batch/v1/namespaces/${namespace}/jobs`;
  const fieldSelector = `metadata.name=${name}`;
  const query = { watch: 'true', resourceVersion, fieldSelector, timeoutSeconds: REPLAY_TIMEOUT_SECONDS };
  let final: KubeObject | undefined;
  await reader
    .forward({ path, query, signal }, async ({ body }) => {
      try {
        for await (const line of createInterface(body)) {
          const { type, object } = parseJson(line) as { type: string; object: KubeObject };
          if (type === 'DELETED' && matchesUid(object.metadata.uid)) return void (final = object);
        }
      } finally {
        body.destroy();
      }
    })
    .catch(ignoreStatus(403, 410));
  return final;
}

async function readResultFromEvents(
  reader: KubeReader,
  { metadata: { name, namespace } }: KubeObject,
  { matchesUid, signal }: JobLookup,
): Promise<HealthStatus | undefined> {
  const fieldSelector = `involvedObject.kind=Job,involvedObject.name=${name}`;
  const query = { apiVersion: 'v1', kind: 'Event', namespace, fieldSelector };
  const getJobUid = (event?: KubeObject): unknown => getValueAt(event, 'involvedObject', 'uid');
  const events = ((await reader.listAll(query, { signal }).catch(ignoreStatus(403))) ?? [])
    .filter((event) => matchesUid(getJobUid(event)))
    .sort((a, b) => String(a.lastTimestamp).localeCompare(String(b.lastTimestamp)));
  const reasons = events
    .filter((event) => getJobUid(event) === getJobUid(events.at(-1)))
    .map(({ reason }) => String(reason));
  const failure = reasons.find((reason) => FAILURE_REASONS.includes(reason));
  if (failure) return { state: 'failed', message: `Failed is True (${failure})` };
  return reasons.includes('Completed') ? { state: 'healthy' } : undefined;
}
