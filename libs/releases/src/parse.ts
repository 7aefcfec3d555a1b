import { UserError } from '#model';
import { type SizeLimit, isRecord, type KubeObject, extractObjects, parseDocuments } from '#objects';

/** Objects, and the path of the release's file that defines them. */
export interface ParsedFile {
  path: string;
  objects: KubeObject[];
  /** Set if the file must contain manifests and contains none. The hop decides how to refuse it. */
  error?: string;
}

/** True for the body of a failed download: HTML, XML, or a status line such as `404: Not Found`. */
export function isErrorPage(text: string): boolean {
  return /^\s*(?:<[!?a-z]|[45]\d\d\b[^\n]*\s*$)/i.test(text);
}

export function createErrorPageResult(path: string): ParsedFile {
  return {
    path,
    objects: [],
    error: `${path} is an HTTP error or an HTML page, not a manifest. Download it again, or \`skip\` this release.`,
  };
}

/** Unless `isExplicit`, documents that are not manifests, such as Helm values, are skipped. */
export function parseFile(path: string, text: string, isExplicit: boolean, sizeLimit: SizeLimit): ParsedFile {
  if (isErrorPage(text)) return createErrorPageResult(path);
  let documents: unknown[] | undefined;
  try {
    documents = parseDocuments(text, path, sizeLimit);
    const selected = documents.map((document) => (isExplicit || !isOtherData(document) ? document : null));
    return { path, objects: extractObjects(selected, path) };
  } catch (error) {
    if (!(error instanceof UserError && documents?.every(isOtherData))) throw error;
    return { path, objects: [], error: error.message };
  }
}

function isOtherData(document: unknown): boolean {
  return !isRecord(document) || !('kind' in document || ('apiVersion' in document && 'metadata' in document));
}
