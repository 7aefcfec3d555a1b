import { isDeepStrictEqual } from 'node:util';
import { ApiError, Backoff, hasStatus, isTransientError } from '#kube';
import { getDisplayName, isWorkload, type KubeObject, mergeObject, getValueAt, toWritable } from '#objects';
import type { ObjectChange } from '../change-set.js';
import { isJob, isService } from '../kinds.js';
import type { ApplyContext } from './context.js';
import { EarlyExit } from './early-exit.js';
import { deleteAndWait } from './prune.js';

/** Labels that the server adds to a Job to select its pods. */
const JOB_LABEL = /^(?:batch\.kubernetes\.io\/)?(?:controller-uid|job-name)$/;
/** How long a new namespace, role or kind may take to propagate. */
const PROPAGATION_TIMEOUT_MS = 30_000;
/** Conflicts with status updates are common, so this many are retried without a delay. */
const IMMEDIATE_RETRY_COUNT = 3;

/** The body of a PUT. It includes `status`, which a kind without a status subresource would otherwise lose. */
export function toUpdateBody(
  object: KubeObject,
  { metadata: { uid, resourceVersion }, status }: KubeObject,
): KubeObject {
  return { ...object, metadata: { ...object.metadata, uid, resourceVersion }, status };
}

/** The body of a POST: `object` without the fields that the server generated for its predecessor. */
export function toCreateBody(object: KubeObject): KubeObject {
  if (isService(object)) return { ...object, spec: { ...(object.spec as object), clusterIPs: undefined } };
  if (!isJob(object) || getValueAt(object, 'spec', 'manualSelector')) return object;
  const job = structuredClone(object);
  for (const labels of [job.metadata.labels, getValueAt(job, 'spec', 'template', 'metadata', 'labels')]) {
    const map = (labels ?? {}) as Record<string, string>;
    for (const key of Object.keys(map)) if (JOB_LABEL.test(key)) delete map[key];
  }
  return { ...job, spec: { ...(job.spec as object), selector: undefined } };
}

/** Returns the written object. Throws `EarlyExit` with `stale` if another client has changed its content. */
export async function writeObject(io: ApplyContext, edit: ObjectChange): Promise<KubeObject> {
  const { reader, signal } = io;
  const { before, after } = edit;
  const backoff = new Backoff(signal);
  let { live } = edit;
  // Removing webhook entries may have been the only change.
  if (live && isDeepStrictEqual(before, after)) return live;
  for (let retryCount = 0; ; retryCount++) {
    try {
      return await sendWrite(io, { ...edit, live });
    } catch (error) {
      if (!(error instanceof ApiError) || isTransientError(error) || error.status === 401) throw error;
      const shouldRetry =
        (error.status === 409 && retryCount < IMMEDIATE_RETRY_COUNT) ||
        (hasStatus(error, 404, 409) &&
          (await backoff.waitForRetry(Math.min(io.timeout, PROPAGATION_TIMEOUT_MS))));
      if (!shouldRetry) throw createRejectionExit(after, error);
    }
    // Status updates and migrations change the resourceVersion, but no merged field.
    const current = await reader.get(live ?? after, { signal });
    if (current && isApplied(edit, current)) return current;
    const isUnchanged = current ? isDeepStrictEqual(toWritable(current), before) : !live || edit.replace;
    if (!isUnchanged) throw new EarlyExit({ state: 'stale' });
    live = current;
  }
}

async function sendWrite(io: ApplyContext, { live, after, replace }: ObjectChange): Promise<KubeObject> {
  const { writer, signal } = io;
  if (live && !replace) return writer.update(toUpdateBody(after, live), { signal });
  // A workload's pods go on serving until its successor's are healthy.
  if (live) await deleteAndWait(io, live, isWorkload(live));
  return writer.create(toCreateBody(after), { signal });
}

function isApplied({ before, after }: ObjectChange, current: KubeObject): boolean {
  const { changed } = mergeObject({ base: before, next: after, live: current }, { force: true });
  return !changed && !current.metadata.deletionTimestamp;
}

function createRejectionExit(object: KubeObject, { body, message, status }: ApiError): EarlyExit {
  // The server quotes invalid values, and `reason` must not contain live values.
  const fields = status === 422 ? body.details?.causes?.flatMap(({ field }) => field ?? []) : undefined;
  const cause = fields?.length ? `invalid ${[...new Set(fields)].join(', ')}` : message;
  return new EarlyExit({
    state: 'failed',
    reason: `The API server refused ${getDisplayName(object)}: ${cause}`,
    detail: message,
  });
}
