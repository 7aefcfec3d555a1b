import type { ValidationIssue } from '#model';
import { isDuration, parseDuration, parseSelector, UserError } from '#model/core';

export interface SelectorOptions {
  selector?: string[];
}

/** Joins repeated `-l` flags into one selector, in which all must match. */
export function parseSelectorFlags({ selector }: SelectorOptions): string | undefined {
  // An empty value is probably an unset shell variable, and would select the whole fleet.
  if (selector?.some((text) => !text.trim())) {
    throw new UserError(
      'invalid',
      '-l is empty. Pass a selector such as env=prod, or omit -l to select all.',
    );
  }
  const joined = selector?.join(',');
  parseSelector(joined);
  return joined;
}

export function parseTimeoutFlag(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (isDuration(text)) return parseDuration(text);
  throw new UserError('invalid', '--timeout must be a duration such as 90s, 10m, 4h or 7d.');
}

/** For flags that may be repeated or joined by commas. */
export function parseListFlag(values: string[] | undefined): string[] | undefined {
  return values?.flatMap((value) => value.split(',')).map((value) => value.trim());
}

/** Error messages omit the value, which may be secret. */
export function parseKeyValueFlag(
  flag: string,
  pairs: string[] | undefined,
): Record<string, string> | undefined {
  if (!pairs) return undefined;
  const entries = new Map<string, string>();
  for (const pair of pairs) {
    const separatorIndex = pair.indexOf('=');
    if (separatorIndex < 1)
      throw new UserError('invalid', `${flag} takes key=value, as in ${flag} region=eu.`);
    const key = pair.slice(0, separatorIndex);
    if (entries.has(key)) throw new UserError('invalid', `${flag} sets "${key}" twice. Keep one.`);
    entries.set(key, pair.slice(separatorIndex + 1));
  }
  return Object.fromEntries(entries);
}

/**
 * Rewrites a validation error so that it names flags, not fields. A field's flag is its name in kebab case,
 * unless `names` maps it. `depth` is the field's index in each issue path: 1 for a field of `spec`.
 */
export function toFlagError(error: unknown, names: Record<string, string>, depth = 1): unknown {
  const issues = (error as { issues?: ValidationIssue[] } | undefined)?.issues ?? [];
  if (issues.length === 0) return error;
  const lines = issues.map(({ path, message }) => {
    const [field = 'the request', ...rest] = path.slice(depth);
    const flag =
      names[field] ?? `--${String(field).replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;
    return `${[flag, ...rest.filter((key) => typeof key === 'string')].join(' ')}: ${message}`;
  });
  return new UserError('invalid', lines.join('\n'));
}
