import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, join, resolve, sep } from 'node:path';
import { LIMITS, packRelease, UserError } from '#model';
import { compareVersions, isVersion } from '#versions';
import { createReadError } from './read-file.js';

export interface ReleaseDirectories {
  /** Maps each version to its directory, oldest first. */
  directories: Map<string, string>;
  /** Directories whose name is not a version. */
  ignored: string[];
}

export function findReleases(directory: string): ReleaseDirectories {
  const names = withReadError(directory, () => readdirSync(directory)).filter(
    (name) => !name.startsWith('.'),
  );
  const isDirectory = (name: string): boolean =>
    withReadError(join(directory, name), (path) => statSync(path)).isDirectory();
  const versions = names.filter((name) => isVersion(name) && isDirectory(name)).sort(compareVersions);
  const ignored = names.filter(
    (name) => !isVersion(name) && statSync(join(directory, name), { throwIfNoEntry: false })?.isDirectory(),
  );
  if (versions.length === 0) {
    const hint = ignored.length > 0 ? ` It has ${ignored.slice(0, 5).join(', ')}.` : '';
    throw createInvalidError(
      `${directory} contains no release. Put each in a directory named after its full version, such as v1.2.3.${hint}`,
    );
  }
  const duplicateIndex = versions.findIndex(
    (version, index) => index > 0 && compareVersions(versions[index - 1] ?? '', version) === 0,
  );
  if (duplicateIndex > 0) {
    throw createInvalidError(
      `In ${directory}, ${versions[duplicateIndex - 1]} and ${versions[duplicateIndex]} are the same version. Remove one.`,
    );
  }
  return { directories: new Map(versions.map((version) => [version, join(directory, version)])), ignored };
}

/**
 * Lists the provider directories of a clusterctl repository. `path` is its root, a provider directory or a
 * components file.
 */
export function findProviders(path: string): string[] {
  const start = resolve(path, /\.ya?ml$/.test(path) ? '../..' : '.');
  const listSubdirectories = (directory: string): string[] =>
    withReadError(directory, () => readdirSync(directory))
      .map((name) => join(directory, name))
      .filter((item) => statSync(item, { throwIfNoEntry: false })?.isDirectory());
  const hasReleases = (directory: string): boolean =>
    listSubdirectories(directory).some((item) => isVersion(basename(item)));
  const hint = hasReleases(start) ? [start] : listSubdirectories(start).filter(hasReleases);
  if (hint.length > 0) return hint;
  throw createInvalidError(
    `${start} contains no provider. Use the layout LABEL/VERSION/, as in cluster-api/v1.9.11/core-components.yaml.`,
  );
}

/** Packs a release directory, or a single file, as a release bundle. */
export function packPath(path: string): ReturnType<typeof packRelease> {
  const stats = withReadError(path, (item) => statSync(item));
  if (stats.isDirectory()) return packDirectory(path);
  if (!stats.isFile() || stats.size > LIMITS.releaseBytes) {
    throw createInvalidError(`${path} is not a file of up to ${LIMITS.releaseBytes / 2 ** 20} MiB.`);
  }
  return packRelease(new Map([['file', withReadError(path, (file) => readFileSync(file))]]));
}

export function packDirectory(directory: string): ReturnType<typeof packRelease> {
  const files = [...listReleaseFiles(directory)].map(
    ([name, path]) => [name, withReadError(path, (file) => readFileSync(file))] as const,
  );
  try {
    return packRelease(new Map(files));
  } catch (error) {
    throw error instanceof UserError ? createInvalidError(`${directory}: ${error.message}`) : error;
  }
}

/** Metadata of version control, archivers and file managers. */
const IGNORED_FILES = /^(?:\.git|\.DS_Store|\._.*|__MACOSX|Thumbs\.db)$/;

/** Bounds the traversal when symlinks multiply empty directories. */
const MAX_ENTRIES = 200_000;

/** Maps each name in the release to its path on disk. Sums sizes first, so an oversized release is never read. */
function listReleaseFiles(directory: string): Map<string, string> {
  const root = realpathSync(directory);
  const files = new Map<string, string>();
  let bytes = 0;
  let entryCount = 0;
  const walkDirectory = (realPath: string, prefix: string, ancestors: string[]): void => {
    for (const entry of withReadError(realPath, () => readdirSync(realPath, { withFileTypes: true }))) {
      if (IGNORED_FILES.test(entry.name)) continue;
      const name = prefix + entry.name;
      const displayPath = join(directory, name);
      const entryPath = join(realPath, entry.name);
      const path = entry.isSymbolicLink()
        ? withReadError(displayPath, () => realpathSync(entryPath))
        : entryPath;
      if (ancestors.includes(path) || !path.startsWith(root + sep)) {
        throw createInvalidError(
          `${displayPath} is a link that points outside its release or forms a cycle. Replace it with a copy.`,
        );
      }
      const stats = withReadError(displayPath, () => statSync(path));
      if (stats.isDirectory()) walkDirectory(path, `${name}/`, [...ancestors, path]);
      if (stats.isFile()) {
        files.set(name, path);
        bytes += stats.size;
      }
      if (bytes > LIMITS.releaseBytes || ++entryCount > MAX_ENTRIES) {
        throw createInvalidError(
          `${directory} contains more than ${LIMITS.releaseBytes / 2 ** 20} MiB or ${MAX_ENTRIES} files. Remove the files that are not manifests.`,
        );
      }
    }
  };
  walkDirectory(root, '', [root]);
  return files;
}

function withReadError<Result>(path: string, read: (path: string) => Result): Result {
  try {
    return read(path);
  } catch (error) {
    throw createReadError(path, error);
  }
}

function createInvalidError(message: string): UserError {
  return new UserError('invalid', message);
}
