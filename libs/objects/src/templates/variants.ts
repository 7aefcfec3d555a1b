import { RefusalError } from '#model';
import { isRecord, getObjectKey, type KubeObject, getValueAt } from '../object.js';
import type { ObjectTemplate } from './template.js';

type Choice = Record<string, string>;

/**
 * If `files` contains a variable, a release has variants, such as standard and experimental. Returns the most
 * similar variant for each live object. A cluster may mix variants.
 */
export function inferChoices(
  templates: ObjectTemplate[],
  live: ReadonlyMap<string, KubeObject>,
): Record<string, Choice> {
  const choices: Record<string, Choice> = {};
  for (const [key, variants] of groupByKey(templates.filter(({ choice }) => choice))) {
    const object = live.get(key);
    if (!object) continue;
    const getMetadataMaps = ({ metadata }: KubeObject): unknown => [metadata.labels, metadata.annotations];
    const byMetadata = selectTopScoring(variants, (variant) =>
      computeSimilarity(getMetadataMaps(variant.object), getMetadataMaps(object)),
    );
    const [choice, ...others] = listChoices(
      listChoices(byMetadata).length > 1
        ? selectTopScoring(byMetadata, (variant) => computeSimilarity(variant.object, object))
        : byMetadata,
    );
    if (choice && others.length === 0) choices[key] = choice;
  }
  return choices;
}

/** The installation's variant: that of the objects which exist in several variants, if they agree. */
export function getCommonChoice(templates: ObjectTemplate[], choices: Record<string, Choice>): Choice {
  const votes = [...groupByKey(templates)].flatMap(([key, variants]) => {
    const choice = choices[key];
    return choice ? [{ choice, contested: listChoices(variants).length > 1 }] : [];
  });
  const counted = votes.some(({ contested }) => contested)
    ? votes.filter(({ contested }) => contested)
    : votes;
  const [only, ...others] = listChoices(counted);
  return only && others.length === 0 ? only : {};
}

export function isChosen({ choice = {} }: ObjectTemplate, values: Choice): boolean {
  return Object.entries(choice).every(([name, value]) => getValueAt(values, name) === value);
}

/** Throws a `RefusalError` if `templates` has variants. Called when none of them was selected. */
export function throwMissingVariant(templates: ObjectTemplate[]): void {
  const choices = listChoices(templates);
  const [name] = Object.keys(choices[0] ?? {});
  if (name === undefined) return;
  const values = [...new Set(choices.map((choice) => choice[name]))].join(', ');
  throw new RefusalError({
    code: 'missing-variable',
    message: `\`files\` needs the variable "${name}", and neither the variables nor the live objects give a value that the release has. Set it to one of ${values} in the \`variables\` of the Cluster or the Product.`,
  });
}

function groupByKey(templates: ObjectTemplate[]): Map<string, ObjectTemplate[]> {
  return Map.groupBy(templates, ({ object }) => getObjectKey(object));
}

function listChoices(items: { choice?: Choice }[]): Choice[] {
  return [
    ...new Map(items.flatMap(({ choice }) => (choice ? [[JSON.stringify(choice), choice]] : []))).values(),
  ];
}

function selectTopScoring(
  variants: ObjectTemplate[],
  getScore: (variant: ObjectTemplate) => number,
): ObjectTemplate[] {
  const scores = variants.map(getScore);
  const top = Math.max(...scores);
  return variants.filter((_, index) => scores[index] === top);
}

/** The number of leaf values of `released` that `live` matches, minus the number that it does not. */
function computeSimilarity(released: unknown, live: unknown): number {
  if (released === undefined) return 0;
  if (!isRecord(released) && !Array.isArray(released)) return released === live ? 1 : -1;
  return Object.entries(released).reduce(
    (sum, [key, value]) => sum + computeSimilarity(value, getValueAt(live, key)),
    0,
  );
}
