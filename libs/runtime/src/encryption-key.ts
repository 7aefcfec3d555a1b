import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { getErrorMessage, UserError } from '#model';

/** Reads the store's encryption key from FLEETSTEP_KEY, or else from the file `key` in the data directory. */
export async function readEncryptionKey(dataDirectory: string): Promise<Buffer> {
  const configured = process.env.FLEETSTEP_KEY;
  if (configured) return decodeKey(configured, 'FLEETSTEP_KEY');
  const file = join(dataDirectory, 'key');
  const text = await readFile(file, 'utf8').catch((error: unknown) => {
    throw new UserError(
      'invalid',
      `The hub's encryption key is needed (${getErrorMessage(error)}). Set FLEETSTEP_KEY to the content of the file "key" in the hub's data directory.`,
    );
  });
  return decodeKey(text, file);
}

export function decodeKey(text: string, origin: string): Buffer {
  if (/^[\w+/-]{43}=?$/.test(text.trim())) return Buffer.from(text.trim(), 'base64');
  throw new UserError(
    'invalid',
    `${origin} must contain 32 bytes in base64. Use the key that the hub's data was written with; for a new hub, "openssl rand -base64 32" generates one.`,
  );
}
