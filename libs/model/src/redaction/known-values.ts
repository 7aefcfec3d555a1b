import { HIDDEN_SECRET } from '../resources/source.js';
import { isCredentialName, isTrivialValue } from './patterns.js';

/** A value that must not be shown, with the name of the variable, field or key that holds it. */
export type NamedValue = readonly [name: string, value: string];

/** One confidential value, with the rule by which it is matched. */
export interface KnownValue {
  value: string;
  isCredential: boolean;
  /** `anywhere`: as a substring. `word`: between word boundaries. `quoted`: as a whole quoted string. */
  match: 'anywhere' | 'word' | 'quoted';
  encodings: string[];
}

type Range = [start: number, end: number];

/** A value that is cut off by "…" is recognized from a prefix of this length. */
const MIN_PREFIX_LENGTH = 6;
const MIN_LINE_LENGTH = 16;
/** Versions, small numbers, quantities and durations. Messages are full of them. */
const COMMON_VALUE =
  /^(?:v?\d+\.\d+(?:\.\d+)?(?:[-+][\w.+-]{1,12})?|-?\d{1,5}(?:\.\d+)?(?:[kKMGT]i?|m?s|[mh%])?)$/;
const WORD_CHARACTER = /[\p{L}\d]/u;

/** The entries for one named value. A multi-line value also gets one per line, since logs are re-indented. */
export function toKnownValues([name, rawValue]: NamedValue): KnownValue[] {
  const value = rawValue.trim();
  const isCredential = isCredentialName(name);
  if (value.length < 3 || isTrivialValue(value) || (!isCredential && COMMON_VALUE.test(value))) return [];
  const lines = value.includes('\n') ? value.split('\n').map((line) => line.trim()) : [];
  const match = selectMatchRule(value, isCredential);
  return [
    { value, isCredential, match, encodings: listEncodings(value) },
    ...lines
      .filter((line) => line.length >= MIN_LINE_LENGTH)
      .map((line): KnownValue => ({ value: line, isCredential, match: 'anywhere', encodings: [line] })),
  ];
}

/** A short value such as "prod" is also a word of ordinary messages, so it needs more context to match. */
function selectMatchRule(value: string, isCredential: boolean): KnownValue['match'] {
  const isAlphabetic = /^[a-z]+$/i.test(value);
  if (value.length >= (isAlphabetic ? 16 : 8)) return 'anywhere';
  return isCredential || value.length >= (isAlphabetic ? 8 : 6) ? 'word' : 'quoted';
}

function listEncodings(value: string): string[] {
  const toUnicodeEscape = (character: string): string =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const escapeJson = (text: string): string => JSON.stringify(text).slice(1, -1);
  const json = escapeJson(value);
  const goJson = json.replace(/[<>&]/g, toUnicodeEscape);
  const percentEncoded = encodeURIComponent(value.toWellFormed());
  const formEncoded = new URLSearchParams({ '': value }).toString().slice(1);
  const textual = [value, value.replace(/\s+/g, ' '), json, escapeJson(json), goJson, escapeJson(goJson)];
  return [...new Set([...textual, percentEncoded, formEncoded, ...listBase64Encodings(value)])];
}

/** The value's own base64, and what it contributes to a longer base64 text at each of the three alignments. */
function listBase64Encodings(value: string): string[] {
  const toBase64 = (text: string): string => Buffer.from(text).toString('base64');
  const byteCount = Buffer.byteLength(value);
  const embedded = [0, 1, 2].map((offset) =>
    toBase64(' '.repeat(offset) + value).slice(
      Math.ceil((offset * 4) / 3),
      Math.floor(((offset + byteCount) * 4) / 3),
    ),
  );
  return [toBase64(value), ...embedded].filter((encoding) => encoding.length >= 8);
}

/** Replaces every occurrence of `knownValues` in `text`. Overlapping occurrences are replaced as one. */
export function replaceKnownValues(text: string, knownValues: KnownValue[]): string {
  const ranges = knownValues
    .flatMap(({ encodings, match }) => encodings.flatMap((encoding) => findRanges(text, encoding, match)))
    .sort(([left], [right]) => left - right);
  let redacted = '';
  let copiedLength = 0;
  for (const [start, end] of ranges) {
    if (start >= copiedLength) redacted += text.slice(copiedLength, start) + HIDDEN_SECRET;
    copiedLength = Math.max(copiedLength, end);
  }
  return redacted + text.slice(copiedLength);
}

function findRanges(text: string, encoding: string, match: KnownValue['match']): Range[] {
  const prefix = encoding.slice(0, MIN_PREFIX_LENGTH);
  const ranges: Range[] = [];
  for (let start = text.indexOf(prefix); start >= 0; start = text.indexOf(prefix, start + 1)) {
    let end = start + prefix.length;
    while (end - start < encoding.length && text[end] === encoding[end - start]) end++;
    const isWhole = end - start === encoding.length;
    if (isWhole ? isDelimited(text, [start, end], match) : text[end] === '…') ranges.push([start, end]);
  }
  return ranges;
}

function isDelimited(text: string, [start, end]: Range, match: KnownValue['match']): boolean {
  if (match === 'anywhere') return true;
  const [before = '', after = ''] = [text[start - 1], text[end]];
  if (match === 'quoted') return /["'`]/.test(before) && (after === before || after === '\\');
  // In a JSON string a line starts after the two characters "\n".
  return (!WORD_CHARACTER.test(before) || text[start - 2] === '\\') && !WORD_CHARACTER.test(after);
}
