import { getObjectKey, mergeObject } from '#objects';
import {
  packTransitions,
  type ObjectTransition,
  type RollbackChangeSet,
  unpackTransitions,
} from './change-set.js';

/** Builds one rollback for `later` and for the unfinished hop `earlier` from which it started. */
export function combineRollbackChangeSets(
  earlier: RollbackChangeSet,
  later: RollbackChangeSet,
): RollbackChangeSet {
  const transitions = new Map<string, ObjectTransition>();
  for (const transition of [earlier, later].flatMap((rollback) => unpackTransitions(rollback.transitions))) {
    const object = transition.before ?? transition.after;
    if (!object) continue;
    const first = transitions.get(getObjectKey(object));
    transitions.set(getObjectKey(object), first ? joinTransitions(first, transition) : transition);
  }
  const crds = new Map([...later.crds, ...earlier.crds].map((crd) => [crd.name, crd]));
  return {
    ...earlier,
    crds: [...crds.values()],
    transitions: packTransitions([...transitions.values()].filter(({ before, after }) => before ?? after)),
  };
}

/** Changes that other clients made between the two hops are kept in `before`. */
function joinTransitions(first: ObjectTransition, second: ObjectTransition): ObjectTransition {
  if (!first.before || !second.before) return { ...second, before: first.before };
  const sides = { base: first.after ?? first.before, next: first.before, live: second.before };
  return { ...second, before: mergeObject(sides, { prefer: () => 'local' }).object };
}
