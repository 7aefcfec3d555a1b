import { ApiError, isServerUnavailable, type KubeReader, retryOnConflict } from '#kube';
import { groupBy, formatList, type Refusal } from '#model';
import { getDisplayName, type KubeObject } from '#objects';
import { toCreateBody, toUpdateBody } from '../execute/write.js';
import type { ObjectChange } from '../change-set.js';
import { isService } from '../kinds.js';
import { FORBIDDEN_REMEDY } from './collect.js';
import { type AdmissionScope, findPodRejections, type PodRejection } from './pod-admission.js';

/** One hop's write of an object. */
export interface DryRunWrite {
  edit: Omit<ObjectChange, 'stage'>;
  scope: AdmissionScope;
}

interface Rejection {
  code: Refusal['code'];
  subject: string;
  cause: string;
  remedy: string;
  release: string;
}

export interface DryRunOptions {
  /** How the user changes an object of the release. */
  customization: string;
  /** True once an access review has reported a missing permission, which a dry run would only repeat. */
  hasDeniedAccess(): Promise<boolean>;
}

/** Dry-runs one object's writes along the path, and its pods. A cause that recurs is reported once. */
export async function checkWrites(
  reader: KubeReader,
  writes: DryRunWrite[],
  options: DryRunOptions,
): Promise<Refusal[]> {
  const rejections = await Promise.all(
    writes.map(async (write): Promise<Rejection[]> => {
      const { edit, scope } = write;
      // A bare Pod's dry run is its admission check.
      const isPod = edit.after.apiVersion === 'v1' && edit.after.kind === 'Pod' && !edit.live;
      const [error, podRejections] = await Promise.all([
        isPod ? undefined : dryRunWrite(reader, edit),
        findPodRejections(reader, edit, scope),
      ]);
      const objectRejections = error ? await describeError(write, error, options) : [];
      const isInvalid = objectRejections.some(({ code }) => code === 'invalid-object');
      const remainingPodRejections = podRejections.filter(
        ({ mayApplyToWorkload }) => !(mayApplyToWorkload && isInvalid),
      );
      return [
        ...objectRejections,
        ...remainingPodRejections.map((rejection) => describePodRejection(write, rejection, options)),
      ];
    }),
  );
  return mergeRejections(rejections.flat());
}

/** Dry-runs only the pods, for an object that is re-created each time, such as a Helm hook. */
export async function checkPods(
  reader: KubeReader,
  writes: DryRunWrite[],
  options: Pick<DryRunOptions, 'customization'>,
): Promise<Refusal[]> {
  const rejections = await Promise.all(
    writes.map(async (write) =>
      (await findPodRejections(reader, write.edit, write.scope)).map((candidate) =>
        describePodRejection(write, candidate, options),
      ),
    ),
  );
  return mergeRejections(rejections.flat());
}

function mergeRejections(rejections: Rejection[]): Refusal[] {
  return groupBy(rejections, ({ subject, cause }) => `${subject} ${cause}`).map((group) => {
    const [{ code, subject, cause, remedy }] = group;
    const releases = formatList([...new Set(group.map(({ release }) => release))]);
    return { code, message: `The API server refuses ${subject} of ${releases}: ${cause}. ${remedy}` };
  });
}

function describePodRejection(
  { edit, scope }: DryRunWrite,
  { cause, remedy }: PodRejection,
  { customization }: Pick<DryRunOptions, 'customization'>,
): Rejection {
  return {
    code: 'invalid-object',
    subject: `the pods of ${getDisplayName(edit.after)}`,
    cause,
    remedy: `${remedy}, or change the pod template with ${customization}.`,
    release: scope.change.version,
  };
}

async function dryRunWrite(
  reader: KubeReader,
  { live, after, replace }: DryRunWrite['edit'],
): Promise<ApiError | undefined> {
  // The live Service still has the ports that its replacement requests.
  if (replace && isService(after)) return undefined;
  try {
    if (live?.metadata.uid && !replace) await dryRunUpdate(reader, after, live);
    else await reader.dryRun.create(toCreateBody(after));
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError) || isServerUnavailable(error)) throw error;
    return error;
  }
}

/** The server checks the resourceVersion before it validates, so a conflict with a status update is retried. */
function dryRunUpdate(reader: KubeReader, object: KubeObject, live: KubeObject): Promise<void> {
  const updateLatest = async (attemptNumber: number): Promise<void> => {
    const current = attemptNumber === 1 ? live : await reader.get(live);
    if (current) await reader.dryRun.update(toUpdateBody(object, current));
  };
  return retryOnConflict(updateLatest, { maxAttempts: 5 });
}

/**
 * Reports only errors about the object itself. A 404 is for a namespace, kind or role that the hop creates, a 409 on
 * a create follows successful validation, and a 5xx may come from a webhook that the hop fixes.
 */
async function describeError(
  { edit, scope }: DryRunWrite,
  { status, message }: ApiError,
  { customization, hasDeniedAccess }: DryRunOptions,
): Promise<Rejection[]> {
  if (![400, 403, 413, 422].includes(status) || message.includes('does not support dry run')) return [];
  const rejection = {
    subject: getDisplayName(edit.after),
    cause: message.replace(/\.$/, ''),
    release: scope.change.version,
  };
  if (!/is forbidden: [Uu]ser /.test(message))
    return [
      {
        ...rejection,
        code: 'invalid-object',
        remedy: `Correct it with ${customization}, or change the live object.`,
      },
    ];
  // An access review does not detect that a role grants more than the credential has.
  const isRepeated = /cannot \w+ resource/.test(message) && (await hasDeniedAccess());
  return isRepeated ? [] : [{ ...rejection, code: 'forbidden', remedy: FORBIDDEN_REMEDY }];
}
