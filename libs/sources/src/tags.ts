import type { ResolvedSource } from '#model';
import type { ReleaseListing } from './source.js';

/** Keeps the tags that start with `tagPrefix`, and strips that prefix. */
export function withoutPrefix({ tagPrefix = '' }: ResolvedSource, listing: ReleaseListing): ReleaseListing {
  const stripPrefix = (tag: string): string[] =>
    tag.startsWith(tagPrefix) ? [tag.slice(tagPrefix.length)] : [];
  const stripKeyPrefixes = (byTag: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(
      Object.entries(byTag).flatMap(([tag, value]) => stripPrefix(tag).map((name) => [name, value])),
    );
  return {
    ...listing,
    releases: stripKeyPrefixes(listing.releases),
    setAside: stripKeyPrefixes(listing.setAside),
    prereleases: listing.prereleases?.flatMap(stripPrefix),
  };
}
