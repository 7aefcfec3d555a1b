import { posix } from 'node:path';
import picomatch from 'picomatch';
import { formatList, UserError } from '#model';
import { parseSegments } from '#objects';

const MANIFEST = /\.(?:ya?ml|json)$/i;
export const KUSTOMIZATIONS = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const MAX_VARIANTS = 32;

/** The files that the globs select under one value for each of their variables. */
export interface FileVariant {
  choice?: Record<string, string>;
  paths: string[];
}

export function isManifest(path: string): boolean {
  return MANIFEST.test(path) && !KUSTOMIZATIONS.includes(posix.basename(path)) && !/(?:^|\/)\./.test(path);
}

/** One variant, or one for each set of values under which globs with variables select something. */
export function selectVariants(globs: string[], paths: string[]): FileVariant[] {
  const choices = listVariableChoices(globs, paths);
  if (choices.length > MAX_VARIANTS) {
    throw new UserError(
      'invalid',
      `the variables in \`files\` can take more than ${MAX_VARIANTS} values. Make the globs narrower.`,
    );
  }
  return choices
    .map((choice) => ({
      ...(Object.keys(choice).length > 0 && { choice }),
      paths: selectFiles(
        globs.map((glob) => withValues(glob, (name) => escapeGlob(choice[name] ?? ''))),
        paths,
      ),
    }))
    .filter((variant) => variant.paths.length > 0);
}

/** Returns the kustomization directory that `glob` matches. Throws `UserError` unless there is exactly one. */
export function selectKustomization(glob: string, paths: string[]): string {
  const isMatch = picomatch(normalizeGlob(glob));
  const kustomizations = paths.filter((path) => KUSTOMIZATIONS.includes(posix.basename(path)));
  const directories = kustomizations.map((path) => posix.dirname(path));
  const matches = directories.filter(
    (directory, index) =>
      directory === normalizeGlob(glob) ||
      isMatch(directory) ||
      kustomizations[index] === normalizeGlob(glob),
  );
  if (matches[0] !== undefined && matches.length === 1) return matches[0];
  throw new UserError(
    'invalid',
    matches.length > 1
      ? `\`kustomize: ${glob}\` matches several directories (${formatPaths(matches)}). Name one of them.`
      : `\`kustomize: ${glob}\` matches no directory with a kustomization. ${directories.length > 0 ? `Name one of ${formatPaths(directories)}.` : 'The release has none: use `files`.'}`,
  );
}

export function formatPaths(paths: string[]): string {
  return formatList(paths, 5);
}

function selectFiles(globs: string[], paths: string[]): string[] {
  const matchGlob = (glob: string): string[] => {
    const pattern = normalizeGlob(glob);
    if (paths.includes(pattern)) return [pattern];
    const isMatch = picomatch(pattern);
    return paths.filter(
      (path) => isManifest(path) && (pattern === '.' || isMatch(path) || path.startsWith(`${pattern}/`)),
    );
  };
  const excluded = new Set(
    globs.filter((glob) => glob.startsWith('!')).flatMap((glob) => matchGlob(glob.slice(1))),
  );
  const included = globs.filter((glob) => !glob.startsWith('!'));
  return [...new Set((included.length > 0 ? included : ['.']).flatMap(matchGlob))].filter(
    (path) => !excluded.has(path),
  );
}

function listVariableChoices(globs: string[], paths: string[]): Record<string, string>[] {
  const values = new Map<string, Set<string>>();
  for (const glob of globs) {
    const names: string[] = [];
    const marked = withValues(
      normalizeGlob(glob.replace(/^!/, '')),
      (name) => `zqvar${names.push(name) - 1}zq`,
    );
    if (names.length === 0) continue;
    const { source } = picomatch.makeRe(marked);
    const pattern = new RegExp(source.replace(/zqvar(\d+)zq/g, '(?<v$1>[^/]+)'));
    const matches = paths.filter(isManifest).map((path) => pattern.exec(path)?.groups);
    for (const [index, name] of names.entries()) {
      values.set(
        name,
        new Set([...(values.get(name) ?? []), ...matches.flatMap((groups) => groups?.[`v${index}`] ?? [])]),
      );
    }
  }
  let choices: Record<string, string>[] = [{}];
  for (const [name, options] of values) {
    choices = choices
      .flatMap((choice) => [...options].map((value) => ({ ...choice, [name]: value })))
      .slice(0, MAX_VARIANTS + 1);
  }
  return choices;
}

function withValues(glob: string, getValue: (name: string) => string): string {
  return parseSegments(glob, false)
    .map((segment) => (typeof segment === 'string' ? segment : getValue(segment.name)))
    .join('');
}

function escapeGlob(text: string): string {
  return text.replace(/[*?[\]{}()!+@|]/g, '\\$&');
}

function normalizeGlob(glob: string): string {
  return posix.normalize(glob).replace(/(?<=.)\/$/, '');
}
