import { isDeepStrictEqual } from 'node:util';
import { LIMITS, type Part, type ReleaseFiles, UserError } from '#model';
import {
  type SizeLimit,
  getDisplayName,
  getObjectKey,
  type KubeObject,
  maskPlaceholders,
  type ObjectTemplate,
  unmaskPlaceholders,
} from '#objects';
import { MissingFileError } from './errors.js';
import { buildKustomization } from './kustomize/build.js';
import { type ParsedFile, parseFile } from './parse.js';
import {
  isManifest,
  KUSTOMIZATIONS,
  selectKustomization,
  selectVariants,
  formatPaths,
} from './select-files.js';
import { decodeText } from './decode-text.js';

export type FileSelection = Pick<Part, 'files' | 'kustomize' | 'substitute'>;

/** A part's objects under one choice of the variables in `files`, with their placeholders masked. */
export interface ParsedManifests {
  choice?: Record<string, string>;
  objects: KubeObject[];
  /** The path of the file that defines each of `objects`, by index. */
  paths: string[];
  files: NonNullable<ObjectTemplate['summary']>['files'];
}

/** Parses what a part selects from a release. */
export async function parseManifests(
  files: ReleaseFiles,
  selection: FileSelection,
): Promise<{ variants: ParsedManifests[]; bytes: number }> {
  const envsubst = selection.substitute === 'envsubst';
  const paths = [...files.keys()].sort();
  const explicitSelection = selection.files ?? selection.kustomize;
  const kustomize = explicitSelection
    ? selection.kustomize
    : KUSTOMIZATIONS.some((name) => files.has(name))
      ? '.'
      : undefined;
  const globs = selection.files ?? (kustomize ? undefined : ['.']);
  const sizeLimit: SizeLimit = { bytes: LIMITS.releaseBytes };

  const built = kustomize
    ? await buildKustomization(files, selectKustomization(kustomize, paths), envsubst, sizeLimit)
    : [];
  const readFile = (path: string): ParsedFile => {
    const text = maskPlaceholders(decodeText(files.get(path) ?? Buffer.of(), path), envsubst);
    return parseFile(path, text, explicitSelection !== undefined, sizeLimit);
  };
  const selected = globs ? selectVariants(globs, paths) : [];
  const variants = (selected.length > 0 ? selected : [{ paths: [] }]).map(
    ({ choice, paths: variantPaths }): ParsedManifests => {
      const parsed = [...built, ...variantPaths.map(readFile)];
      const statuses = parsed.map(
        ({ path, objects, error }) => [path, { isEmpty: objects.length === 0, error }] as const,
      );
      return { choice, ...deduplicateObjects(parsed), files: new Map(statuses) };
    },
  );

  if (variants.every(({ objects }) => objects.length === 0)) {
    const manifests = paths.filter(isManifest);
    const [error] = variants.flatMap((variant) =>
      [...variant.files.values()].flatMap((file) => file.error ?? []),
    );
    throw new MissingFileError(
      selected.length === 0 && selection.files && manifests.length > 0
        ? `\`files\` (${selection.files.join(', ')}) matches no file. The release has ${formatPaths(manifests)}. Correct the globs, or \`skip\` this release.`
        : (error ??
            'it contains no Kubernetes object. Put manifests in its directory, or `skip` this release.'),
    );
  }
  return { variants, bytes: LIMITS.releaseBytes - sizeLimit.bytes };
}

function deduplicateObjects(sources: ParsedFile[]): Pick<ParsedManifests, 'objects' | 'paths'> {
  const byKey = new Map<string, { path: string; object: KubeObject }>();
  for (const { path, objects } of sources) {
    for (const object of objects) {
      const key = unmaskPlaceholders(getObjectKey(object));
      const first = byKey.get(key);
      if (!first) byKey.set(key, { path, object });
      else if (!isDeepStrictEqual(first.object, object)) {
        throw new UserError(
          'invalid',
          `${unmaskPlaceholders(getDisplayName(object))} has conflicting definitions in ${first.path} and in ${path}. Remove one, or narrow \`files\` to select only one.`,
        );
      }
    }
    if (byKey.size > LIMITS.releaseObjects) {
      throw new UserError(
        'invalid',
        `it has more than ${LIMITS.releaseObjects.toLocaleString('en')} objects. Narrow \`files\`, or split it into several Products.`,
      );
    }
  }
  const entries = [...byKey.values()];
  return { objects: entries.map(({ object }) => object), paths: entries.map(({ path }) => path) };
}
