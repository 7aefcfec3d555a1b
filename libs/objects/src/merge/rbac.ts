import { isDeepStrictEqual } from 'node:util';
import { mapSides, type MergeInputs } from './field-path.js';

export type PolicyRule = Partial<
  Record<'apiGroups' | 'resources' | 'resourceNames' | 'nonResourceURLs' | 'verbs', string[]>
>;

/** One verb on one target. The target is a rule without its verbs, as JSON. */
interface Grant {
  target: string;
  verb: string;
}

function listGrants(rule: PolicyRule): Grant[] {
  const names = rule.resourceNames?.length ? rule.resourceNames.map((name) => [name]) : [undefined];
  const targets: PolicyRule[] = [
    ...(rule.nonResourceURLs ?? []).map((url) => ({ nonResourceURLs: [url] })),
    ...(rule.apiGroups ?? []).flatMap((group) =>
      (rule.resources ?? []).flatMap((resource) =>
        names.map((resourceNames) => ({ apiGroups: [group], resources: [resource], resourceNames })),
      ),
    ),
  ];
  return targets.flatMap((target) =>
    (rule.verbs ?? []).map((verb) => ({ target: JSON.stringify(target), verb })),
  );
}

const getGrantId = ({ target, verb }: Grant): string => target + verb;

const getGrantIds = (rules: PolicyRule[]): Set<string> => new Set(rules.flatMap(listGrants).map(getGrantId));

export function hasSameGrants(left: PolicyRule[], right: PolicyRule[]): boolean {
  return isDeepStrictEqual(getGrantIds(left), getGrantIds(right));
}

/** Returns `rule` if every grant passes `shouldKeep`, otherwise one rule for each target with remaining verbs. */
function filterRule(rule: PolicyRule, shouldKeep: (grant: string) => boolean): PolicyRule[] {
  const grants = listGrants(rule);
  const left = grants.filter((grant) => shouldKeep(getGrantId(grant)));
  if (left.length === grants.length) return [rule];
  const verbs = new Map<string, string[]>();
  for (const { target, verb } of left) verbs.set(target, [...(verbs.get(target) ?? []), verb]);
  return [...verbs].map(([target, list]) => ({ ...(JSON.parse(target) as PolicyRule), verbs: list }));
}

/** Merges a role by what it grants, so rules may be regrouped freely and never conflict. */
export function mergeRules(sides: MergeInputs<PolicyRule[]>): PolicyRule[] {
  const { base, next, live } = mapSides(sides, getGrantIds);
  if (isDeepStrictEqual(sides.base, sides.live)) return sides.next;
  const merged = [
    ...sides.next.flatMap((rule) => filterRule(rule, (grant) => live.has(grant) || !base.has(grant))),
    ...sides.live.flatMap((rule) => filterRule(rule, (grant) => !base.has(grant) && !next.has(grant))),
  ];
  return hasSameGrants(merged, sides.live) ? sides.live : merged;
}
