import { formatImage, type ImageReference, parseImage } from '../image.js';
import { mapStrings } from '../templates/map-strings.js';
import type { MergeInputs } from './field-path.js';

/** A repository that has a slash, with a tag or a digest, and not inside a URL or a path. */
const IMAGE_REFERENCE =
  /(?<![\w./:@$-])[a-z\d][\w.-]*(?::\d+)?(?:\/[a-z\d][\w.-]*)+(?::\w[\w.-]*(?:@sha256:[a-f\d]+)?|@sha256:[a-f\d]+)(?![\w/:])/g;

/** Without a registry, only a digest or a version tag distinguishes an image from text such as `src/main.go:12`. */
function parseReference(text: string): ImageReference | undefined {
  const image = parseImage(text);
  const isImage = /^[^/]*[.:]/.test(text) || image.digest || /^v?\d+\.\d/.test(image.tag ?? '');
  return isImage ? image : undefined;
}

export function findImageReferences(text: string): ImageReference[] {
  return (text.match(IMAGE_REFERENCE) ?? []).flatMap((match) => parseReference(match) ?? []);
}

export function mapImageReferences(text: string, getRepository: (repository: string) => string): string {
  return text.replace(IMAGE_REFERENCE, (match) => {
    const image = parseReference(match);
    return image ? formatImage({ ...image, repository: getRepository(image.repository) }) : match;
  });
}

/** Maps each repository that `base` names and `live` does not to the one that has the same tag in `live`. */
export function findRelocations(base: string, live: string): Map<string, string> {
  const [released = [], actual = []] = [base, live].map(findImageReferences);
  const selectMissing = (images: ImageReference[], others: ImageReference[]): ImageReference[] => {
    const repositories = new Set(others.map(({ repository }) => repository));
    return images.filter(({ repository }) => !repositories.has(repository));
  };
  const [removed, added] = [selectMissing(released, actual), selectMissing(actual, released)];
  const relocations = new Map<string, string>();
  for (const image of removed) {
    const hasSameTag = ({ tag, digest }: ImageReference): boolean =>
      image.tag ? tag === image.tag : digest === image.digest;
    const [sources, targets] = [removed.filter(hasSameTag), added.filter(hasSameTag)];
    const name = image.repository.slice(image.repository.lastIndexOf('/'));
    const target =
      targets.find(({ repository }) => repository.endsWith(name)) ??
      (sources.length === targets.length ? targets[sources.indexOf(image)] : undefined);
    if (target) relocations.set(image.repository, target.repository);
  }
  return relocations;
}

/** Both releases' values as they would be on this cluster, so that a mirror is not a change to merge. */
export function applyRelocations<Value>(sides: MergeInputs<Value>): MergeInputs<Value> {
  const relocations = findRelocations(joinStrings(sides.base), joinStrings(sides.live));
  if (relocations.size === 0) return sides;
  const { base, next } = mapStrings({ base: sides.base, next: sides.next }, (text) =>
    mapImageReferences(text, (repository) => relocations.get(repository) ?? repository),
  );
  return { base, next, live: sides.live };
}

function joinStrings(value: unknown): string {
  if (typeof value === 'string') return value;
  return typeof value === 'object' && value !== null ? Object.values(value).map(joinStrings).join('\n') : '';
}
