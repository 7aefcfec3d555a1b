import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import pMap from 'p-map';
import { HubError, type HubClient } from '#client';
import {
  getErrorMessage,
  packRelease,
  rangeSchema,
  unpackRelease,
  UserError,
  type ReleaseContent,
  type ReleaseView,
} from '#model';
import { satisfiesRange } from '#versions';
import { packDirectory } from '../files/releases.js';
import { printOutput, printWarning, type OutputOptions } from '../output.js';

export interface ExportOptions {
  export?: string;
  range?: string;
}

/** Each request waits up to 1 minute for a worker, and a download may take 10. */
const MAX_POLL_ATTEMPTS = 12;

interface ExportedRelease {
  version: string;
  parts: string[];
  directory: string;
}

/** Writes a `directory` source, with one subdirectory for each part that has its own source. */
export async function exportReleases(
  hub: HubClient,
  product: string,
  available: ReleaseView[],
  options: OutputOptions & ExportOptions,
): Promise<void> {
  const { export: root, range = '*' } = options;
  if (!root) throw new UserError('invalid', 'Set the output directory with --export DIR.');
  if (!rangeSchema.safeParse(range).success) {
    throw new UserError('invalid', '--range must be a version range such as ">=1.7.3" or "1.16.x".');
  }
  const versions = available
    .filter(
      ({ version, status }) =>
        ['recommended', 'superseded'].includes(status) && satisfiesRange(version, range),
    )
    .map(({ version }) => version);
  if (versions.length === 0) {
    throw new UserError(
      'invalid',
      `${product} has no release in ${range}. "fleetstep releases ${product}" lists them.`,
    );
  }

  const failed: string[] = [];
  const exportRelease = async (version: string): Promise<ExportedRelease[]> => {
    const sources = await fetchReleaseSources(hub, product, version).catch((error: unknown) => {
      // An unavailable release does not stop the export of the others.
      if (!(error instanceof HubError) || error.status !== 409) throw error;
      printWarning(error.message);
      failed.push(version);
      return [];
    });
    return pMap(sources, async ({ parts, bundle }) => {
      const directory = sources.length > 1 ? join(root, parts[0] ?? '') : root;
      await writeRelease(join(directory, version), Buffer.from(bundle, 'base64'));
      return { version, parts, directory };
    });
  };
  const items = (await pMap(versions, exportRelease, { concurrency: 3 })).flat();

  const partsByDirectory = new Map(items.map(({ directory, parts }) => [directory, parts]));
  await printOutput(options, { items }, () => [
    `Exported ${versions.length - failed.length} of ${versions.length} releases of ${product}.`,
    ...[...partsByDirectory].map(
      ([directory, parts]) =>
        `${partsByDirectory.size > 1 ? `For ${parts.join(', ')} use` : 'Use'} source: {directory: ${JSON.stringify(directory)}}`,
    ),
  ]);
  if (failed.length === 0) return;
  throw new UserError(
    'unavailable',
    `${failed.length} could not be downloaded. Run the command again, or exclude them with --range.`,
  );
}

async function fetchReleaseSources(
  hub: HubClient,
  product: string,
  version: string,
): Promise<NonNullable<ReleaseContent['sources']>> {
  for (let attempt = 0; attempt < MAX_POLL_ATTEMPTS; attempt++) {
    const { sources } = await hub.getReleaseContent(product, version);
    if (sources?.length) return sources;
    if (sources)
      throw new UserError(
        'invalid',
        `${product} has no content to export. List its versions in the Product instead.`,
      );
  }
  throw new UserError('unavailable', `No worker downloaded ${version} in time. Check that one is running.`);
}

/** Creates `directory` atomically, and never modifies an existing one. */
async function writeRelease(directory: string, bundle: Buffer): Promise<void> {
  const { files } = await unpackRelease(bundle);
  if (existsSync(directory)) {
    if (packDirectory(directory).digest === packRelease(files).digest) return;
    throw new UserError(
      'conflict',
      `${directory} exists with other content. Remove it, or export to another directory.`,
    );
  }
  let temporaryDirectory: string | undefined;
  try {
    await mkdir(dirname(directory), { recursive: true });
    temporaryDirectory = await mkdtemp(join(dirname(directory), '.export-'));
    const stagingDirectory = join(temporaryDirectory, basename(directory));
    for (const [path, content] of files) {
      await mkdir(dirname(join(stagingDirectory, path)), { recursive: true });
      await writeFile(join(stagingDirectory, path), content, { flag: 'wx' });
    }
    await rename(stagingDirectory, directory);
  } catch (error) {
    throw new UserError(
      'invalid',
      `${directory} cannot be written (${getErrorMessage(error)}). Choose another directory.`,
    );
  } finally {
    if (temporaryDirectory) await rm(temporaryDirectory, { recursive: true, force: true });
  }
}
