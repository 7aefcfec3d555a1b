import type { z } from 'zod';
import { UserError } from './errors.js';

export interface ValidationIssue {
  /** For an unknown field, the last segment is that field. */
  path: (string | number)[];
  message: string;
}

const MAX_ISSUES = 20;

export class ValidationError extends UserError {
  constructor(readonly issues: ValidationIssue[]) {
    super('invalid', issues.map(formatIssue).join('\n'));
  }
}

export function createSpecError(path: string | ValidationIssue['path'], message: string): ValidationError {
  return new ValidationError([{ path: ['spec', path].flat(), message }]);
}

/** Error messages quote only field names and selectors, since other values may be secret. */
export function validateSchema<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value, { error: describeIssue });
  if (result.success) return result.data;
  const issues = result.error.issues.flatMap((issue) => flattenIssue(issue, []));
  // A misspelled field is also reported as missing. The unknown-field issue is more useful, so it sorts first.
  issues.sort((a, b) => Number(a.message === REQUIRED) - Number(b.message === REQUIRED));
  throw new ValidationError(issues.slice(0, MAX_ISSUES));
}

export function formatIssue({ path, message }: ValidationIssue): string {
  const location = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`)).join('');
  return location ? `${location.replace(/^\./, '')}: ${message}` : message;
}

/** The entry of `known` with the smallest edit distance to `word`, if it is close enough to be a typo. */
export function findClosestMatch(word: string, known: Iterable<string>): string | undefined {
  if (word.length > 256) return undefined;
  const input = word.toLowerCase();
  let best: string | undefined;
  let distanceLimit = Math.max(2, Math.floor(word.length / 3)) + 1;
  for (const candidate of known) {
    const lower = candidate.toLowerCase();
    const partial =
      Math.min(input.length, lower.length) >= 4 && (lower.includes(input) || input.includes(lower));
    const distance = Math.min(computeEditDistance(input, lower), partial ? 2 : Infinity);
    if (distance < distanceLimit && distance < input.length) [best, distanceLimit] = [candidate, distance];
  }
  return best;
}

function computeEditDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const replace = (row[j] ?? 0) + Number(a[i] !== b[j]);
      next.push(Math.min(replace, (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
    }
    row = next;
  }
  return row[b.length] ?? 0;
}

const REQUIRED = 'is required';

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
};

function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return REQUIRED;
  switch (issue.code) {
    case 'invalid_type': {
      const quote =
        issue.expected === 'string' && typeof issue.input !== 'object' ? '; put it in quotes' : '';
      return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}${quote}`;
    }
    case 'invalid_value':
      return `must be ${issue.values.map(String).join(' or ')}`;
    case 'too_small':
      if (issue.origin === 'number') return `must be at least ${issue.minimum}`;
      return issue.minimum === 1 ? 'must not be empty' : undefined;
    case 'too_big': {
      const unit = { string: ' characters long', array: ' entries long' }[issue.origin as string] ?? '';
      return `must be at most ${issue.maximum}${unit}`;
    }
    case 'unrecognized_keys':
      // The object's schema is available only here. `flattenIssue` builds one message per key from these names.
      return Object.keys((issue.inst as z.ZodObject).shape).join(', ');
    default:
      return undefined;
  }
}

function flattenIssue(issue: z.core.$ZodIssue, parent: ValidationIssue['path']): ValidationIssue[] {
  const path = [...parent, ...(issue.path as ValidationIssue['path'])];
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.slice(0, MAX_ISSUES).map((key) => {
      const suggestion = findClosestMatch(key, issue.message.split(', '));
      const hint = suggestion ? `did you mean "${suggestion}"?` : `the fields here are ${issue.message}`;
      return { path: [...path, key], message: `unknown field; ${hint}` };
    });
  }
  if (issue.code === 'invalid_key') return issue.issues.flatMap((inner) => flattenIssue(inner, path));
  if (issue.code === 'invalid_union' && issue.message === 'Invalid input') {
    const matchingBranch = issue.errors.find((branch) => !branch.some(isWrongType));
    if (matchingBranch) return matchingBranch.flatMap((inner) => flattenIssue(inner, path));
    const types = issue.errors.flat().map(({ message }) => message.replace(/^must be |;.*/g, ''));
    return [{ path, message: `must be ${[...new Set(types)].join(' or ')}` }];
  }
  return [{ path, message: issue.message }];
}

function isWrongType(issue: z.core.$ZodIssue): boolean {
  return issue.code === 'invalid_type' && issue.path.length === 0;
}
