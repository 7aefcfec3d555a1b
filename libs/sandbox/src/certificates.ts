import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LOOPBACK } from './ports.js';
import { createTemporaryDirectory } from './process.js';
import { getCommandOutput } from './run-command.js';

/** PEM texts. The certificate is self-signed, so it is also its own CA. */
export interface Certificate {
  cert: string;
  key: string;
}

/** A certificate for 127.0.0.1 and the given DNS names. */
export async function createCertificate(
  names: string[] = [],
  subject = `/CN=${randomUUID()}`,
): Promise<Certificate> {
  const directory = createTemporaryDirectory('certificate');
  const [cert, key] = [join(directory.path, 'cert'), join(directory.path, 'key')];
  const subjectAltNames = [`IP:${LOOPBACK}`, ...names.map((name) => `DNS:${name}`)].join(',');
  const requestArgs = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365'.split(
    ' ',
  );
  const subjectArgs = ['-subj', subject, '-addext', `subjectAltName=${subjectAltNames}`];
  await getCommandOutput('openssl', [...requestArgs, ...subjectArgs, '-out', cert, '-keyout', key]);
  const certificate = { cert: await readFile(cert, 'utf8'), key: await readFile(key, 'utf8') };
  await directory.remove();
  return certificate;
}

export function toBase64(text: string): string {
  return Buffer.from(text).toString('base64');
}
