import { posix } from 'node:path';
import picomatch from 'picomatch';
import type { ResolvedSource } from '#model';

/** Takes all of a release's paths, and returns a predicate for those to keep. */
export type FileFilter = (paths: string[]) => (path: string) => boolean;

const MANIFEST = /\.(?:ya?ml|json)$/i;
const EXCLUDED_DIRECTORY = /(?:^|\/)(?:vendor|node_modules|\.git|\.github)\//;
/** Any file in or below the directory of one of these may be a build input. */
const BUILD_FILE = /(?:^|\/)(?:kustomization\.ya?ml|Kustomization|Chart\.yaml)$/;
const VARIABLE = /\{\{[^{}]*\}\}|\$\{[^{}]*\}/g;

/** Keeps every file that the source's parts could select, for any variable values, and omits source code. */
export function createFileFilter({ remote }: ResolvedSource): FileFilter {
  const { files = [], kustomize = [], whole = true } = remote ?? {};
  const globs = files
    .filter((glob) => !glob.startsWith('!'))
    .map((glob) => posix.normalize(glob.replace(VARIABLE, '*')).replace(/(?<=.)\/$/, ''));
  const excludesOnly = files.length > 0 && globs.length === 0;
  const keepsAllManifests = whole || kustomize.length > 0 || excludesOnly || globs.includes('.');
  const isMatch = picomatch(globs.flatMap((glob) => [glob, `${glob}/**`]));
  return (paths) => {
    const buildDirectories = new Set(
      paths.filter((path) => BUILD_FILE.test(path)).map((path) => posix.dirname(path)),
    );
    const isBuildInput = (path: string): boolean =>
      buildDirectories.has(path) || (path !== '.' && isBuildInput(posix.dirname(path)));
    return (path) =>
      globs.includes(path) ||
      (MANIFEST.test(path) && isMatch(path)) ||
      (keepsAllManifests && !EXCLUDED_DIRECTORY.test(path) && (MANIFEST.test(path) || isBuildInput(path)));
  };
}

/** Returns the paths if the parts list only literal file paths, and otherwise undefined. */
export function getLiteralPaths({ remote }: ResolvedSource): string[] | undefined {
  if (!remote || remote.whole || remote.kustomize.length > 0) return undefined;
  const paths = remote.files.map((path) => posix.normalize(path));
  const isLiteralPath = (path: string): boolean => /^\w[\w./-]*$/.test(path) && MANIFEST.test(path);
  return paths.every(isLiteralPath) ? paths : undefined;
}
