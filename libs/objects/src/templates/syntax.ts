export interface Placeholder {
  text: string;
  name: string;
  /** The `d` of `${NAME:=d}`, which may contain placeholders itself. */
  fallback?: string;
  /** What follows the name in a form such as `${NAME^^}`. Such forms are not substituted. */
  operation?: string;
}

export type Segment = string | Placeholder;

const BRACES = String.raw`\{\{ *([A-Za-z_][\w-]*) *\}\}`;
const DOLLAR = String.raw`\$\$|\$\{ *([A-Za-z_]\w*) *((?:[^{}\n]|\{[^{}\n]*\}){0,1000})\}`;
const PLAIN_SYNTAX = new RegExp(BRACES, 'g');
const ENVSUBST_SYNTAX = new RegExp(`${BRACES}|${DOLLAR}`, 'g');

export function getPlaceholderPattern(envsubst: boolean): RegExp {
  return envsubst ? ENVSUBST_SYNTAX : PLAIN_SYNTAX;
}

/** Splits `text` into literals and placeholders. Two literals are never adjacent. */
export function parseSegments(text: string, envsubst: boolean): Segment[] {
  const segments: Segment[] = [];
  let literal = '';
  let position = 0;
  for (const match of text.matchAll(getPlaceholderPattern(envsubst))) {
    const [whole, braced, envsubstName, rest = ''] = match;
    const name = braced ?? envsubstName;
    literal += text.slice(position, match.index);
    position = match.index + whole.length;
    if (name === undefined) {
      literal += '$';
      continue;
    }
    if (literal) segments.push(literal);
    literal = '';
    const fallback = /^(?::[-=?+]|=)(.*)$/.exec(rest)?.[1];
    segments.push({
      text: whole,
      name,
      ...(fallback === undefined ? rest && { operation: rest } : { fallback }),
    });
  }
  literal += text.slice(position);
  return literal ? [...segments, literal] : segments;
}

export function getPlaceholders(segments: Segment[]): Placeholder[] {
  return segments.filter((segment) => typeof segment !== 'string');
}

/**
 * Matches `segments` against `text`, and returns each placeholder's value, or undefined if there is no match.
 * Adjacent placeholders are ambiguous, and yield no value.
 */
export function matchSegments(segments: Segment[], text: string): [Placeholder, string][] | undefined {
  const found: [Placeholder, string][] = [];
  let pending: Placeholder[] = [];
  let position = 0;
  const flushPending = (end: number): void => {
    if (pending[0] && pending.length === 1) found.push([pending[0], text.slice(position, end)]);
    pending = [];
  };
  for (const [index, segment] of segments.entries()) {
    if (typeof segment !== 'string') {
      pending.push(segment);
      continue;
    }
    const start =
      index === segments.length - 1 ? text.length - segment.length : text.indexOf(segment, position);
    if (start < position || (pending.length === 0 && start > position) || !text.startsWith(segment, start))
      return undefined;
    flushPending(start);
    position = start + segment.length;
  }
  flushPending(text.length);
  const values = new Map(found.map(([{ name }, value]) => [name, value]));
  return found.every(([{ name }, value]) => values.get(name) === value) ? found : undefined;
}
