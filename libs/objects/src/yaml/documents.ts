import { FAILSAFE_SCHEMA, loadAll, type LoadOptions, Type, YAMLException } from 'js-yaml';
import { LIMITS, UserError } from '#model/core';
import { decodeBigInteger, parseJson } from '../json.js';
import { isRecord } from '../object.js';
import { parsePlainScalar } from './scalars.js';

/** The remaining bytes of a size limit that several files share. Every use of an alias counts in full. */
export interface SizeLimit {
  bytes: number;
}

const TAG = 'tag:yaml.org,2002:';
/** `<<` is read as a key of its own, because the parser's merging differs from kubectl's. */
const MERGE = '\ud801';
let mergeKeyCount = 0;

// js-yaml stays at 4, which like kubectl, and unlike 5, accepts flow collections and quoted text that are not indented.
const schema = FAILSAFE_SCHEMA.extend({
  implicit: [
    new Type('!plain', {
      kind: 'scalar',
      construct: (text: string) => (text === '<<' ? `${MERGE}${mergeKeyCount++}` : parsePlainScalar(text)),
    }),
  ],
  explicit: [
    ...['null', 'bool', 'int', 'float'].map(
      (name) => new Type(TAG + name, { kind: 'scalar', construct: (text) => parsePlainScalar(text ?? '') }),
    ),
    new Type(`${TAG}binary`, {
      kind: 'scalar',
      construct: (text) => Buffer.from(text ?? '', 'base64').toString(),
    }),
    ...(['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
  ],
});

/** The documents of a YAML or JSON file, as kubectl reads them. Empty ones are null. */
export function parseDocuments(
  text: string,
  file: string,
  budget: SizeLimit = { bytes: LIMITS.releaseBytes },
): unknown[] {
  const createFileError = (cause: string): UserError => new UserError('invalid', `${file}: ${cause}`);
  const createDepthError = (): UserError =>
    createFileError(
      `it is nested more than ${LIMITS.yamlDepth} levels deep. Flatten it, and remove any alias that refers to itself.`,
    );

  const expandAliases = (value: unknown, depth: number): unknown => {
    budget.bytes -= typeof value === 'string' ? value.length + 2 : 8;
    if (budget.bytes < 0) {
      throw createFileError(
        `with aliases expanded, the release is larger than ${LIMITS.releaseBytes / 2 ** 20} MiB. Select fewer files, or use fewer aliases.`,
      );
    }
    if (Number.isNaN(value)) throw createFileError('.inf and .nan cannot be sent to Kubernetes. Quote them.');
    if (typeof value === 'string') return value.startsWith(MERGE) ? '<<' : value;
    if (typeof value !== 'object' || value === null) return value ?? null;
    if (depth > LIMITS.yamlDepth) throw createDepthError();
    if (Array.isArray(value)) return value.map((item) => expandAliases(item, depth + 1));
    return Object.fromEntries(
      Object.entries(value).flatMap(([key, item]) => {
        budget.bytes -= key.length;
        const expanded = expandAliases(item, depth + 1);
        if (!key.startsWith(MERGE)) return [[decodeBigInteger(key)?.toString() ?? key, expanded]];
        const sources = [expanded].flat();
        if (!sources.every(isRecord)) throw createFileError('<< needs a mapping or a list of mappings.');
        return sources.reverse().flatMap((source) => Object.entries(source));
      }),
    );
  };

  try {
    // The parser counts levels in its own way, so its limit only guards the stack.
    const options = { schema, json: true, maxDepth: LIMITS.yamlDepth + 10 } as LoadOptions;
    return (parseJsonStream(text) ?? loadAll(text, undefined, options)).map((document) =>
      expandAliases(document, 1),
    );
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    if (error.reason.includes('maxDepth')) throw createDepthError();
    const line = error.mark ? ` line ${error.mark.line + 1}` : '';
    throw new UserError(
      'invalid',
      `${file}${line}: not valid YAML (${error.reason}). ${getSyntaxHint(text)}`,
    );
  }
}

/** Detects artifacts of copying from a web page, which are hard to see and which the parser does not name. */
function getSyntaxHint(text: string): string {
  if (text.startsWith('```')) return 'Remove the ``` lines around it.';
  if (/^ *\u00a0|[:-]\u00a0/m.test(text)) return 'Replace its no-break spaces (U+00A0) with plain ones.';
  return 'Correct the file.';
}

/** Parses concatenated JSON objects. Returns undefined for other text, which may still be YAML. */
function parseJsonStream(text: string): unknown[] | undefined {
  if (!/^\s*\{\s*"/.test(text)) return undefined;
  try {
    return parseJson(`[${text.trim().replace(/\}[ \t\r]*\n\s*\{/g, '},{')}]`) as unknown[];
  } catch {
    return undefined;
  }
}
