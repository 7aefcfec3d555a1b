import { UserError } from '#model/core';
import { isRecord, type KubeObject, getValueAt } from '../object.js';

/** The objects in a file's documents, with `List` kinds flattened. */
export function extractObjects(documents: unknown[], file: string): KubeObject[] {
  return documents.flatMap((document, index) =>
    document === null
      ? []
      : flattenDocument(document, documents.length > 1 ? `${file}, document ${index + 1}` : file),
  );
}

function flattenDocument(document: unknown, location: string): KubeObject[] {
  const createDocumentError = (cause: string): UserError =>
    new UserError(
      'invalid',
      `${location}: ${cause}. Correct it, or exclude the file from the Product's \`files\`.`,
    );
  if (!isRecord(document)) throw createDocumentError('this is not a Kubernetes object');

  const { apiVersion, kind, items } = document;
  if (typeof kind === 'string' && kind.endsWith('List') && (Array.isArray(items) || items === null)) {
    // The items of a typed list, such as a ConfigMapList, may omit `apiVersion` and `kind`.
    const inherited = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
    return (items ?? []).flatMap((item: unknown, index) =>
      flattenDocument(isRecord(item) ? { ...inherited, ...item } : item, `${location}, item ${index + 1}`),
    );
  }

  for (const path of [['apiVersion'], ['kind'], ['metadata', 'name']]) {
    const value = getValueAt(document, ...path) ?? '';
    if (value === '') throw createDocumentError(`the object has no ${path.join('.')}`);
    if (typeof value !== 'string')
      throw createDocumentError(
        `${path.join('.')} is read as ${JSON.stringify(value)}, and must be quoted text`,
      );
  }
  const namespace = getValueAt(document, 'metadata', 'namespace') ?? '';
  if (typeof namespace !== 'string')
    throw createDocumentError(
      `metadata.namespace is read as ${JSON.stringify(namespace)}, and must be quoted text`,
    );
  return [document as KubeObject];
}
