import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { getErrorMessage, UserError } from './errors.js';
import { LIMITS } from './limits.js';

/** A release's file contents, by relative path with "/" as the separator. */
export type ReleaseFiles = ReadonlyMap<string, Buffer>;

/** Limits a bundle both before and after gzip. Base64 adds a third; the remainder allows for paths. */
export const MAX_BUNDLE_BYTES = LIMITS.releaseBytes * 1.5;

const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;

/**
 * A bundle is gzip of `{"files":{PATH:BASE64}}`. The digest is computed before gzip, with sorted paths, so equal
 * content has the same digest on every machine. Compression is deferred until `bundle()` is called.
 */
export function packRelease(files: ReleaseFiles): { digest: string; bundle(): Promise<Buffer> } {
  checkFiles(files);
  // Serialized manually: an object would order integer-like keys first.
  const entries = [...files]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([path, content]) => `${JSON.stringify(path)}:"${content.toString('base64')}"`);
  const json = Buffer.from(`{"files":{${entries.join(',')}}}`);
  return { digest: computeDigest(json), bundle: () => promisify(gzip)(json) };
}

export async function unpackRelease(bundle: Uint8Array): Promise<{ digest: string; files: ReleaseFiles }> {
  const json = await promisify(gunzip)(bundle, { maxOutputLength: MAX_BUNDLE_BYTES }).catch(
    (error: unknown) => {
      throw error instanceof RangeError ? createSizeError() : createBundleError(getErrorMessage(error));
    },
  );
  const files = new Map<string, Buffer>();
  for (const [path, content] of Object.entries(parseFiles(json))) {
    if (typeof content !== 'string' || !BASE64.test(content))
      throw createBundleError(`"${path}" is not base64`);
    files.set(path, Buffer.from(content, 'base64'));
  }
  checkFiles(files);
  return { digest: computeDigest(json), files };
}

function parseFiles(json: Buffer): object {
  let files: unknown;
  try {
    ({ files } = JSON.parse(json.toString()) as { files?: unknown });
  } catch {
    throw createBundleError('it contains no JSON object');
  }
  if (typeof files !== 'object' || files === null || Array.isArray(files))
    throw createBundleError('"files" is missing');
  return files;
}

function checkFiles(files: ReleaseFiles): void {
  if (files.size === 0) {
    throw new UserError('invalid', 'The release contains no files. Add its manifests, or remove it.');
  }
  let bytes = 0;
  for (const [path, content] of files) {
    checkPath(path, files);
    bytes += content.length;
  }
  if (bytes > LIMITS.releaseBytes) throw createSizeError();
}

function checkPath(path: string, files: ReleaseFiles): void {
  const segments = path.split('/');
  const isNormalized = segments.every((segment) => !['', '.', '..'].includes(segment));
  if (!isNormalized || path.length > 1024 || /^[A-Za-z]:|[\\\p{Cc}]/u.test(path)) {
    throw new UserError(
      'invalid',
      `The path ${JSON.stringify(path.slice(0, 200))} is not a plain path inside the release. Use a relative one of up to 1024 characters, with "/" between directories and no "." or "..".`,
    );
  }
  for (let end = path.indexOf('/'); end > 0; end = path.indexOf('/', end + 1)) {
    if (files.has(path.slice(0, end)))
      throw createBundleError(`"${path.slice(0, end)}" is both a file and a directory`);
  }
}

function computeDigest(json: Buffer): string {
  return createHash('sha256').update(json).digest('hex');
}

function createSizeError(): UserError {
  return new UserError(
    'invalid',
    `The release is larger than ${LIMITS.releaseBytes / 2 ** 20} MiB unpacked. Exclude the files that are not manifests.`,
  );
}

function createBundleError(cause: string): UserError {
  return new UserError(
    'invalid',
    `The release bundle is not valid: ${cause}. Send gzip of the JSON {"files": {PATH: BASE64}}.`,
  );
}
