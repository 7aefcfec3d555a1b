import { CheckEvaluationError, type CheckVariables } from './context.js';

const PLACEHOLDER = /\{\{\s*([A-Za-z_][-\w./]*)\s*\}\}/g;
const LABEL_PREFIX = 'cluster.labels.';

/** A placeholder's value. `before` is the preceding template text, with other placeholders replaced by `x`. */
interface Slot {
  name: string;
  value: string;
  before: string;
}

export type PlaceholderResolver = (name: string) => string;

export function createPlaceholderResolver({ cluster, version }: CheckVariables): PlaceholderResolver {
  const getRequiredValue = (record: Record<string, string>, key: string, errorMessage: string): string => {
    const value = Object.hasOwn(record, key) ? record[key] : undefined;
    if (value === undefined) throw new CheckEvaluationError(errorMessage);
    return value;
  };
  return (name) => {
    if (name === 'version') return version;
    if (name === 'cluster.name') return cluster.name;
    const label = name.startsWith(LABEL_PREFIX) && name.slice(LABEL_PREFIX.length);
    return label
      ? getRequiredValue(
          cluster.labels,
          label,
          `the Cluster has no label ${label}; add it, or give the check a clusterSelector`,
        )
      : getRequiredValue(
          cluster.variables,
          name,
          `{{${name}}} has no value; set it in the Cluster's variables`,
        );
  };
}

export function hasPlaceholder(template: string): boolean {
  return template.search(PLACEHOLDER) >= 0;
}

export function fillTemplate(
  template: string,
  values: PlaceholderResolver,
  formatValue = ({ value }: Slot): string => value,
): string {
  return template.replace(PLACEHOLDER, (_, name: string, offset: number) =>
    formatValue({ name, value: values(name), before: template.slice(0, offset).replace(PLACEHOLDER, 'x') }),
  );
}

function requireMatch(pattern: RegExp, { name, value }: Slot, description: string): string {
  if (pattern.test(value)) return value;
  throw new CheckEvaluationError(`the value of {{${name}}} must be ${description}`);
}

/** A leading placeholder is the base URL. Any other value is confined to the URL component that contains it. */
export function fillUrl(template: string, values: PlaceholderResolver): string {
  return fillTemplate(template.trim(), values, (slot) => {
    if (slot.before === '')
      return requireMatch(/^https?:\/\/[^\s?#]+$/, slot, 'an http or https URL').replace(/\/$/, '');
    if (/^\w+:\/\/[^/?#]*$/.test(slot.before))
      return requireMatch(/^[-\w.]+(?::\d+)?$/, slot, 'valid in a host name');
    // Encoding is not enough: URL parsers also treat %2e%2e as "..".
    return encodeURIComponent(requireMatch(/^(?!\.\.?$)/, slot, 'neither "." nor ".."'));
  });
}

/** Trims each value, because a token read from a file usually ends with a newline. */
export function fillHeader(template: string, values: PlaceholderResolver): string {
  return fillTemplate(template, values, (slot) =>
    requireMatch(/^[\t -~]*$/, { ...slot, value: slot.value.trim() }, 'one line of ASCII, to go in a header'),
  );
}

export function fillName(template: string, values: PlaceholderResolver): string {
  return fillTemplate(template, values, (slot) =>
    requireMatch(/^\w[-\w.:]*$/, slot, 'a Kubernetes name or label value'),
  );
}

/** Matches comments and strings, including unterminated ones. A string may be preceded by `=~` or `!~`. */
const PROMQL_TEXT = /#.*|([=!]~\s*)?(?:(["'])(?:\\[^]|(?!\2)[^\\])*(\2)?|(`)[^`]*(`)?)/g;

export function fillPromQl(template: string, values: PlaceholderResolver): string {
  return fillTemplate(template, values, (slot) => {
    const [, regex, quote, closed, backtick, backtickClosed] =
      [...slot.before.matchAll(PROMQL_TEXT)].at(-1) ?? [];
    const escaped = regex ? slot.value.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&') : slot.value;
    if (quote && !closed)
      return escaped.replaceAll('\\', '\\\\').replaceAll(quote, `\\${quote}`).replaceAll('\n', '\\n');
    if (backtick && !backtickClosed)
      return requireMatch(/^[^`]*$/, { ...slot, value: escaped }, 'free of backticks');
    return requireMatch(/^[\w.:]+$/, slot, 'a number, a duration or a name, or else be quoted in the query');
  });
}
