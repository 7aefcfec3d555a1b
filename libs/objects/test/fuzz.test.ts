import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { maskPlaceholders, parseSegments, unmaskPlaceholders } from '#objects';
import { assertProperty, joinTokens } from '../../model/test/fuzz-support.js';

describe('placeholders', () => {
  const text = joinTokens(
    '{{',
    '}}',
    '{',
    '}',
    '${',
    '$',
    'a',
    'B_1',
    ':=',
    ':-',
    '"',
    "'",
    '\\',
    ': ',
    '{{a}}',
    '${a:=',
    '^',
  );

  it('round-trip through splitting and masking', () =>
    assertProperty(
      fc.property(text, fc.boolean(), (input, envsubst) => {
        expect(unmaskPlaceholders(maskPlaceholders(input, envsubst))).toBe(input);
        const segmentTexts = parseSegments(input, envsubst).map((segment) => segment.text ?? segment);
        if (!envsubst || !input.includes('$$')) expect(segmentTexts.join('')).toBe(input);
      }),
    ));
});
