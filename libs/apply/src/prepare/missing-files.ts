import { createAcceptableRefusal, type Refusal } from '#model';
import {
  getDisplayName,
  isWorkload,
  getObjectKey,
  type KubeObject,
  getPodSpec,
  type ObjectTemplate,
} from '#objects';
import { isJob } from '../kinds.js';
import { listSiblingObjects } from '../read/state.js';
import type { PrepareContext } from './context.js';
import type { DroppedObjects } from './dropped.js';
import { getExecutableKey } from './renames.js';

type FileStatuses = NonNullable<ObjectTemplate['summary']>['files'];

/**
 * Refuses a hop that drops live objects only because their file is absent or broken in the next release.
 * Releases routinely delete files of RBAC and configuration, so an absent file counts only if it had a workload.
 */
export function refuseMissingFiles(context: PrepareContext, { removals, left }: DroppedObjects): Refusal[] {
  const { state, hop } = context;
  const files = collectFileStatuses(state.releases.get(hop.to) ?? []);
  if (files.size === 0) return [];

  const isLost = (object: KubeObject, path: string): boolean => {
    const status = files.get(path);
    const isMissing = status
      ? status.isEmpty
      : isLongRunning(context, object) && removals.includes(object) && !isFileRenamed(context, path);
    return isMissing && !hasSuccessor(context, object);
  };
  const lostByPath = Map.groupBy([...removals, ...left], (object) => context.findBaseTemplate(object)?.file);
  const missing = [...lostByPath].flatMap(([path, objects]) => {
    const lost = path === undefined ? [] : objects.filter((object) => isLost(object, path));
    // One refusal for each workload, else one for the file.
    const workloads = lost.filter((object) => isLongRunning(context, object));
    return (workloads.length > 0 ? workloads : lost.slice(0, 1)).map((object) => ({
      path: path ?? '',
      object,
    }));
  });

  // A file that was also empty in the installed release was checked by the hop that installed it.
  const baseFiles = collectFileStatuses(state.releases.get(hop.base ?? '') ?? []);
  const invalid = [...files].filter(
    ([path, { error }]) =>
      error && !baseFiles.get(path)?.isEmpty && !missing.some((entry) => entry.path === path),
  );
  return [
    ...missing.map(({ path, object }) =>
      createAcceptableRefusal(
        { code: 'missing-file', object: getDisplayName(object) },
        `${getDisplayName(object)} comes from ${path}, which ${files.has(path) ? 'is empty or is not a manifest' : 'is absent or is not selected'} in ${hop.to}, and no other file defines it. Restore the file, correct \`files\`, or \`skip\` this release. Otherwise the hop drops what the file defined.`,
      ),
    ),
    ...invalid.map(([, { error }]): Refusal => ({
      code: 'invalid-object',
      message: `Release ${hop.to}: ${error}`,
    })),
  ];
}

function collectFileStatuses(templates: ObjectTemplate[]): FileStatuses {
  const summaries = new Set(templates.flatMap(({ summary }) => summary ?? []));
  return new Map([...summaries].flatMap(({ files }) => [...files]));
}

/** A chart is packaged as a whole, and drops a CronJob by deleting its template, so there only controllers count. */
function isLongRunning({ driverContext }: PrepareContext, object: KubeObject): boolean {
  return (
    isWorkload(object) || (!driverContext.part.helm && getPodSpec(object) !== undefined && !isJob(object))
  );
}

/** True if the object is renamed, or if this part or another adds a workload with its name or its executables. */
function hasSuccessor({ base, next, renames, state, hop }: PrepareContext, live: KubeObject): boolean {
  if (renames.values().some(({ from }) => getObjectKey(from) === getObjectKey(live))) return true;
  const shipped = base.get(getObjectKey(live));
  if (!shipped || !getPodSpec(shipped)) return false;
  const existingKeys = new Set([...base.keys(), ...listSiblingObjects(state, hop.base).map(getObjectKey)]);
  return [...next.values(), ...listSiblingObjects(state, hop.to)].some(
    (object) =>
      !existingKeys.has(getObjectKey(object)) &&
      getPodSpec(object) !== undefined &&
      (object.metadata.name === shipped.metadata.name ||
        getExecutableKey(object) === getExecutableKey(shipped)),
  );
}

/** True if a new file has other workloads of `path`, as with `install-1.2.yaml` after `install-1.1.yaml`. */
function isFileRenamed(context: PrepareContext, path: string): boolean {
  const getBasePath = (object: KubeObject): string | undefined => context.findBaseTemplate(object)?.file;
  const basePaths = new Set(context.base.values().map(getBasePath));
  const successorPaths = context.next
    .values()
    .filter((object) => isWorkload(object) && getBasePath(object) === path)
    .map((object) => context.findTemplate(object)?.file);
  return successorPaths.some((successor) => !basePaths.has(successor));
}
