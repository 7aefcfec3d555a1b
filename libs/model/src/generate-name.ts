/** Joins `segments` and a random suffix into a valid resource name. */
export function generateResourceName(...segments: (string | undefined)[]): string {
  const suffix = Math.random().toString(36).slice(2, 7).padEnd(5, '0');
  return `${segments.join('-').slice(0, 180)}-${suffix}`.toLowerCase().replaceAll(/[^a-z0-9.]+/g, '-');
}
