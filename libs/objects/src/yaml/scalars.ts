import { encodeInteger } from '../json.js';

const KEYWORDS = new Map<string, boolean | null>([
  ...'y Y yes Yes YES true True TRUE on On ON'.split(' ').map((word) => [word, true] as const),
  ...'n N no No NO false False FALSE off Off OFF'.split(' ').map((word) => [word, false] as const),
  ...['', '~', 'null', 'Null', 'NULL'].map((word) => [word, null] as const),
]);
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;
const INT64_LIMIT = 2n ** 63n;

/** Parses an unquoted scalar as kubectl does: YAML 1.1 without timestamps and base 60, with Go's integers. */
export function parsePlainScalar(text: string): string | number | boolean | null {
  const word = KEYWORDS.get(text);
  if (word !== undefined) return word;
  if (text.length > 400 || !/^[-+.\d]/.test(text)) return text;
  if (NOT_FINITE.test(text)) return Number.NaN;

  const digits = text.replaceAll('_', '');
  const [, sign, magnitude] = INTEGER.exec(digits) ?? [];
  if (magnitude !== undefined) {
    const integer = BigInt(magnitude.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
    if (integer >= -INT64_LIMIT && integer < INT64_LIMIT) return encodeInteger(integer);
  }
  const float = FLOAT.test(digits) ? Number(digits) : Number.NaN;
  // Adding zero turns -0 into 0.
  return Number.isFinite(float) ? float + 0 : text;
}
