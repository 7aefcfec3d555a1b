import { posix } from 'node:path';
import type { ReleaseFiles } from '#model';
import {
  type SizeLimit,
  isRecord,
  type KubeObject,
  extractObjects,
  parseDocuments,
  getValueAt,
} from '#objects';
import { createErrorPageResult, isErrorPage, type ParsedFile } from '../parse.js';
import { isManifest, KUSTOMIZATIONS } from '../select-files.js';
import { collectBuildInputs } from './references.js';
import { runKustomize } from './run-kustomize.js';

const ORIGIN_ANNOTATION = 'config.kubernetes.io/origin';
const ORIGIN_OPTION = 'originAnnotations';

/** Builds the kustomization in `directory`, and attributes each object to the file that defines it. */
export async function buildKustomization(
  files: ReleaseFiles,
  directory: string,
  envsubst: boolean,
  sizeLimit: SizeLimit,
): Promise<ParsedFile[]> {
  const inputs = collectBuildInputs(files, directory, envsubst);
  const emptyFiles: ParsedFile[] = [];
  for (const [path, content] of inputs) {
    if (typeof content !== 'string' || !isManifest(path)) continue;
    if (isErrorPage(content)) {
      inputs.set(path, '');
      emptyFiles.push(createErrorPageResult(path));
    } else if (content.trim() === '') emptyFiles.push({ path, objects: [] });
  }
  const wasEnabled = enableOriginAnnotations(inputs, directory);

  const name = posix.join(directory, 'kustomization');
  const objects = extractObjects(
    parseDocuments(await runKustomize(inputs, directory), name, sizeLimit),
    name,
  );
  const built = objects.map((object): ParsedFile => {
    const [origin] = parseDocuments(object.metadata.annotations?.[ORIGIN_ANNOTATION] ?? '', name);
    const path = getValueAt(origin, 'path');
    return {
      path: typeof path === 'string' ? posix.join(directory, path) : name,
      objects: [wasEnabled ? object : withoutOrigin(object)],
    };
  });
  return [...built, ...emptyFiles];
}

/** Adds the option to the root kustomization in `inputs`. Returns true if the release had set it itself. */
function enableOriginAnnotations(inputs: Map<string, string | Buffer>, directory: string): boolean {
  const path = KUSTOMIZATIONS.map((name) => posix.join(directory, name)).find((name) => inputs.has(name));
  const kustomization = path && parseDocuments(String(inputs.get(path)), path).find(isRecord);
  if (!kustomization) return false;
  const options = [kustomization.buildMetadata ?? []].flat();
  if (options.includes(ORIGIN_OPTION)) return true;
  inputs.set(path, JSON.stringify({ ...kustomization, buildMetadata: [...options, ORIGIN_OPTION] }));
  return false;
}

function withoutOrigin(object: KubeObject): KubeObject {
  const { annotations: { [ORIGIN_ANNOTATION]: _origin, ...annotations } = {}, ...metadata } = object.metadata;
  return {
    ...object,
    metadata: Object.keys(annotations).length > 0 ? { ...metadata, annotations } : metadata,
  };
}
