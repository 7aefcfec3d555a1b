import { posix } from 'node:path';
import { buildAuthorization } from '#http';
import { UserError } from '#model';
import { isArchive, unpackArchive } from './archive.js';
import { getLiteralPaths, createFileFilter } from './file-filter.js';
import { createContentError } from './responses.js';
import type { SourceReader } from './source.js';

/** One manifest, or one tar archive, for each version. */
export const urlReader: SourceReader = {
  async download(source, { version }, { http, credentials, signal }) {
    const address = String(source.url)
      .replaceAll('{version}', encodeURIComponent(version))
      .replaceAll('{number}', encodeURIComponent(version.replace(/^v/, '')));
    const response = await http.get(address, {
      signal,
      authorization: buildAuthorization(address, credentials),
    });
    const { body } = response;
    if (isArchive(body)) {
      const globs = [source.remote?.files ?? [], source.remote?.kustomize ?? []].flat();
      const shouldStrip = (directory: string): boolean =>
        !globs.some((glob) => posix.normalize(glob).split('/')[0] === directory);
      return unpackArchive(body, { filter: createFileFilter(source), strip: shouldStrip });
    }
    if (body.toString('latin1', 0, 4) === 'PK\x03\x04') {
      throw new UserError('invalid', 'it is a zip archive. Name a .tar.gz archive, or a manifest.');
    }
    // The download is stored permanently, and login or error pages often have status 200.
    if (/^\s*(?:<|$)/.test(body.toString('utf8', 0, 1024)))
      throw createContentError(response, 'a manifest or an archive');

    const [only, second] = getLiteralPaths(source) ?? [];
    const name = posix.basename(new URL(address).pathname);
    const defaultName = /^\w[\w.-]*\.(?:ya?ml|json)$/.test(name) ? name : 'manifest.yaml';
    return new Map([[only && !second ? only : defaultName, body]]);
  },
};
