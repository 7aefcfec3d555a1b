import { getContainers, normalizeRepository, type KubeObject, matchesWildcard, parseImage } from '#objects';
import { compareVersions, isVersion } from '#versions';

/** Returns the containers of `object` whose image tag is the product's version, and the tag for `version`. */
export function findVersionedImages(
  object: KubeObject,
  version: string,
  globs: string[] | undefined,
): { containers: string[]; tag: string } {
  const isReleaseTag = (tag = ''): boolean => isVersion(tag) && compareVersions(tag, version) === 0;
  const images = getContainers(object)
    .flatMap(({ name, image }) => (typeof image === 'string' ? [{ name, ...parseImage(image) }] : []))
    .filter(({ repository, tag }) =>
      globs
        ? globs.some(
            (glob) =>
              matchesWildcard(glob, repository) || matchesWildcard(glob, normalizeRepository(repository)),
          )
        : isReleaseTag(tag),
    );
  const tags = images.flatMap(({ tag }) => tag ?? []);
  // A stale tag still shows whether the images are tagged with a "v".
  const example = tags.find(isVersion) ?? version;
  const tag =
    tags.find(isReleaseTag) ??
    `${example.startsWith('v') ? 'v' : ''}${version.replace(/^v/, '').replace('+', '-')}`;
  return { containers: images.map(({ name }) => name), tag };
}
