import { combineRollbackChangeSets } from '#apply';
import type { HelmRollbackChange } from './prepare.js';

/** Undefined if another client has created a revision after the one that `earlier` rolls back. */
export function combineHelmRollbacks(
  earlier: HelmRollbackChange,
  later: HelmRollbackChange,
): HelmRollbackChange | undefined {
  if (later.last > earlier.last + 1) return undefined;
  return { ...earlier, objects: combineRollbackChangeSets(earlier.objects, later.objects) };
}
