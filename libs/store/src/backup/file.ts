import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { BACKUP_MAGIC, UserError } from '#model';
import type { EncryptingCodec } from '../codec.js';
import { FORMAT_VERSION } from '../startup-checks.js';
import type { KeyChunk } from './key-chunks.js';

// A backup is text. Its first line is "fleetstep-backup FORMAT TIME ID". Every other line is base64 of an encrypted,
// gzipped JSON list of chunks, with the header and its index as associated data. The last list is empty.

const HEADER_PATTERN = new RegExp(`^${BACKUP_MAGIC} (\\d+) (\\S+)`);
const TARGET_LINE_LENGTH = 2 ** 20;
/** One rollback record can be about as large as a release. */
const MAX_LINE_LENGTH = 384 * 2 ** 20;
const MAX_HEADER_LENGTH = 200;

export async function* writeBackup(
  encryptingCodec: EncryptingCodec,
  chunks: AsyncIterable<KeyChunk>,
): AsyncGenerator<string> {
  const header = `${BACKUP_MAGIC} ${FORMAT_VERSION} ${new Date().toISOString()} ${randomUUID()}`;
  let lineIndex = 0;
  const encodeLine = async (texts: string[]): Promise<string> => {
    const compressed = await promisify(gzip)(`[${texts.join()}]`, { level: 1 });
    return `${encryptingCodec.encrypt(compressed, `${header} ${lineIndex++}`).toString('base64')}\n`;
  };
  yield `${header}\n`;
  const pending: string[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    const text = JSON.stringify(chunk);
    pending.push(text);
    size += text.length;
    if (size < TARGET_LINE_LENGTH) continue;
    yield encodeLine(pending.splice(0));
    size = 0;
  }
  if (pending.length > 0) yield encodeLine(pending);
  yield encodeLine([]);
}

/** Returns the backup's creation time. A corrupt or truncated `file` throws only when that line is reached. */
export async function readBackup(
  encryptingCodec: EncryptingCodec,
  file: AsyncIterable<Buffer>,
  onChunks: (chunks: KeyChunk[]) => Promise<void>,
): Promise<string> {
  const lines = readLines(file);
  const header = (await lines.next()).value ?? '';
  const [, format, madeAt = ''] = HEADER_PATTERN.exec(header) ?? throwInvalidBackup(NOT_A_BACKUP);
  if (format !== FORMAT_VERSION)
    throwInvalidBackup(
      `The backup has format ${format}, and this fleetstep reads format ${FORMAT_VERSION}. Run the newer fleetstep that made it`,
    );
  let lineIndex = 0;
  for await (const line of lines) {
    const chunks = JSON.parse(
      String(await promisify(gunzip)(decryptLine(encryptingCodec, line, header, lineIndex++))),
    ) as KeyChunk[];
    if (chunks.length === 0) return madeAt;
    await onChunks(chunks);
  }
  return throwInvalidBackup('The backup is truncated. Use a complete copy of it');
}

const NOT_A_BACKUP = 'That is not a backup. Give a file that "fleetstep backup" wrote';

function decryptLine(
  encryptingCodec: EncryptingCodec,
  line: string,
  header: string,
  lineIndex: number,
): Buffer {
  try {
    return encryptingCodec.decrypt(Buffer.from(line, 'base64'), `${header} ${lineIndex}`);
  } catch {
    return throwInvalidBackup(
      lineIndex > 0
        ? `The backup is damaged or truncated at line ${lineIndex + 2}. Use a complete copy of it`
        : 'The backup was encrypted with another key, or is damaged. Start a hub with FLEETSTEP_KEY set to the key of the hub that made it, and restore there',
    );
  }
}

/** Replaces readline, which buffers a line of any length. Skips empty lines. */
async function* readLines(file: AsyncIterable<Buffer>): AsyncGenerator<string, undefined> {
  let [partial, maxLength] = ['', MAX_HEADER_LENGTH];
  for await (const chunk of file) {
    const [first, ...rest] = chunk.toString().split('\n');
    partial += first;
    for (const next of rest) {
      if (partial.trim()) yield partial.trim();
      [partial, maxLength] = [next, MAX_LINE_LENGTH];
    }
    if (partial.length > maxLength) throwInvalidBackup(NOT_A_BACKUP);
  }
  if (partial.trim()) yield partial.trim();
}

function throwInvalidBackup(cause: string): never {
  throw new UserError('invalid', `${cause}. Nothing was changed.`);
}
