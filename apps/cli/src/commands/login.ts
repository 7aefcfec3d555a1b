import { rm } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import type { Identity } from '#model';
import { isLoopback, UserError } from '#model/core';
import { formatTime } from '#presentation';
import { parseHubUrl, createHubClient, connectToHub } from '../hub-client.js';
import { resolvePath, readText, STANDARD_INPUT } from '../files/read-file.js';
import { printOutput, printWarning, type OutputOptions } from '../output.js';
import { getLoginPath, saveLogin } from '../saved-login.js';

export async function logIn(
  url: string,
  options: OutputOptions & { ca?: string; insecureHttp?: boolean },
): Promise<void> {
  const { protocol, hostname } = parseHubUrl(url, 'That');
  if (protocol === 'http:' && !isLoopback(hostname) && !options.insecureHttp) {
    throw new UserError(
      'invalid',
      'The token would be sent unencrypted. Use https, or pass --insecure-http.',
    );
  }
  const ca = options.ca === undefined ? undefined : await readText(resolvePath('.', options.ca));
  if (ca?.includes('-----BEGIN CERTIFICATE-----') === false) {
    throw new UserError('invalid', `${options.ca} contains no certificate. Pass a PEM file to --ca.`);
  }
  const token = (
    process.stdin.isTTY ? await promptForSecret('Token: ') : await readText(STANDARD_INPUT)
  ).trim();
  if (!token) throw new UserError('invalid', 'No token was given. Paste one, or pipe it in.');
  const identity = await createHubClient({ url, token, ca }).getIdentity();
  saveLogin({ url, token, ca });
  for (const name of ['FLEETSTEP_URL', 'FLEETSTEP_TOKEN', 'FLEETSTEP_DATA']) {
    if (process.env[name]) printWarning(`warning: ${name} is set, and overrides the saved login.`);
  }
  await printOutput(options, identity, () => [`Logged in to ${url} as ${formatIdentity(identity)}`]);
}

export async function logOut(): Promise<void> {
  await rm(getLoginPath(), { force: true });
  printWarning('No login is saved now. Its token stays valid until it expires or is revoked.');
}

export async function showIdentity(options: OutputOptions): Promise<void> {
  const identity = await connectToHub().getIdentity();
  await printOutput(options, identity, () => [formatIdentity(identity)]);
}

function formatIdentity({ name, role, selector, expiresAt }: Identity): string {
  const until = expiresAt ? `, until ${formatTime(expiresAt, Date.now())}` : '';
  return `${name}: ${role} for ${selector ?? 'all clusters'}${until}`;
}

/** Without an `output` stream, readline disables terminal echo and prints nothing. */
async function promptForSecret(question: string): Promise<string> {
  const prompt = createInterface({ input: process.stdin, terminal: true });
  process.stderr.write(question);
  const input = await new Promise<string>((resolve) =>
    prompt.once('line', resolve).once('close', () => resolve('')),
  );
  prompt.close();
  process.stderr.write('\n');
  return input;
}
