import { getPlaceholderPattern } from './syntax.js';

const TOKEN = /zqph([bq])([\da-f]+)zq/g;
const BEFORE_VALUE = /(?:[:-][ \t]+|[[,][ \t]*|":)$/;
const AFTER_VALUE = /^(?:[ \t]*(?:[\r\n,\]}]|$)|[ \t]+#)/;
const LOOKAROUND = 80;

/**
 * Encodes each placeholder as an alphanumeric token, which parsers and kustomize treat as plain text. The token
 * also records whether the placeholder was a whole, unquoted value.
 */
export function maskPlaceholders(text: string, envsubst: boolean): string {
  return text.replace(getPlaceholderPattern(envsubst), (match: string, ...rest: unknown[]) => {
    // Escape sequences must reach the parser.
    if (match === '$$' || /\\|''/.test(match)) return match;
    const start = rest.at(-2) as number;
    const end = start + match.length;
    const isUnquoted =
      BEFORE_VALUE.test(text.slice(Math.max(0, start - LOOKAROUND), start)) &&
      AFTER_VALUE.test(text.slice(end, end + LOOKAROUND));
    return `zqph${isUnquoted ? 'b' : 'q'}${Buffer.from(match).toString('hex')}zq`;
  });
}

export function unmaskPlaceholders(text: string): string {
  return text.includes('zqph')
    ? text.replace(TOKEN, (_token, _kind, hex: string) => Buffer.from(hex, 'hex').toString())
    : text;
}

export function isUnquotedToken(text: string): boolean {
  return /^zqphb[\da-f]+zq$/.test(text);
}
