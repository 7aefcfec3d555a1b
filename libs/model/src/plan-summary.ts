import type { FieldDiff, ObjectDiff, Plan } from './api/plan.js';
import { groupBy } from './collections.js';

/** True if the plan is not refused only because every cluster that it could upgrade is unreachable. */
export function hasCheckedNoCluster({ phase, deferred, steps, upToDate, warnings }: Plan): boolean {
  const checkedCount =
    steps.length + upToDate.length + warnings.filter(({ code }) => code === 'unhealthy').length;
  return phase === 'Ready' && deferred.length > 0 && checkedCount === 0;
}

export interface SharedChanges {
  /** Display names of the objects that each get all of `changes`. */
  objects: string[];
  changes: FieldDiff[];
}

const LABEL_OR_ANNOTATION = /(?:^|\.)metadata\.(?:labels|annotations)\b/;

/**
 * Moves each label or annotation change that several objects have in common to `shared`. An updated object with
 * nothing else to show is omitted from `objects`.
 */
export function extractSharedChanges(diffs: ObjectDiff[]): {
  shared: SharedChanges[];
  objects: ObjectDiff[];
} {
  const occurrences = diffs.flatMap(({ object, changes }) =>
    changes.filter(({ path }) => LABEL_OR_ANNOTATION.test(path)).map((change) => ({ object, change })),
  );
  const repeated = groupBy(occurrences, ({ change: { path, from, to } }) =>
    JSON.stringify([path, from, to]),
  ).filter((group) => group.length > 1);
  const extracted = new Set(repeated.flat().map(({ change }) => change));
  const shared = groupBy(repeated, (group) => group.map(({ object }) => object).join()).map((groups) => ({
    objects: groups[0].map(({ object }) => object),
    changes: groups.map(([{ change }]) => change),
  }));
  const objects = diffs.flatMap((diff) => {
    const changes = diff.changes.filter((change) => !extracted.has(change));
    const isCovered =
      diff.action === 'update' && diff.changes.length > 0 && changes.length + diff.kept.length === 0;
    return isCovered ? [] : [{ ...diff, changes }];
  });
  return { shared, objects };
}
