import { RefusalError } from '#model';
import { isRecord, mapStrings, parseSegments } from '#objects';
import type { DriverContext } from '../driver.js';
import type { HelmValues } from './release-storage.js';

/** Merges the Product's `helm.values` over the release's `releaseValues`. Helm adds the chart's defaults. */
export function computeValues(
  { part, product, cluster }: DriverContext,
  releaseValues: HelmValues = {},
): HelmValues {
  const variables = new Map(
    Object.entries({ ...product.defaults, ...product.variables, ...cluster.variables }),
  );
  const productValues = mapStrings(part.helm?.values ?? {}, (text, path) =>
    substituteVariables(text, variables, path.join('.')),
  );
  return mergeValues(releaseValues, productValues);
}

/** Returns the paths in `values` that by convention contain an image tag or digest. */
export function findImagePins(values: HelmValues, prefix = ''): string[] {
  return Object.entries(values).flatMap(([key, value]) => {
    if (isRecord(value)) return findImagePins(value, `${prefix}${key}.`);
    return value && /image\.?(?:tag|digest)$/i.test(prefix + key) ? [prefix + key] : [];
  });
}

/**
 * Merges as Helm merges values files: mappings by key, anything else by replacement. A null stays, to unset a default.
 */
function mergeValues(base: HelmValues, overrides: HelmValues): HelmValues {
  const merged = Object.entries(overrides).map(([key, value]) => {
    const old = base[key];
    return [key, isRecord(old) && isRecord(value) ? mergeValues(old, value) : value];
  });
  return { ...base, ...Object.fromEntries(merged) };
}

function substituteVariables(text: string, variables: ReadonlyMap<string, string>, path: string): string {
  const segments = parseSegments(text, false);
  // Beside `{{ if … }}`, an `{{ end }}` is for the chart's `tpl`.
  const isTemplate = segments.some((segment) => typeof segment === 'string' && segment.includes('{{'));
  const substituted = segments.map((segment) => {
    if (typeof segment === 'string') return segment;
    const value = variables.get(segment.name) ?? (isTemplate ? segment.text : undefined);
    if (value !== undefined) return value;
    throw new RefusalError({
      code: 'missing-variable',
      message: `helm.values.${path} uses ${segment.text}, which has no value. Set it in the Cluster's or the Product's \`variables\`; to keep the text as it is, set it to "${segment.text}".`,
    });
  });
  return substituted.join('');
}
