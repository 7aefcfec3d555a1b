import { RESOURCE_KINDS, type ResourceKind } from '#client';
import { UserError } from '#model/core';
import { parseSelectorFlags, type SelectorOptions } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { findKind } from '../kinds.js';
import { withClusters } from '../rollout-lookup.js';
import { printOutput, isStructuredOutput, printWarning, type OutputOptions } from '../output.js';
import { renderResourceTable } from '../render/tables.js';

const TOKEN_KIND = /^tokens?(?:\/(.*))?$/i;

/** Accepts `cluster eu-1`, `clusters eu-1` and `cluster/eu-1`. */
function parseResourceArguments(
  first: string,
  second: string | undefined,
): { kind: ResourceKind; name: string | undefined } {
  const slashIndex = second === undefined ? first.indexOf('/') : -1;
  const word = slashIndex < 0 ? first : first.slice(0, slashIndex);
  const kind = findKind(word);
  if (kind) return { kind, name: slashIndex < 0 ? second : first.slice(slashIndex + 1) };
  const command = /^(?:version|release)(?=s?$)/.exec(word.toLowerCase())?.[0];
  const hint = command
    ? `Run: fleetstep ${command}s PRODUCT`
    : `The kinds are ${RESOURCE_KINDS.join(', ').toLowerCase()}, token.`;
  throw new UserError('invalid', `There is no kind "${word}". ${hint}`);
}

export async function getResources(
  first: string,
  second: string | undefined,
  options: OutputOptions & SelectorOptions,
): Promise<void> {
  const token = TOKEN_KIND.exec(first);
  if (token) return (await import('./tokens.js')).getTokens(second ?? token[1], options);
  const { kind, name } = parseResourceArguments(first, second);
  const selector = parseSelectorFlags(options);
  if (name !== undefined && selector) throw new UserError('invalid', 'Pass a name or -l, not both.');
  const hub = connectToHub();
  const renderOptions = { wide: options.output === 'wide', now: Date.now() };
  if (name === undefined) {
    const items = await hub.list(kind, selector);
    if (items.length === 0 && !isStructuredOutput(options))
      return printWarning(`No ${kind.toLowerCase()}s found.`);
    return printOutput(options, { items }, () => renderResourceTable(kind, items, renderOptions));
  }
  const item = await hub.get(kind, name);
  const document =
    item.kind === 'Rollout' && isStructuredOutput(options) ? await withClusters(hub, item) : item;
  return printOutput(options, document, () => renderResourceTable(kind, [item], renderOptions));
}

export async function deleteResource(
  first: string,
  second: string | undefined,
  options: OutputOptions & { force?: true },
): Promise<void> {
  const token = TOKEN_KIND.exec(first);
  if (token) return (await import('./tokens.js')).revokeToken(second ?? token[1] ?? '', options);
  const { kind, name } = parseResourceArguments(first, second);
  const word = kind.toLowerCase();
  if (name === undefined)
    throw new UserError('invalid', `Name the ${word} to delete; "fleetstep get ${word}s" lists them.`);
  await connectToHub().delete(kind, name, { force: options.force });
  await printOutput(options, { kind, name, result: 'deleted' }, () => [`${word}/${name} deleted`]);
}
