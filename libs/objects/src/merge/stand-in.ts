import { parseImage } from '../image.js';
import { getGroupKind, isRecord, type KubeObject } from '../object.js';
import { isAbsent } from './defaults.js';
import { mapImageReferences } from './image-references.js';
import { isControllerManager, isControllerPath, isOmittedValue } from './local-changes.js';
import { selectAuthoredFields } from './managed-fields.js';
import { type MergeResult, mergeObject, type MergeOptions } from './merge.js';
import type { MergeInputs } from './field-path.js';
import { parseLastApplied, toWritable } from './writable.js';

export interface StandInOptions extends Pick<MergeOptions, 'keep' | 'foreign' | 'schema'> {
  /** The stand-in precedes the installed release, which then has whatever it and the next release both have. */
  isOlder: boolean;
  /** Paths at which the merge from the stand-in had a conflict, resolved or not. */
  conflictPaths: string[];
  /** Called for each difference that the installed release may explain. True takes `sides.next`. */
  confirm(path: string, sides: MergeInputs): boolean;
}

/** kubectl commands that change an object and never install one. */
const EDITOR_MANAGER = /^(?:kubectl-(?:edit|patch|set|label|annotate|rollout)|k9s)$/;

/** Environment-specific fields. If the next release does not set one, keeping the live value is safe. */
const ENVIRONMENT_PATH =
  /(?:^|\.)(?:labels|annotations|nodeSelector|tolerations|affinity|topologySpreadConstraints|imagePullSecrets|priorityClassName|resources|caBundle)(?:$|[.[])/;

/**
 * Completes a merge whose `base` only approximates the installed release. Each value in which `merged` still
 * differs from `next` was treated as a local change, but may come from the installed release.
 */
export function mergeStandInDifferences(
  { base, next, live, merged }: MergeInputs<KubeObject> & { merged: KubeObject },
  { isOlder, conflictPaths, confirm, ...options }: StandInOptions,
): Pick<MergeResult, 'object' | 'changed'> {
  let isConfirmed = false;
  const { object } = mergeObject(
    { base: estimateInstalled({ base, next, live }), next, live: merged },
    {
      ...options,
      prefer: (path) => (conflictPaths.includes(path) ? 'local' : 'release'),
      confirm: (path, sides) => {
        if (isOlder && isAbsent(sides.live)) return false;
        if (conflictPaths.some((other) => other === path || other.startsWith(`${path}[`))) return false;
        if (isControllerPath(live, path) || !canReleaseExplain(path, sides) || !confirm(path, sides))
          return false;
        return (isConfirmed = true);
      },
    },
  );
  return { object: isConfirmed ? object : merged, changed: isConfirmed };
}

/** The object as installed: its last-applied annotation, or else `live` without the edits in `managedFields`. */
function estimateInstalled({ base, next, live }: MergeInputs<KubeObject>): KubeObject {
  const isInstaller = (manager: string): boolean =>
    !isControllerManager(manager) && !EDITOR_MANAGER.test(manager);
  const installed = parseLastApplied(live) ?? selectAuthoredFields(live, base, isInstaller);
  if (getGroupKind(live) !== 'Secret') return installed;
  // An existing Secret value may be generated, so it is never replaced.
  const { data } = toWritable(next);
  const shared = Object.entries(isRecord(data) ? data : {}).filter(([key]) => key in Object(live.data));
  return { ...toWritable(installed), data: Object.fromEntries(shared) };
}

function canReleaseExplain(path: string, { next, live }: MergeInputs): boolean {
  if (path === 'spec.replicas' || path.endsWith('.namespace')) return false;
  if (isAbsent(next)) return !ENVIRONMENT_PATH.test(path);
  if (isAbsent(live)) return !isOmittedValue(path.slice(path.lastIndexOf('.') + 1), next);
  if (typeof next !== 'string' || typeof live !== 'string') return true;
  if (path.endsWith('.image')) return ![undefined, parseImage(next).tag].includes(parseImage(live).tag);
  return mapImageReferences(next, () => '') !== mapImageReferences(live, () => '');
}
