import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { formatDuration, isDuration, narrowSelector, parseDuration, parseSelector } from '#model';
import { assertProperty, joinTokens, tryParse } from './fuzz-support.js';

describe('narrowSelector', () => {
  const labelSets = fc.dictionary(fc.constantFrom('a', 'b'), fc.constantFrom('', '1', 'a', 'b'));

  it('matches the intersection of a valid selector and the caller selector', () => {
    const predicates = {
      'a=1': ({ a }) => a === '1',
      'a!=1': ({ a }) => a !== '1',
      b: ({ b }) => b !== undefined,
      '!b': ({ b }) => b === undefined,
      'b>0': ({ b }) => b === '1',
      'b in (a,b)': ({ b }) => b === 'a' || b === 'b',
      'b notin (a,1)': ({ b }) => b !== 'a' && b !== '1',
    };
    const termLists = fc.array(fc.constantFrom(...Object.keys(predicates)), { maxLength: 3 });
    assertProperty(
      fc.property(termLists, labelSets, (terms, labels) => {
        const expected = labels.a === '1' && terms.every((term) => predicates[term](labels));
        expect(parseSelector(narrowSelector(terms.join(), 'a=1'))(labels)).toBe(expected);
      }),
    );
  });

  it('never matches outside the caller selector, for any text', () => {
    const texts = joinTokens(...'a|b|1|=|!|!=|,| in | notin |(|)|(a,b)|>|/|a=1'.split('|'));
    let validCount = 0;
    assertProperty(
      fc.property(texts, labelSets, (text, labels) => {
        const selector = tryParse(() => parseSelector(text));
        const narrowed = tryParse(() => parseSelector(narrowSelector(text, 'a=1')));
        if (narrowed?.(labels)) expect(labels.a).toBe('1');
        if (!selector) return;
        if (text.trim()) validCount++;
        expect(narrowed(labels)).toBe(selector(labels) && labels.a === '1');
      }),
    );
    expect(validCount).toBeGreaterThan(50);
  });
});

describe('durations', () => {
  it('parse to the sum of their terms', () => {
    const unitMs = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };
    const term = fc.record({ halfCount: fc.nat(1_999_999), unit: fc.constantFrom('d', 'h', 'm', 's') });
    assertProperty(
      fc.property(fc.array(term, { minLength: 1, maxLength: 4 }), (terms) => {
        const text = terms.map(({ halfCount, unit }) => `${halfCount / 2}${unit}`).join('');
        const expectedMs = terms.reduce(
          (sum, { halfCount, unit }) => sum + (halfCount / 2) * unitMs[unit],
          0,
        );
        expect([isDuration(text), parseDuration(text)]).toEqual([true, expectedMs]);
      }),
    );
  });

  it('parse to a non-negative safe integer if isDuration accepts them', () => {
    const texts = joinTokens('1', '999999', '0', '.', '.5', 'd', 'h', 'm', 's', '1h', '30m', '-', 'e');
    let validCount = 0;
    assertProperty(
      fc.property(texts, (text) => {
        if (!isDuration(text)) return;
        validCount++;
        expect(parseDuration(text)).toSatisfy(
          (durationMs) => Number.isSafeInteger(durationMs) && durationMs >= 0,
        );
      }),
    );
    expect(validCount).toBeGreaterThan(10);
  });

  it('round-trip through formatDuration, to within the smaller unit', () =>
    assertProperty(
      fc.property(fc.integer({ min: 0, max: 2 ** 31 - 1 }), (milliseconds) => {
        const text = formatDuration(milliseconds);
        expect(isDuration(text)).toBe(true);
        expect(Math.abs(parseDuration(text) - milliseconds)).toBeLessThanOrEqual(500 + milliseconds / 24);
      }),
    ));
});
