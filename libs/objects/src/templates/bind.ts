import type { Refusal } from '#model';
import { createServiceRemapper } from '../namespaces/services.js';
import { getDisplayName, getObjectKey, type KubeObject } from '../object.js';
import { getCommonChoice, isChosen, inferChoices, throwMissingVariant } from './variants.js';
import { fillTemplate, type VariableResolver } from './substitute.js';
import { findInstances, type NameValues, listNameVariables } from './names.js';
import { inferVariables } from './infer-variables.js';
import type { Placeholder } from './syntax.js';
import { createTagNormalizer } from './tags.js';
import { mapTemplateStrings, type ObjectTemplate } from './template.js';
import { type ReleaseSide, type VariableSource, createResolverFactory } from './values.js';

export interface HopInput {
  /** Empty for a fresh install. */
  base: ObjectTemplate[];
  next: ObjectTemplate[];
  live: KubeObject[];
  /** Set in the Cluster or the Product. */
  variables: Record<string, string>;
  defaults: Record<string, string>;
  /** From the first binding of this hop, since the hop's writes may have replaced the values that it read. */
  checkpoint?: unknown;
}

export interface BoundHop {
  /** Substituted with the values that the cluster was installed with. */
  base: KubeObject[];
  /** Configured values take precedence, so that one which differs from the live value counts as a change. */
  next: KubeObject[];
  checkpoint: unknown;
  /** For an object of `base` or `next` that the Product's patches changed: the object without them. */
  unpatched(object: KubeObject): KubeObject | undefined;
  /** Refusals for the placeholders that are left in an object which is about to be written. */
  getUnfilledRefusals(merged: KubeObject): Refusal[];
}

interface BindingCheckpoint {
  choices: Record<string, Record<string, string>>;
  sources: Record<string, VariableSource>;
}

interface Instance {
  template: ObjectTemplate;
  nameValues: NameValues;
}

/** Binds both releases of a hop to one cluster: selects variants, expands templated names, substitutes variables. */
export function bindHop(input: HopInput): BoundHop {
  const live = new Map(input.live.map((object) => [getObjectKey(object), object]));
  const previous = input.checkpoint as BindingCheckpoint | undefined;
  const all = [...input.base, ...input.next];
  const choices = { ...inferChoices(all, live), ...previous?.choices };
  const common = getCommonChoice(all, choices);
  const selectTemplates = (side: ReleaseSide): ObjectTemplate[] =>
    input[side].filter((template) => {
      if (!template.choice) return true;
      const found = { ...common, ...choices[getObjectKey(template.object)] };
      return isChosen(template, {
        ...input.defaults,
        ...(side === 'base' ? { ...input.variables, ...found } : { ...found, ...input.variables }),
      });
    });
  const normalizeTags = createTagNormalizer(input.base, live);
  const templates = {
    base: selectTemplates('base').map(normalizeTags),
    next: selectTemplates('next').map(normalizeTags),
  };
  if (templates.next.length === 0) throwMissingVariant(input.next);

  const found = findInstances([...templates.base, ...templates.next], input.live);
  const expandInstances = (
    sources: BindingCheckpoint['sources'],
  ): Record<ReleaseSide, Map<string, Instance>> => {
    const getResolver = createResolverFactory(input, sources);
    return {
      base: buildInstances(templates.base, found, (nameValues) => getResolver('base', { nameValues })),
      next: buildInstances(templates.next, found, (nameValues) => getResolver('next', { nameValues })),
    };
  };
  // Names may need values that only other objects contain, so they are expanded before and after those are read.
  const sources = {
    ...readSources(expandInstances(readSources(expandInstances({}), live)), live),
    ...previous?.sources,
  };
  const instances = expandInstances(sources);
  const getResolver = createResolverFactory(input, sources);

  const missing = new Map<string, Placeholder[]>();
  const unpatchedObjects = new Map<KubeObject, KubeObject>();
  const perInstance = new Set(templates.base.flatMap(listNameVariables));
  const bindSide = (side: ReleaseSide): KubeObject[] =>
    [...instances[side]].flatMap(([key, { template, nameValues }]) => {
      const values = getResolver(side, { nameValues, key, kind: template.object.kind });
      const filled = fillTemplate(template, values);
      // The cluster has no such object, and the installed release could have had any number of them.
      const isUnresolved = (name: string): boolean =>
        perInstance.has(name) && filled.missing.some((unresolved) => unresolved.name === name);
      if (listNameVariables(template).some(isUnresolved)) return [];
      missing.set(key, [...(missing.get(key) ?? []), ...filled.missing]);
      if (template.unpatched)
        unpatchedObjects.set(filled.object, fillTemplate(template.unpatched, values).object);
      return [filled.object];
    });
  const [base, next] = [bindSide('base'), bindSide('next')];
  const remapServices = createServiceRemapper([...base, ...next], live);
  const remapObject = (object: KubeObject): KubeObject => {
    const [moved, unpatched] = [remapServices(object), unpatchedObjects.get(object)];
    if (unpatched && moved !== object) unpatchedObjects.set(moved, remapServices(unpatched));
    return moved;
  };

  return {
    base: base.map(remapObject),
    next: next.map(remapObject),
    checkpoint: { choices, sources } satisfies BindingCheckpoint,
    unpatched: (object) => unpatchedObjects.get(object),
    getUnfilledRefusals: (merged) =>
      getMissingVariableRefusals(merged, missing.get(getObjectKey(merged)) ?? [], sources),
  };
}

function buildInstances(
  templates: ObjectTemplate[],
  found: NameValues[],
  values: (nameValues: NameValues) => VariableResolver,
): Map<string, Instance> {
  const instances = new Map<string, Instance>();
  for (const template of templates) {
    const names = template.open ? listNameVariables(template) : [];
    if (names.length === 0) {
      instances.set(getObjectKey(template.object), { template, nameValues: {} });
      continue;
    }
    const matching = found.filter((candidate) => names.every((name) => Object.hasOwn(candidate, name)));
    const { apiVersion, kind, metadata } = template.object;
    const identity = { ...template, object: { apiVersion, kind, metadata } };
    for (const candidate of matching.length > 0 ? matching : [{}]) {
      const nameValues = Object.fromEntries(
        Object.entries<string>(candidate).filter(([name]) => names.includes(name)),
      );
      instances.set(getObjectKey(fillTemplate(identity, values(nameValues)).object), {
        template,
        nameValues,
      });
    }
  }
  return instances;
}

function readSources(
  { base, next }: Record<ReleaseSide, Map<string, Instance>>,
  live: ReadonlyMap<string, KubeObject>,
): BindingCheckpoint['sources'] {
  const sources: BindingCheckpoint['sources'] = {};
  for (const [key, { nameValues }] of new Map([...base, ...next])) {
    const [object, baseTemplate, nextTemplate] = [
      live.get(key),
      base.get(key)?.template,
      next.get(key)?.template,
    ];
    if (object && (baseTemplate?.open || nextTemplate?.open))
      sources[key] = { ...inferVariables(baseTemplate, nextTemplate, object), kind: object.kind, nameValues };
  }
  return sources;
}

function getMissingVariableRefusals(
  merged: KubeObject,
  missing: Placeholder[],
  sources: BindingCheckpoint['sources'],
): Refusal[] {
  const unresolved = new Map<string, Placeholder>();
  if (missing.length === 0) return [];
  mapTemplateStrings(merged, (text) => {
    for (const placeholder of missing)
      if (text.includes(placeholder.text)) unresolved.set(placeholder.name, placeholder);
    return text;
  });
  return [...unresolved.values()].map(({ name, text, operation }) => {
    const cause = Object.values(sources).some(
      ({ values, kind }) => kind !== 'Secret' && Object.hasOwn(values, name),
    )
      ? 'the live objects disagree on its value'
      : 'no live object shows its value';
    return {
      code: 'missing-variable',
      message: operation
        ? `${getDisplayName(merged)} contains ${text}, and only \${NAME} and \${NAME:=default} are substituted. Set that field with one of the Product's \`patches\`.`
        : `${getDisplayName(merged)} needs the variable "${name}", and ${cause}. Set it in the \`variables\` of the Cluster or the Product. If ${text} is meant as text, give that as its value.`,
    };
  });
}
