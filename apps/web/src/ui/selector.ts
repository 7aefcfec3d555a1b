import { getErrorMessage, parseSelector, type Selector } from '#model/core';

/** Parses a selector that the user is typing. An invalid selector matches nothing. */
export function tryParseSelector(text: string): { matchesSelector: Selector; errorMessage?: string } {
  try {
    return { matchesSelector: parseSelector(text) };
  } catch (error) {
    return { matchesSelector: () => false, errorMessage: getErrorMessage(error) };
  }
}
