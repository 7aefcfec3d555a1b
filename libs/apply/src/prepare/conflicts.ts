import { parseSelector, type Refusal, type ConflictResolution } from '#model';
import {
  type Conflict,
  getDisplayName,
  type KubeObject,
  matchesObject,
  matchesPath,
  formatFieldValue,
} from '#objects';
import type { DriverContext } from '../types.js';
import type { FallbackBase } from '../fallback-base.js';

export type ConflictResolver = (
  path: string,
  sides?: { live?: unknown },
) => ConflictResolution['prefer'] | undefined;

/** The `path` of a conflict about whether an object exists. No merge has a conflict there. */
export const OBJECT_PATH = 'metadata.name';

/** The first matching `resolve` entry wins: the Rollout's, then the Product's. The default is `options.prefer`. */
export function createConflictResolver(
  { options, part, cluster, onConflictResolved }: DriverContext,
  object: KubeObject,
): ConflictResolver {
  return (path, sides) => {
    const prefer =
      [...(options.resolve ?? []), ...(part.resolve ?? [])].find(
        (entry) =>
          matchesObject(entry.object, object) &&
          matchesPath(entry.path, path) &&
          parseSelector(entry.clusterSelector)(cluster.labels),
      )?.prefer ?? options.prefer;
    if (prefer) onConflictResolved?.({ object: getDisplayName(object), path, prefer, live: sides?.live });
    return prefer;
  };
}

function formatResolveEntry(object: KubeObject, path: string, prefer: string): string {
  return `{object: ${JSON.stringify(getDisplayName(object))}, path: ${JSON.stringify(path)}, prefer: ${prefer}}`;
}

/**
 * The message contains no live values, since viewers may not read them. The release's value is shown only if
 * `isPublic` is true, which means that it contains no variable.
 */
export function refuseConflict(
  object: KubeObject,
  conflict: Conflict,
  version: string,
  isPublic: boolean,
): Refusal {
  const { path } = conflict;
  const [base, next, live] = [conflict.base, conflict.next, conflict.live].map((side) =>
    formatFieldValue(object, path, side),
  );
  const value = isPublic && !path.endsWith('.image') ? ` to ${next}` : '';
  const release = next === undefined ? 'removes it' : `${base === undefined ? 'sets' : 'changes'} it${value}`;
  const local = live === undefined ? 'it was removed locally' : 'it has another value in the cluster';
  return {
    code: 'conflict',
    message: `${getDisplayName(object)}, ${path}: ${version} ${release}, and ${local}. Add to \`resolve\`: ${formatResolveEntry(object, path, 'release')}, or the same with prefer: local.`,
  };
}

/** `difference` says how the cluster differs from the next release, without a live value. */
export function refuseFallbackDifference(
  object: KubeObject,
  path: string,
  difference: string,
  { installedVersion, version }: FallbackBase,
): Refusal {
  const subject = path === OBJECT_PATH ? getDisplayName(object) : `${getDisplayName(object)}, ${path}`;
  const remedy =
    installedVersion === version
      ? `${version} was republished and the installed content is not stored. Add`
      : `the installed ${installedVersion} is missing from the source, so ${version} is the merge base. Add ${installedVersion} to the source, or add`;
  return {
    code: 'conflict',
    message: `${subject}: ${difference}. Whether that is a local change is unknown: ${remedy} to \`resolve\`: ${formatResolveEntry(object, path, 'release')}, or the same with prefer: local.`,
  };
}

export function refuseImmutable(
  object: KubeObject,
  path: string,
  version: string,
  isReplaceable: boolean,
): Refusal {
  const alternative = isReplaceable
    ? 'With prefer: release it is re-created without deleting its pods, and its claims are unchanged.'
    : 'Or move its data to an object that matches the release.';
  return {
    code: 'conflict',
    message: `${getDisplayName(object)}, ${path}: ${version} changes it, but it is immutable and the object contains data. Add to \`resolve\`: ${formatResolveEntry(object, path, 'local')}. ${alternative}`,
  };
}
