import type { KubeObject } from '../object.js';
import { parsePlainScalar } from '../yaml/scalars.js';
import type { VariableValue } from './infer-variables.js';
import type { JsonPath } from './map-strings.js';
import { type Placeholder, getPlaceholderPattern, getPlaceholders, parseSegments } from './syntax.js';
import { mapTemplateStrings, mayHoldPlaceholder, type ObjectTemplate } from './template.js';

export interface VariableResolver {
  /** `inProse` is set where the placeholder may belong to another template engine, as in an alert's summary. */
  get(name: string, inProse: boolean): VariableValue | undefined;
  /** Used if the placeholder has no default. */
  getFallback(name: string): VariableValue | undefined;
  /** Whether the live object contains the placeholder verbatim. */
  isLiteral(name: string): boolean;
}

const PROSE_KEY = /description|summary|message|legend|title|template|format|runbook/i;
/** Fields whose values are always strings. */
const TEXT_MAP =
  /^(?:labels|annotations|matchLabels|nodeSelector|selector|data|stringData|args|command|values)$/;
const TEXT_FIELD = /^(?:name|namespace|value|image|key|subPath|.*Name)$/;

/**
 * Substitutes `values` into the parsed object, so that a value cannot change its structure. Placeholders without a
 * value are kept, and returned in `missing`.
 */
export function fillTemplate(
  template: ObjectTemplate,
  values: VariableResolver,
): { object: KubeObject; missing: Placeholder[] } {
  const { open, envsubst, bare } = template;
  const missing: Placeholder[] = [];
  if (!open) return { object: template.object, missing };

  const resolvePlaceholder = (placeholder: Placeholder, inProse: boolean): VariableValue => {
    const { name, fallback, text, operation } = placeholder;
    const value = operation ? undefined : values.get(name, inProse);
    if (value !== undefined && (value !== '' || fallback === undefined)) return value;
    if (fallback !== undefined)
      return parseSegments(fallback, envsubst)
        .map((part) => (typeof part === 'string' ? part : resolvePlaceholder(part, false)))
        .join('');
    const last = operation ? undefined : values.getFallback(name);
    if (last === undefined && !inProse && !values.isLiteral(name)) missing.push(placeholder);
    return last ?? text;
  };

  const object = mapTemplateStrings(template.object, (text, path, isKey) => {
    if (!mayHoldPlaceholder(text, envsubst)) return text;
    const segments = parseSegments(text, envsubst);
    const [only] = segments.length === 1 ? getPlaceholders(segments) : [];
    if (only && !isKey && bare.has(path.join('/')))
      return coerceValue(resolvePlaceholder(only, false), only, path);

    const allProse = isForeignTemplate(text) || (!only && PROSE_KEY.test(String(path.at(-1))));
    return segments
      .map((segment, index) => {
        if (typeof segment === 'string') return segment;
        const inProse = segment.text.startsWith('{{') && (allProse || followsProseKey(segments[index - 1]));
        return resolvePlaceholder(
          segment,
          inProse || (segment.text.startsWith('{{') && isAnnotationProse(path)),
        );
      })
      .join('');
  });
  return { object, missing };
}

/** Go and Jinja templates contain more than bare names between their braces. */
function isForeignTemplate(text: string): boolean {
  return /\{\{ *end *\}\}|\{%/.test(text) || text.replace(getPlaceholderPattern(false), '').includes('{{');
}

/** Within an embedded file, such as a dashboard's `"legendFormat": "{{pod}}"`. */
function followsProseKey(before: unknown): boolean {
  if (typeof before !== 'string') return false;
  const keys = before.slice(Math.max(before.lastIndexOf('\n'), before.length - 200, 0)).match(/\w+"?:/g);
  return PROSE_KEY.test(keys?.at(-1) ?? '');
}

function isAnnotationProse(path: JsonPath): boolean {
  return path.at(-2) === 'annotations' && PROSE_KEY.test(String(path.at(-1)));
}

/** An unquoted placeholder may become a number or a boolean, as its value would in YAML. */
function coerceValue(value: VariableValue, { fallback }: Placeholder, path: JsonPath): VariableValue {
  if (value === fallback && /^(["']).*\1$/.test(fallback)) return fallback.slice(1, -1);
  if (TEXT_MAP.test(String(path.at(-2))) || TEXT_FIELD.test(String(path.at(-1)))) return String(value);
  return typeof value === 'string' ? (parsePlainScalar(value) ?? value) : value;
}
