import { posix } from 'node:path';
import { createGunzip } from 'node:zlib';
import { entries, type ReadEntry } from 'tar';
import { LIMITS, getErrorMessage, UserError, type ReleaseFiles } from '#model';
import type { FileFilter } from './file-filter.js';

const MAX_ENTRIES = 200_000;
/** Limits all decompressed bytes, including skipped entries such as a repository's source code. */
const MAX_SCANNED_BYTES = 8 * LIMITS.releaseBytes;
const MAX_LINK_DEPTH = 8;
const END_MARKER = Buffer.alloc(1024);
const FILE_TYPES = ['File', 'OldFile', 'ContiguousFile'];
/** Metadata entries that macOS adds to archives. */
const MACOS_METADATA = /(?:^|\/)(?:\._|\.DS_Store$|__MACOSX\/)/;

interface UnpackOptions {
  /** Default: everything. */
  filter?: FileFilter;
  /** Whether to strip the single top-level directory from paths. Default: true. */
  strip?(directory: string): boolean;
}

export function isArchive(content: Buffer): boolean {
  return isGzip(content) || content.toString('latin1', 257, 262) === 'ustar';
}

function isGzip(content: Buffer): boolean {
  return content[0] === 0x1f && content[1] === 0x8b;
}

/** Reads a tar archive, gzipped or not, in memory. Validates paths and sizes before it buffers any content. */
export async function unpackArchive(
  archive: Buffer,
  { filter, strip }: UnpackOptions = {},
): Promise<ReleaseFiles> {
  const sizes = new Map<string, number>();
  const links = new Map<string, string>();
  let entryCount = 0;
  await scanEntries(archive, (entry, path) => {
    if (++entryCount > MAX_ENTRIES) throw createEntryLimitError();
    if (/^(?:\/|\.\.(?:\/|$))/.test(path)) throw createTraversalError(entry.path, 'a path');
    const { type, size, linkpath = '' } = entry;
    if (MACOS_METADATA.test(path)) return;
    if (FILE_TYPES.includes(type)) sizes.set(path, size);
    if (!filter && size > LIMITS.releaseBytes) throw createSizeLimitError();
    const base = type === 'Link' || posix.isAbsolute(linkpath) ? '' : posix.dirname(path);
    if (type.endsWith('Link')) links.set(path, posix.join(base, linkpath).replace(/(?<=.)\/$/, ''));
  });

  const root = findRootPrefix([...sizes.keys(), ...links.keys()], strip);
  const { origins, strays: externalLinks } = followLinks([...sizes.keys()], links, root);
  const toRelativePath = (path: string): string => path.slice(root.length);
  const isSelected = filter?.([...origins.keys()].map(toRelativePath)) ?? (() => true);
  // A link out of the archive may point to a file or a directory.
  const externalLink = externalLinks
    .map(toRelativePath)
    .find((name) => isSelected(name) || isSelected(`${name}/any.yaml`));
  if (externalLink) throw createTraversalError(externalLink, 'a link');

  const selected = [...origins].filter(([path]) => isSelected(toRelativePath(path)));
  const bytes = selected.reduce((sum, [, origin]) => sum + (sizes.get(origin) ?? 0), 0);
  if (bytes > LIMITS.releaseBytes) throw createSizeLimitError();

  const selectedOrigins = new Set(selected.map(([, origin]) => origin));
  const contents = new Map<string, Buffer>();
  await scanEntries(archive, async (entry, path) => {
    if (selectedOrigins.has(path) && entry.size === sizes.get(path))
      contents.set(path, Buffer.from(await entry.arrayBuffer()));
  });
  return new Map(
    selected.map(([path, origin]) => [toRelativePath(path), contents.get(origin) ?? Buffer.of()]),
  );
}

/** Checks the size and the end marker: `tar` limits only the compression ratio, and accepts a truncated archive. */
async function* readChunks(archive: Buffer): AsyncIterable<Buffer> {
  let bytes = 0;
  let tail = Buffer.of();
  const chunks = isGzip(archive) ? createGunzip({ chunkSize: 2 ** 18 }).end(archive) : [archive];
  for await (const chunk of chunks as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_SCANNED_BYTES) throw createSizeLimitError();
    tail = Buffer.concat([tail, chunk.subarray(-END_MARKER.length)]).subarray(-END_MARKER.length);
    yield chunk;
  }
  if (!tail.equals(END_MARKER)) throw new Error('the end marker is missing');
}

async function scanEntries(
  archive: Buffer,
  visit: (entry: ReadEntry, path: string) => unknown,
): Promise<void> {
  try {
    // A second compression layer would bypass `MAX_SCANNED_BYTES`.
    for await (const entry of entries(readChunks(archive), { strict: true, maxDecompressionRatio: 1 })) {
      if (entry.type !== 'Directory') await visit(entry, posix.normalize(entry.path));
    }
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(
      'unavailable',
      `its archive is not a complete tar archive (${getErrorMessage(error)}). Check what the source serves.`,
    );
  }
}

function findRootPrefix(paths: string[], strip: UnpackOptions['strip'] = () => true): string {
  const [directory = ''] = paths[0]?.split('/') ?? [];
  return paths.every((path) => path.startsWith(`${directory}/`)) && strip(directory) ? `${directory}/` : '';
}

/** Maps each path, including links, to the file with its content. Also returns the links that point outside `root`. */
function followLinks(
  files: string[],
  links: Map<string, string>,
  root: string,
): { origins: Map<string, string>; strays: string[] } {
  const isInside = (target: string): boolean =>
    `${target}/`.startsWith(root) && !/^(?:\/|\.\.(?:\/|$))/.test(target);
  const externalLinks = [...links].filter(([, target]) => !isInside(target)).map(([path]) => path);
  const linksTo = new Map<string, string[]>();
  for (const [path, target] of links) {
    if (!isInside(target) || path.startsWith(`${target}/`)) continue;
    linksTo
      .set(target, linksTo.get(target) ?? [])
      .get(target)
      ?.push(path);
  }

  const origins = new Map<string, string>();
  let stepCount = 0;
  const addPath = (path: string, origin: string, depth: number): void => {
    if (++stepCount > MAX_ENTRIES) throw createEntryLimitError();
    origins.set(path, origin);
    for (let end = path.length; end > 0 && depth < MAX_LINK_DEPTH; end = path.lastIndexOf('/', end - 1)) {
      for (const link of linksTo.get(path.slice(0, end)) ?? [])
        addPath(link + path.slice(end), origin, depth + 1);
    }
  };
  for (const file of files) addPath(file, file, 0);
  return { origins, strays: externalLinks };
}

function createTraversalError(name: string, description: string): UserError {
  return new UserError(
    'invalid',
    `${JSON.stringify(name.slice(0, 200))} in its archive is ${description} that points outside the release. Have it replaced with a copy, or \`skip\` this release.`,
  );
}

function createEntryLimitError(): UserError {
  return new UserError(
    'invalid',
    `its archive has more than ${MAX_ENTRIES} files. Publish the manifests separately.`,
  );
}

export function createSizeLimitError(): UserError {
  return new UserError(
    'invalid',
    `it is larger than ${LIMITS.releaseBytes / 2 ** 20} MiB unpacked. Select less with \`files\`, or publish the manifests separately.`,
  );
}
