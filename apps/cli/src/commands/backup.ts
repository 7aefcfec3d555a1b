import { createReadStream, createWriteStream } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { BACKUP_MAGIC, getErrorMessage, UserError } from '#model/core';
import { formatCount } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, type OutputOptions } from '../output.js';

export async function createBackup(file: string, options: OutputOptions): Promise<void> {
  const hub = connectToHub();
  if (file === '-') return pipeline(await hub.downloadBackup(), process.stdout, { end: false });
  const fileHeader = await readFileHeader(file).catch((error: NodeJS.ErrnoException) =>
    error.code === 'ENOENT' ? '' : throwFileError(file, error),
  );
  if (fileHeader && !fileHeader.includes(BACKUP_MAGIC))
    throw new UserError('invalid', `${file} exists, and is not a backup. Name another file.`);

  // An existing backup is replaced only after the new one is complete and flushed.
  const temporaryFile = `${file}.${process.pid}.partial`;
  try {
    await pipeline(
      await hub.downloadBackup(),
      createWriteStream(temporaryFile, { mode: 0o600, flush: true }),
    );
    await rename(temporaryFile, file);
  } catch (error) {
    await rm(temporaryFile, { force: true });
    if ((error as NodeJS.ErrnoException).syscall) throwFileError(file, error);
    throw error;
  }
  await printOutput(options, { file }, () => [
    `Wrote ${file}. Restoring it requires this hub's encryption key: keep a copy of the key elsewhere.`,
  ]);
}

export async function restoreBackup(
  file: string,
  options: OutputOptions & { replace?: true },
): Promise<void> {
  const fileHeader =
    file === '-'
      ? BACKUP_MAGIC
      : await readFileHeader(file).catch((error: unknown) => throwFileError(file, error));
  if (!fileHeader.includes(BACKUP_MAGIC))
    throw new UserError(
      'invalid',
      `${file} is not a backup. Pass an unmodified file from "fleetstep backup".`,
    );
  const openStream = (): AsyncIterable<Buffer> => (file === '-' ? process.stdin : createReadStream(file));
  const restored = await connectToHub().restoreBackup(openStream, { replace: options.replace });
  const { madeAt, freeze, clusters, products, rollouts, unfinished, disabledTokens, disabledChatLinks } =
    restored;
  const listNames = (title: string, names: string[]): string[] =>
    names.length > 0 ? [`${title}: ${names.join(', ')}`] : [];
  await printOutput(options, restored, () => [
    `Restored ${formatCount(clusters, 'cluster')}, ${formatCount(products, 'product')} and ${formatCount(rollouts, 'rollout')}, as of ${madeAt}.`,
    ...listNames('Paused, with any approvals void, until "fleetstep rollout resume NAME"', unfinished),
    ...listNames('Disabled until "fleetstep token enable NAME"', disabledTokens),
    ...listNames('Disabled until "fleetstep chat enable SERVICE ID"', disabledChatLinks),
    ...listNames('Apply these Products again, since their preset has changed', restored.staleProducts),
    `Every cluster is frozen. Once no other hub works on them, run: fleetstep unfreeze ${freeze}`,
  ]);
}

async function readFileHeader(file: string): Promise<string> {
  await using handle = await open(file);
  const { buffer, bytesRead } = await handle.read({ length: 64 });
  return buffer.toString('utf8', 0, bytesRead);
}

function throwFileError(file: string, error: unknown): never {
  throw new UserError(
    'invalid',
    `${file} cannot be used: ${getErrorMessage(error)}. Check the path, its permissions and the disk.`,
  );
}
