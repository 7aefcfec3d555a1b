import { readdirSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { UserError } from '#model';
import { ReferencedFileLoader, type ParsedResource } from './referenced-files.js';
import { readResourceNodes, parseResource, RESOURCE_SCHEMAS } from './resources.js';
import { formatPath, STANDARD_INPUT, createReadError } from './read-file.js';

interface InputFile {
  path: string;
  /** Whether it was listed from a directory, which may also contain kubeconfigs and patches. */
  isFromDirectory: boolean;
}

/**
 * Reads and validates the resources in `paths`, loads the files that they reference, and sorts them in apply
 * order.
 */
export async function loadResources(
  paths: string[],
): Promise<{ resources: ParsedResource[]; content: ReferencedFileLoader }> {
  const content = new ReferencedFileLoader();
  const resources: ParsedResource[] = [];
  const errors: { file: InputFile; message: string }[] = [];
  const collectErrors = async (file: InputFile, read: () => Promise<void>): Promise<void> => {
    try {
      await read();
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      errors.push({ file, message: error.message });
    }
  };
  for (const file of paths.flatMap(listInputFiles)) {
    await collectErrors(file, async () => {
      for (const source of await readResourceNodes(file.path)) {
        if (file.isFromDirectory && source.text('kind') === 'Config') continue;
        await collectErrors(file, async () => {
          const parsed = { resource: parseResource(source), source, directory: dirname(file.path) };
          await content.loadReferences(parsed);
          resources.push(parsed);
        });
      }
    });
  }
  throwIfErrors([
    ...errors
      .filter(({ file }) => !(file.isFromDirectory && content.files.has(resolve(file.path))))
      .map(({ message }) => message),
    ...findDuplicates(resources),
  ]);
  if (resources.length === 0) {
    const likelyCause = paths.includes('-') ? 'the command that writes to it' : 'the path';
    throw new UserError(
      'invalid',
      `There is no resource in ${paths.map(formatPath).join(', ')}. Check ${likelyCause}.`,
    );
  }
  const order = Object.keys(RESOURCE_SCHEMAS);
  resources.sort((a, b) => order.indexOf(a.resource.kind) - order.indexOf(b.resource.kind));
  return { resources, content };
}

/** As in kubectl, a directory expands to the YAML and JSON files directly in it. */
function listInputFiles(path: string): InputFile[] {
  try {
    if (path === STANDARD_INPUT || !statSync(path).isDirectory()) return [{ path, isFromDirectory: false }];
    return readdirSync(path, { withFileTypes: true })
      .filter((entry) => !entry.isDirectory() && /^[^.].*\.(?:ya?ml|json)$/i.test(entry.name))
      .map((entry) => join(path, entry.name))
      .sort()
      .map((file) => ({ path: file, isFromDirectory: true }));
  } catch (error) {
    throw createReadError(path, error);
  }
}

function findDuplicates(resources: ParsedResource[]): string[] {
  const first = new Map<string, ParsedResource>();
  return resources.flatMap((parsed) => {
    const name = `${parsed.resource.kind} ${parsed.resource.metadata.name}`;
    const earlier = first.get(name);
    if (earlier)
      return [
        `${parsed.source.getLocation()}: ${name} is also at ${earlier.source.getLocation()}. Keep one.`,
      ];
    first.set(name, parsed);
    return [];
  });
}

const MAX_ERRORS = 20;

export function throwIfErrors(errors: string[]): void {
  if (errors.length === 0) return;
  const rest = errors.length > MAX_ERRORS ? [`… and ${errors.length - MAX_ERRORS} more.`] : [];
  throw new UserError(
    'invalid',
    [...errors.slice(0, MAX_ERRORS), ...rest, 'Nothing was applied.'].join('\n'),
  );
}
