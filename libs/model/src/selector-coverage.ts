import { formatList } from './collections.js';
import type { Warning } from './refusal.js';
import type { AutoUpgrade } from './resources/rollout.js';
import type { Window } from './resources/window.js';
import { listSelectorTerms, parseSelector, type Labels } from './selector.js';

const MAX_HINT_ITEMS = 6;

/** A sentence on the labels that `fleet` has for the selector's keys, with a leading space. Empty if it has none. */
export function describeFleetLabels(selector: string, fleet: Labels[]): string {
  const keys = new Set(listSelectorTerms(selector).map(({ key }) => key));
  const pairs = fleet.flatMap((labels) => Object.entries(labels));
  const knownKeys = new Set(pairs.map(([key]) => key));
  const isKeyUnknown = !keys.isSubsetOf(knownKeys);
  const items = isKeyUnknown
    ? knownKeys
    : new Set(pairs.filter(([key]) => keys.has(key)).map((pair) => pair.join('=')));
  if (items.size === 0) return '';
  return ` Clusters have ${isKeyUnknown ? 'the label keys ' : ''}${formatList([...items].sort(), MAX_HINT_ITEMS)}.`;
}

/**
 * Warns if `selector` matches no cluster of `fleet`, or lists a value that none has, as in `env in (dev,prdo)`.
 * `subject` names the selector's owner and starts the message. The message quotes labels only of `visibleFleet`.
 */
export function checkSelectorCoverage(
  subject: string,
  selector: string | undefined,
  fleet: Labels[],
  visibleFleet = fleet,
): Warning[] {
  if (!selector?.trim()) return [];
  const code = 'empty-selector';
  if (!fleet.some(parseSelector(selector)))
    return [
      {
        code,
        message: `${subject} selects no cluster with "${selector}".${describeFleetLabels(selector, visibleFleet)}`,
      },
    ];
  const unmatched = listSelectorTerms(selector).flatMap(({ key, values }) =>
    values
      .filter((value) => !fleet.some((labels) => labels[key] === value))
      .map((value) => `${key}=${value}`),
  );
  if (unmatched.length === 0) return [];
  return [
    { code, message: `${subject} selects "${selector}", but no cluster has ${unmatched.join(' or ')}.` },
  ];
}

/** As `checkSelectorCoverage`, for a Window or freeze that does not set `allowEmpty`. */
export function checkWindowCoverage({ metadata, spec }: Window, fleet: Labels[]): Warning[] {
  const subject = `The ${spec.freeze ? 'freeze' : 'Window'} ${metadata.name}`;
  return spec.allowEmpty ? [] : checkSelectorCoverage(subject, spec.clusterSelector, fleet);
}

/** Its rollouts refuse an empty stage, but only once a release appears, which may be weeks after it is applied. */
export function checkAutoUpgradeCoverage(
  { metadata: { name }, spec: { rollout } }: AutoUpgrade,
  fleet: Labels[],
): Warning[] {
  const stages = (rollout.stages ?? []).filter(({ allowEmpty }) => !allowEmpty);
  return [
    ...checkSelectorCoverage(`The AutoUpgrade ${name}`, rollout.clusterSelector, fleet),
    ...stages.flatMap((stage) =>
      checkSelectorCoverage(
        `The stage ${stage.name} of the AutoUpgrade ${name}`,
        stage.clusterSelector,
        fleet,
      ),
    ),
  ];
}

/** The `empty-selector` refusal for a Window that is being applied. Undefined if it may be stored. */
export function getEmptyWindowError(window: Window, fleet: Labels[]): string | undefined {
  const [warning] = fleet.some(parseSelector(window.spec.clusterSelector))
    ? []
    : checkWindowCoverage(window, fleet);
  const flag = window.spec.freeze ? ' (--allow-empty)' : '';
  return (
    warning &&
    `[${warning.code}] ${warning.message} Correct the selector or, for clusters that are added later, set allowEmpty: true${flag}.`
  );
}
