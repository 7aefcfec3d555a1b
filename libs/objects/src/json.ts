/**
 * An unsafe integer is represented as a string: this prefix, then its digits. The prefix is a lone surrogate,
 * which valid text never contains. The string survives JSON.stringify, structuredClone and `===`, so only the code
 * that talks to an API server must handle it.
 */
const BIG_INTEGER_PREFIX = '\ud800';
const STRINGIFIED = /(?<!\\)"\\ud800(-?\d+)"/g;
const LONG_NUMBER = /[:,[]\s*-?\d{16}/;
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

export function encodeInteger(value: bigint): number | string {
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) ? rounded : `${BIG_INTEGER_PREFIX}${value}`;
}

/** Returns the bigint if `value` is an unsafe integer from `encodeInteger`. */
export function decodeBigInteger(value: unknown): bigint | undefined {
  return typeof value === 'string' && value.startsWith(BIG_INTEGER_PREFIX) && /^-?\d+$/.test(value.slice(1))
    ? BigInt(value.slice(1))
    : undefined;
}

/** JSON.parse, but large integers keep their digits. */
export function parseJson(text: string): unknown {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  let inString = false;
  return JSON.parse(
    text.replace(TOKEN, (token) => {
      if (token === '"') inString = !inString;
      return !inString && /^-?\d{16,20}$/.test(token) ? JSON.stringify(encodeInteger(BigInt(token))) : token;
    }),
  );
}

/** JSON.stringify, with large integers written as numbers again. */
export function stringifyJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, undefined, indent).replace(STRINGIFIED, '$1');
}
