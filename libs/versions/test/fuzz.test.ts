import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { compareMinors, compareVersions, isVersion, getMinor } from '#versions';
import { assertProperty, joinTokens, tryParse } from '../../model/test/fuzz-support.js';

describe('versions', () => {
  const suffix = joinTokens('-', '+', '.', 'rc', 'k3s', 'rke2r', 'eks', '0', '1', '10', 'A');
  const version = fc
    .tuple(fc.constantFrom('v1.2.3', '1.2.3', 'v1.10.0', '01.2.3', '1.2', ''), suffix)
    .map((parts) => parts.join(''));

  it('are rejected or totally ordered', () =>
    assertProperty(
      fc.property(fc.array(version, { minLength: 12, maxLength: 12 }), (texts) => {
        for (const text of texts)
          expect(tryParse(() => compareVersions(text, text))).toBe(isVersion(text) ? 0 : undefined);
        const sorted = texts.filter(isVersion).sort(compareVersions);
        for (const [index, earlier] of sorted.entries()) {
          expect(compareMinors(earlier, getMinor(earlier))).toBe(0);
          for (const later of sorted.slice(index))
            expect(compareVersions(later, earlier)).toBeGreaterThanOrEqual(0);
        }
      }),
    ));
});
