import { UserError } from '#model';

const MAX_COMMAND_LENGTH = 8000;
const QUOTED = /["“”]([^"“”]*)["“”]|(?<![\p{L}\d])['‘’]([^'‘’]*)['‘’]/gu;
const WORD = new RegExp(`(?:${QUOTED.source}|[^\\s"“”])+|(?<stray>["“”])`, 'gu');

/** Splits `text` as a shell would, and normalizes typographic quotes and dashes. */
export function tokenizeCommand(text: string): string[] {
  if (text.length > MAX_COMMAND_LENGTH) {
    throw new UserError(
      'invalid',
      `A command has at most ${MAX_COMMAND_LENGTH} characters. Use the command line.`,
    );
  }
  return [...text.matchAll(WORD)].map(({ 0: word, groups }) => {
    if (groups?.stray) throw new UserError('invalid', 'A quotation mark is not closed. Close it.');
    return word.replace(/^[–—](?=[a-z]{2})/, '--').replaceAll(QUOTED, '$1$2');
  });
}
