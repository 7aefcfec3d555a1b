import type { Acceptance } from './resources/common-schemas.js';

/** Formats an `accept` entry as one line of YAML, valid both in a file and in `--accept`. */
export function formatAcceptEntry({ code, object, path }: Acceptance): string {
  const fields = Object.entries({ object, path })
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `, ${key}: ${JSON.stringify(value)}`);
  return `{code: ${code}${fields.join('')}}`;
}
