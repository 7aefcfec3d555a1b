import type { FieldDiff, ObjectDiff } from '../api/plan.js';
import { HIDDEN_SECRET } from '../resources/source.js';
import { replaceKnownValues, toKnownValues, type KnownValue, type NamedValue } from './known-values.js';
import { isCredentialName, isTrivialValue, redactCredentials, redactEchoedValues } from './patterns.js';

export { isCredentialName, redactUrls } from './patterns.js';
export type { NamedValue };

export type Redactor = (text: string) => string;

export interface RedactionContext {
  /** Variables, Helm values and Secret data. */
  values: NamedValue[];
  /** Names that every viewer sees. A value that only repeats one is kept. */
  publicNames?: string[];
}

/** The `object` or `path` field of a printed `accept` or `resolve` entry. */
const ENTRY_FIELD = /((?<=\{|, )(?:object|path): "(?:[^"\\]|\\.)*")/;
/** Kind/name or Kind/namespace/name. */
const OBJECT_REFERENCE = /(?<=^|[\s"(])[A-Z][A-Za-z\d]+(?:\/[a-z\d](?:[-a-z\d.:]*[a-z\d])?){1,2}(?![\w/])/g;
/** The fields of plans, statuses, outcomes and driver results that contain free text. */
const TEXT_FIELDS: ReadonlySet<string> = new Set([
  'message',
  'reason',
  'detail',
  'error',
  'fault',
  'notes',
  'warnings',
  'irreversible',
  'unreadable',
  'unreachable',
  'unverified',
]);

/** Builds the function that hides the context's values, echoed values and credentials in a text. */
export function createRedactor({ values, publicNames = [] }: RedactionContext): Redactor {
  const confidential = withoutPublicNames(values.flatMap(toKnownValues), publicNames);
  return (text) => {
    const referencedNames = text.match(OBJECT_REFERENCE)?.flatMap((reference) => reference.split('/')) ?? [];
    const knownValues = withoutPublicNames(confidential, referencedNames);
    const redactProse = (prose: string): string => redactCredentials(replaceKnownValues(prose, knownValues));
    // `split` puts entry fields at odd indexes.
    return redactEchoedValues(text)
      .split(ENTRY_FIELD)
      .map((segment, index) =>
        index % 2 === 1 ? redactEntryField(segment, knownValues) : redactProse(segment),
      )
      .join('');
  };
}

/** An entry must stay valid: `*` is its wildcard, and ordinary words are its field names. */
function redactEntryField(field: string, knownValues: KnownValue[]): string {
  const distinctiveValues = knownValues.filter(({ match }) => match === 'anywhere');
  return redactCredentials(replaceKnownValues(field, distinctiveValues)).replaceAll(HIDDEN_SECRET, '*');
}

function withoutPublicNames(knownValues: KnownValue[], names: string[]): KnownValue[] {
  if (names.length === 0) return knownValues;
  const joinedNames = `\0${names.join('\0')}\0`;
  return knownValues.filter(
    ({ value, isCredential }) => !joinedNames.includes(isCredential ? `\0${value}\0` : value),
  );
}

/** The redactor for a caller that knows no confidential values: it matches by syntax only. */
export const redactText: Redactor = createRedactor({ values: [] });

/** A copy of `value` with each free-text field redacted, at any depth of arrays and plain objects. */
export function redactFields<Value>(value: Value, redact: Redactor = redactText): Value {
  // The clusters of a fleet mostly share their messages.
  const cache = new Map<string, string>();
  const redactCached = (text: string): string => {
    const redacted = cache.get(text) ?? redact(text);
    cache.set(text, redacted);
    return redacted;
  };
  const redactNode = (node: unknown, isText: boolean): unknown => {
    if (typeof node === 'string') return isText ? redactCached(node) : node;
    if (Array.isArray(node)) return node.map((item) => redactNode(item, isText));
    if (!node || Object.getPrototypeOf(node) !== Object.prototype) return node;
    return Object.fromEntries(
      Object.entries(node).map(([key, item]) => [key, redactNode(item, TEXT_FIELDS.has(key))]),
    );
  };
  return redactNode(value, false) as Value;
}

/** A copy of `diffs` without confidential values, and without the value of any field named like a credential. */
export function redactDiffs(diffs: ObjectDiff[], redact: Redactor): ObjectDiff[] {
  return diffs.map((diff) => {
    // A schema's property called "password" holds no password.
    const isSchema = diff.object.startsWith('CustomResourceDefinition/');
    const redactField = (field: FieldDiff): FieldDiff => redactFieldDiff(field, redact, isSchema);
    return { ...diff, changes: diff.changes.map(redactField), kept: diff.kept.map(redactField) };
  });
}

function redactFieldDiff(field: FieldDiff, redact: Redactor, isSchema: boolean): FieldDiff {
  const isCredential = !isSchema && isCredentialName(field.path.replace(/(?:["\]]+(?:\.value)?)$/, ''));
  const redactSide = (value: string | undefined): string | undefined => {
    if (value === undefined || isTrivialValue(value)) return value;
    return isCredential && !/^\{(?:"|\})/.test(value) ? HIDDEN_SECRET : redact(value);
  };
  const to = redactSide(field.to);
  let from = redactSide(field.from);
  // The live side then holds the variable's previous value, which the redactor does not know.
  if (to?.includes(HIDDEN_SECRET) && from?.includes(HIDDEN_SECRET) === false) from = HIDDEN_SECRET;
  // A list item or a map key in the path can be a variable's value too.
  const path = field.path.replace(/(?<=\[).+(?=\])/, redact);
  return { ...field, path, ...(from !== undefined && { from }), ...(to !== undefined && { to }) };
}

/** The string and number leaves of `value`, each named by its dotted path. */
export function listNamedValues(value: unknown, path = ''): NamedValue[] {
  if (typeof value === 'string' || typeof value === 'number') return [[path, String(value)]];
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, item]) =>
    listNamedValues(item, Array.isArray(value) ? path : `${path}.${key}`),
  );
}
