import { checkNodesParts, mergePresetNodes } from './nodes.js';
import { listKindFields } from './part-kind.js';
import { sortProviders, withProviders } from './resolve-providers.js';
import { resolveSource, resolveVersions } from './resolve-source.js';
import { partFields, type PartSpec } from './resources/part.js';
import type { Part, Product, ProductSpec, ResolvedProduct } from './resources/product.js';
import { createSpecError, findClosestMatch, type ValidationIssue } from './validate.js';

type PartFields = Pick<PartSpec, keyof typeof partFields>;

/** An OpenShift update replaces every node sequentially. */
const OPENSHIFT_HOP_TIMEOUT = '6h';

/** Expands a Product's preset, and copies the top-level fields of the spec into each part. */
export function resolveProduct(product: Product, presets: ReadonlyMap<string, ProductSpec>): ResolvedProduct {
  const spec = withPreset(product.spec, presets);
  const parts: PartSpec[] = spec.parts ?? [{ name: 'main' }];
  const duplicateIndex = parts.findIndex(
    ({ name }, index) => parts.findIndex((part) => part.name === name) < index,
  );
  if (duplicateIndex >= 0)
    throw createSpecError(['parts', duplicateIndex, 'name'], 'an earlier part has this name; choose another');

  checkPatches(spec, []);
  parts.forEach((part, index) => checkPatches(part, ['parts', index]));
  const expandedParts = withProviders(parts.map((part) => withInherited(part, spec)));
  checkNodesParts(expandedParts);
  checkOpenShift(spec, expandedParts);
  const context = { product: product.metadata.name, parts: expandedParts, versions: spec.versions };
  return {
    name: product.metadata.name,
    skip: spec.skip ?? [],
    stops: spec.stops ?? [],
    variables: spec.variables ?? {},
    defaults: spec.defaults ?? {},
    ...(spec.assumeVersion && { assumeVersion: spec.assumeVersion }),
    ...(spec.extraVersions && { extraVersions: spec.extraVersions }),
    ...(spec.buildMonths && { buildMonths: spec.buildMonths }),
    ...(spec.versions && { versions: resolveVersions(spec.versions) }),
    parts: sortProviders(
      expandedParts.map((part, index): Part => ({
        ...part,
        source: resolveSource(part, context),
        requires: [spec.requires ?? [], parts[index]?.requires ?? []].flat(),
        maxSkew: part.maxSkew ?? 1,
        ...(part.openshift && { hopTimeout: part.hopTimeout ?? OPENSHIFT_HOP_TIMEOUT }),
      })),
    ),
  };
}

function withPreset(spec: ProductSpec, presets: ReadonlyMap<string, ProductSpec>): ProductSpec {
  if (spec.preset === undefined) return spec;
  const preset = presets.get(spec.preset);
  if (!preset) {
    const suggestion = findClosestMatch(spec.preset, presets.keys());
    const hint = suggestion
      ? `did you mean "${suggestion}"?`
      : `the presets are ${[...presets.keys()].join(', ')}`;
    throw createSpecError(['preset'], `no preset is named "${spec.preset}"; ${hint}`);
  }
  return {
    ...preset,
    // These fields all select the content, so any one of them replaces the preset's selection.
    ...((spec.files ?? spec.kustomize ?? spec.helm) && {
      files: undefined,
      kustomize: undefined,
      helm: undefined,
    }),
    ...spec,
    ...(spec.helm && { helm: { ...preset.helm, ...spec.helm } }),
    ...mergePresetNodes(preset, spec),
    ...mergeSafetyFields(preset, spec),
    variables: { ...preset.variables, ...spec.variables },
    defaults: { ...preset.defaults, ...spec.defaults },
  };
}

/** The fields that protect a cluster: the values in `spec` add to those of `preset`, and never replace them. */
function mergeSafetyFields(preset: ProductSpec, spec: ProductSpec): ProductSpec {
  const lists = (['stops', 'extraVersions', 'optInFlags'] as const)
    .filter((field) => preset[field] && spec[field])
    .map((field) => [field, [...new Set([...(preset[field] ?? []), ...(spec[field] ?? [])])]]);
  const months = Object.entries(spec.buildMonths ?? {}).map(([month, versions]) => [
    month,
    [...(preset.buildMonths?.[month] ?? []), ...versions],
  ]);
  return {
    ...Object.fromEntries(lists),
    ...(spec.buildMonths && { buildMonths: { ...preset.buildMonths, ...Object.fromEntries(months) } }),
  };
}

function withInherited(partValue: PartSpec, sharedValue: PartFields): PartSpec {
  const inherited = (Object.keys(partFields) as (keyof PartFields)[])
    .map((field) => [field, inheritValue(sharedValue[field], partValue[field])])
    .filter(([, value]) => value !== undefined);
  const part: PartSpec = { ...partValue, ...Object.fromEntries(inherited) };
  const [kind, second] = listKindFields(part);
  if (kind && second) {
    throw createSpecError(
      [second.field],
      `the part "${part.name}" has both "${kind.field}" and "${second.field}", but a part is of one kind; give each its own entry under "parts"`,
    );
  }

  return part;
}

function inheritValue(sharedValue: unknown, partValue: unknown): unknown {
  return Array.isArray(sharedValue) && Array.isArray(partValue)
    ? [...sharedValue, ...partValue]
    : (partValue ?? sharedValue);
}

function checkOpenShift({ versions, stops }: ProductSpec, parts: PartSpec[]): void {
  if (!parts.some(({ openshift }) => openshift)) {
    if (versions && 'graph' in versions)
      throw createSpecError(['versions', 'graph'], 'is for a part that has "openshift"');
  } else if (parts.length > 1) {
    throw createSpecError(['parts'], 'OpenShift follows releases of its own. Give it a Product of its own');
  } else if (stops) {
    throw createSpecError(
      ['stops'],
      'do not apply to OpenShift, whose update graph defines the path. Remove them',
    );
  }
}

function checkPatches({ patches = [] }: PartFields, parentPath: ValidationIssue['path']): void {
  const index = patches.findIndex(({ patch, path }) => patch === undefined || path !== undefined);
  if (index < 0) return;
  throw createSpecError(
    [...parentPath, 'patches', index],
    'needs its text in "patch", and no "path": the hub opens no file. "fleetstep apply -f" reads a path for you',
  );
}
