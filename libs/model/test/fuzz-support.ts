import * as fc from 'fast-check';
import { RefusalError, UserError } from '#model';

export const assertProperty = (property) => fc.assert(property, { seed: 7, numRuns: 3000 });

/** Generates strings from a parser's own `tokens`, since it would reject random text at the first character. */
export const joinTokens = (...tokens) =>
  fc.string({ unit: fc.constantFrom(...tokens, ' ', '\n', 'é', '\0'), maxLength: 14 });

/** Returns undefined if `parse` throws a `UserError` or a `RefusalError`. Any other error fails the test. */
export function tryParse(parse) {
  try {
    return parse();
  } catch (error) {
    if (error instanceof UserError || error instanceof RefusalError) return undefined;
    throw error;
  }
}
