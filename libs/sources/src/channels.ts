import { RE2JS } from 're2js';
import { z } from 'zod';
import { UserError, type VersionAvailability } from '#model';
import { compareMinors, compareVersions, isVersion, parseVersion } from '#versions';

const channelSchema = z.object({
  name: z.coerce.string(),
  latest: z.string().nullish(),
  latestRegexp: z.string().nullish(),
  excludeRegexp: z.string().nullish(),
});

/** A channel server's response has `data`, with each channel resolved. Its configuration has `channels`. */
const fileSchema = z.object({
  data: z.array(channelSchema).optional(),
  channels: z.array(channelSchema).optional(),
  releases: z.array(z.object({ version: z.string() })).nullish(),
  github: z.object({ owner: z.string().regex(/^[\w-]+$/), repo: z.string().regex(/^\w[\w.-]*$/) }).nullish(),
});

/** The GitHub repository whose releases the file's regexps choose from. */
export function findChannelRepository(document: unknown): string | undefined {
  const { github, channels } = fileSchema.safeParse(document).data ?? {};
  return github && channels?.some(({ latest }) => !latest) ? `${github.owner}/${github.repo}` : undefined;
}

/** A channel is its `latest`, else the highest candidate that `latestRegexp` matches and `excludeRegexp` does not. */
export function resolveChannels(document: unknown, file: string, candidates: string[]): VersionAvailability {
  const { data, channels = data ?? [], releases } = fileSchema.safeParse(document).data ?? {};
  const allVersions = [...candidates, ...(releases ?? []).map(({ version }) => version)].filter(isVersion);
  allVersions.sort(compareVersions);

  const resolved = channels.map(({ name, latest, latestRegexp, excludeRegexp }) => {
    if (latest || !latestRegexp) return { name, members: latest && isVersion(latest) ? [latest] : [] };
    const isIncluded = compileMatcher(latestRegexp, file);
    const isExcluded = excludeRegexp ? compileMatcher(excludeRegexp, file) : () => false;
    return { name, members: allVersions.filter((version) => isIncluded(version) && !isExcluded(version)) };
  });
  const heads = resolved.flatMap(({ name, members }) => members.slice(-1).map((head) => [name, head]));
  if (heads.length === 0) {
    throw new UserError(
      'invalid',
      `${file} names no version. A channel must redirect to one with a 302, or be a list of channels, each with a latest or a latestRegexp that matches a release.`,
    );
  }
  return { versions: resolved.flatMap(({ members }) => members), channels: Object.fromEntries(heads) };
}

/** `pattern` has Go's RE2 syntax, and is unanchored. */
function compileMatcher(pattern: string, file: string): (text: string) => boolean {
  try {
    const compiled = RE2JS.compile(pattern);
    return (text) => compiled.matcher(text).find();
  } catch {
    throw new UserError(
      'invalid',
      `In ${file}, ${JSON.stringify(pattern)} is not a regexp in Go's RE2 syntax. Correct it.`,
    );
  }
}

/**
 * Merges `current` with the `earlier` versions of a channel: it lists only its newest release, and outdated
 * clusters need the previous ones. Drops a version above the channel's head, which was withdrawn. Both lists
 * are oldest first.
 */
export function mergeChannelHistory(current: string[], earlier: string[]): string[] {
  const released = current.filter((version) => !parseVersion(version).prerelease);
  const kept = earlier.filter((version) => {
    const head = released.findLast((item) => compareMinors(item, version) === 0) ?? released.at(-1);
    const isNew = current.every((item) => compareVersions(item, version) !== 0);
    return head && isNew && !parseVersion(version).prerelease && compareVersions(version, head) < 0;
  });
  return [...kept, ...current].sort(compareVersions);
}
