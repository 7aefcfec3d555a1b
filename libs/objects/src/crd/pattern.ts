import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';

const compiled = new LRUCache<string, RE2JS | false>({
  max: 500,
  memoMethod(pattern) {
    try {
      return RE2JS.compile(pattern);
    } catch {
      return false;
    }
  },
});

/**
 * Matches with the API server's RE2 syntax, in linear time. Returns true if `pattern` does not compile, since the
 * dry run of the CRD reports that error.
 */
export function matchesPattern(text: string, pattern: string): boolean {
  const expression = compiled.memo(pattern);
  return !expression || expression.test(text);
}
