/** What releases ship where a CA is to be injected: nothing, or a newline in base64. */
const EMPTY_CA_BUNDLES = new Set<unknown>([undefined, null, '', 'Cg==']);

export function isCaBundle(caBundle: unknown): boolean {
  return !EMPTY_CA_BUNDLES.has(caBundle);
}
