import type { Role, TokenView } from '#model';
import { createNotFoundError, UserError } from '#model/core';
import {
  formatTimeAgo,
  toFlagError,
  parseSelectorFlags,
  formatUtc,
  type SelectorOptions,
} from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, isStructuredOutput, printWarning, type OutputOptions } from '../output.js';
import { formatExpiry, renderColumns } from '../render/tables.js';

interface Options extends OutputOptions, SelectorOptions {
  role: Role;
  user?: string;
  expires?: string;
}

const FLAG_NAMES = { name: 'the name', expiresIn: '--expires', selector: '-l' };

export async function createToken(name: string, options: Options): Promise<void> {
  const { role, user, expires: expiresIn } = options;
  const createdToken = await connectToHub()
    .createToken({ name, role, user, expiresIn, selector: parseSelectorFlags(options) })
    .catch((error: unknown) => {
      throw toFlagError(error, FLAG_NAMES, 0);
    });
  await printOutput(options, createdToken, () => [createdToken.token]);
  if (isStructuredOutput(options)) return;
  printWarning(
    `It is shown only this once, and ${createdToken.expiresAt ? `expires at ${formatUtc(createdToken.expiresAt)}` : 'never expires'}.`,
  );
}

export async function enableTokens(names: string[], options: OutputOptions): Promise<void> {
  const hub = connectToHub();
  const items = await Promise.all(
    names.map(async (name) => ({ kind: 'Token', name, ...(await hub.enableToken(name)) })),
  );
  await printOutput(options, { items }, () =>
    items.map(({ name, result }) => `token/${name} ${result === 'unchanged' ? result : 'enabled'}`),
  );
}

export async function revokeToken(name: string, options: OutputOptions): Promise<void> {
  await connectToHub().revokeToken(name);
  await printOutput(options, { kind: 'Token', name, result: 'deleted' }, () => [`token/${name} revoked`]);
}

export async function getTokens(
  name: string | undefined,
  options: OutputOptions & SelectorOptions,
): Promise<void> {
  if (options.selector) throw new UserError('invalid', 'Tokens have no labels. Omit -l.');
  const items = (await connectToHub().listTokens()).filter(
    (token) => name === undefined || token.name === name,
  );
  if (name !== undefined && items.length === 0) {
    throw createNotFoundError({ name: 'token', plural: 'tokens' }, name);
  }
  if (items.length === 0 && !isStructuredOutput(options)) return printWarning('No tokens found.');
  return printOutput(options, name === undefined ? { items } : items[0], () =>
    renderColumns<TokenView>(
      [
        ['NAME', (token) => token.name],
        ['ROLE', (token) => token.role],
        ['CLUSTERS', (token) => token.selector ?? 'all'],
        ['USER', (token) => token.user],
        ['CREATED', (token, { now }) => `${formatTimeAgo(token.createdAt, now)} by ${token.createdBy}`],
        ['VALIDITY', (token, { now }) => formatValidity(token, now)],
      ],
      items,
      { wide: true, now: Date.now() },
    ),
  );
}

function formatValidity({ disabled, expiresAt }: TokenView, now: number): string {
  if (disabled) return 'disabled by a restore';
  return expiresAt ? formatExpiry(expiresAt, now) : 'never expires';
}
