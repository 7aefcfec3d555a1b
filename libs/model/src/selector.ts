import { UserError } from './errors.js';

export type Labels = Readonly<Record<string, string>>;
export type Selector = (labels: Labels | undefined) => boolean;

const WORD = '[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?';
const KEY = `(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?${WORD}`;
export const LABEL_KEY = new RegExp(`^${KEY}$`);
export const LABEL_VALUE = new RegExp(`^(?:${WORD})?$`);

const EXISTS = new RegExp(`^(!?)\\s*(${KEY})$`);
const EQUALS = new RegExp(`^(${KEY})\\s*(==?|!=)\\s*(${WORD})?$`);
const ORDERED = new RegExp(`^(${KEY})\\s*([<>])\\s*(\\d+)$`);
const MEMBER = new RegExp(`^(${KEY})\\s+(in|notin)\\s*\\(([^()]*)\\)$`);

/** Compiles a Kubernetes label selector. An empty or absent one matches everything. */
export function parseSelector(text: string | undefined): Selector {
  if (!text?.trim()) return () => true;
  const terms = splitTerms(text).map((term) => {
    const predicate = parseTerm(term.trim());
    if (predicate) return predicate;
    throw new UserError(
      'invalid',
      `"${term.trim()}" in the selector "${text}" is not valid. Write terms such as env=prod, env!=dev, "env in (a,b)" or !legacy, joined by commas.`,
    );
  });
  return (labels) => terms.every((predicate) => predicate(labels));
}

/** Returns the intersection of `text` and `callerSelector`. Idempotent for the same `callerSelector`. */
export function narrowSelector(
  text: string | undefined,
  callerSelector: string | undefined,
): string | undefined {
  if (!callerSelector) return text;
  const terms = [text ?? '', callerSelector].flatMap(splitTerms).map((term) => term.trim());
  return [...new Set(terms.filter(Boolean))].join(',');
}

/** The label key of each term. `values` are those that an `=` or `in` term lists. */
export function listSelectorTerms(text: string): { key: string; values: string[] }[] {
  return splitTerms(text).flatMap((untrimmed) => {
    const term = untrimmed.trim();
    const [, key = EXISTS.exec(term)?.[2], operator = '', operand = ''] =
      EQUALS.exec(term) ?? MEMBER.exec(term) ?? ORDERED.exec(term) ?? [];
    const values = ['=', '==', 'in'].includes(operator)
      ? operand.split(',').map((value) => value.trim())
      : [];
    return key ? [{ key, values }] : [];
  });
}

function splitTerms(text: string): string[] {
  const terms = [''];
  let inSet = false;
  for (const character of text) {
    if (character === '(' || character === ')') inSet = character === '(';
    if (character === ',' && !inSet) terms.push('');
    else terms[terms.length - 1] += character;
  }
  return terms;
}

function parseTerm(term: string): Selector | undefined {
  const exists = EXISTS.exec(term);
  if (exists) return createLabelSelector(exists[2], (value) => (value === undefined) === (exists[1] === '!'));

  const equals = EQUALS.exec(term);
  if (equals)
    return createLabelSelector(equals[1], (value) => (value === (equals[3] ?? '')) !== (equals[2] === '!='));

  const ordered = ORDERED.exec(term);
  if (ordered) {
    const sign = ordered[2] === '>' ? 1 : -1;
    return createLabelSelector(
      ordered[1],
      (value = '') => /^\d+$/.test(value) && sign * (+value - Number(ordered[3])) > 0,
    );
  }

  const member = MEMBER.exec(term);
  const values = member?.[3]?.split(',').map((value) => value.trim());
  if (!member || !values?.every((value) => LABEL_VALUE.test(value))) return undefined;
  return createLabelSelector(
    member[1],
    (value) => (value !== undefined && values.includes(value)) === (member[2] === 'in'),
  );
}

function createLabelSelector(
  key: string | undefined,
  predicate: (value: string | undefined) => boolean,
): Selector {
  return (labels) => predicate(key && labels && Object.hasOwn(labels, key) ? labels[key] : undefined);
}
