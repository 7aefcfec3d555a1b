import { posix } from 'node:path';
import { type ReleaseFiles, UserError } from '#model';
import { isRecord, maskPlaceholders, parseDocuments, unmaskPlaceholders } from '#objects';
import { MissingFileError } from '../errors.js';
import { KUSTOMIZATIONS } from '../select-files.js';
import { decodeText } from '../decode-text.js';

/** `manifests` may also be a directory; `plugin` configures a built-in generator or transformer. */
type ReferenceType = 'manifests' | 'plugin' | 'data';

/** The fields of a kustomization or plugin configuration that reference a file. Paths omit array indexes. */
const REFERENCES: Record<string, ReferenceType> = {
  resources: 'manifests',
  bases: 'manifests',
  components: 'manifests',
  patches: 'manifests',
  'patches.path': 'manifests',
  patchesstrategicmerge: 'manifests',
  'patchesjson6902.path': 'manifests',
  path: 'manifests',
  paths: 'manifests',
  generators: 'plugin',
  transformers: 'plugin',
  validators: 'plugin',
  crds: 'data',
  configurations: 'data',
  'openapi.path': 'data',
  'replacements.path': 'data',
  targetfilepath: 'data',
  ...Object.fromEntries(
    ['configmapgenerator.', 'secretgenerator.', ''].flatMap((prefix) =>
      ['files', 'envs', 'env'].map((field) => [prefix + field, 'data']),
    ),
  ),
};

/**
 * Returns every file that building `root` reads, with placeholders masked in the manifests. Throws `UserError`
 * for a reference that would make kustomize read outside the release.
 */
export function collectBuildInputs(
  files: ReleaseFiles,
  root: string,
  envsubst: boolean,
): Map<string, string | Buffer> {
  const inputs = new Map<string, string | Buffer>();
  const visited = new Set<string>();

  const addDirectory = (directory: string): boolean => {
    const found = KUSTOMIZATIONS.map((name) => posix.join(directory, name)).filter((path) => files.has(path));
    for (const path of found) addConfiguration(path, directory);
    return found.length > 0;
  };

  const addConfiguration = (path: string, directory: string): void => {
    if (visited.has(`${directory}:${path}`)) return;
    visited.add(`${directory}:${path}`);
    // A generator's `key=value` stays as it is: the generated object's name is a hash of it.
    const lines = decodeText(files.get(path) ?? Buffer.of(), path).split('\n');
    const text = lines
      .map((line) => (/^\s*- +["']?\w[\w.-]*=/.test(line) ? line : maskPlaceholders(line, envsubst)))
      .join('\n');
    inputs.set(path, text);
    addReferences(text, path, directory);
  };

  const addReferences = (text: string, path: string, directory: string): void => {
    for (const [field, value] of parseDocuments(text, path).flatMap((document) =>
      listStringFields(document, ''),
    )) {
      if (/^(?:helmchart|helmglobals)/.test(field))
        throw createIsolationError(
          path,
          'inflates a Helm chart',
          'Render the chart into the release directory',
        );
      const referenceType = Object.hasOwn(REFERENCES, field) ? REFERENCES[field] : undefined;
      if (!referenceType || !value) continue;
      const isInline = !value.match(/^\s*\w+:\/\//) && /\n|^\s*\{/.test(value);
      if (!isInline)
        addReference(
          field.endsWith('files') ? value.replace(/^[^=/]*=/, '') : value,
          referenceType,
          path,
          directory,
        );
      else if (referenceType === 'plugin') addReferences(value, path, directory);
    }
  };

  const addReference = (
    reference: string,
    referenceType: ReferenceType,
    from: string,
    directory: string,
  ): void => {
    const path = posix.join(directory, reference).replace(/\/$/, '');
    if (/^\/|:\/\/|^git@|^github\.com[/:]/i.test(reference) || /^\.\.(?:\/|$)/.test(path)) {
      throw createIsolationError(
        from,
        `refers to ${unmaskPlaceholders(reference)}, which is outside the release`,
        'Copy it into the release directory and refer to the copy',
      );
    }
    const content = files.get(path);
    if (content && referenceType === 'plugin') addConfiguration(path, directory);
    else if (content)
      inputs.set(
        path,
        referenceType === 'data' ? content : maskPlaceholders(decodeText(content, path), envsubst),
      );
    else if (referenceType !== 'manifests' || !addDirectory(path)) {
      const expected = referenceType === 'manifests' ? 'file or kustomization' : 'file';
      throw new MissingFileError(
        `${from} refers to ${unmaskPlaceholders(reference)}, which is not a ${expected} of the release. Add it to the release directory: rendering reads nothing else.`,
      );
    }
  };

  addDirectory(root);
  return inputs;
}

/** Returns each string with its dotted field path, in lower case: Go matches field names case-insensitively. */
function listStringFields(value: unknown, field: string): [field: string, value: string][] {
  if (typeof value === 'string') return [[field, value]];
  if (Array.isArray(value)) return value.flatMap((item) => listStringFields(item, field));
  if (!isRecord(value)) return [];
  return Object.entries(value).flatMap(([key, item]) => {
    const name = key.normalize('NFKC').toLowerCase();
    // kustomize expands the `items` of a List of plugin configurations too.
    return listStringFields(item, field ? `${field}.${name}` : name === 'items' ? '' : name);
  });
}

function createIsolationError(path: string, cause: string, remedy: string): UserError {
  return new UserError('invalid', `${path} ${cause}. ${remedy}: rendering reads nothing else.`);
}
