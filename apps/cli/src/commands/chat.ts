import type { ChatLink, ChatService, Role } from '#model';
import { formatTimeAgo, toFlagError, parseSelectorFlags, type SelectorOptions } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, printWarning, isStructuredOutput, type OutputOptions } from '../output.js';
import { renderColumns } from '../render/tables.js';

export async function linkChatUser(
  service: ChatService,
  id: string,
  options: OutputOptions & SelectorOptions & { role: Role; user?: string },
): Promise<void> {
  const { role, user } = options;
  const { result } = await connectToHub()
    .linkChat({ service, id, role, user, selector: parseSelectorFlags(options) })
    .catch((error: unknown) => {
      throw toFlagError(error, { id: 'the id', selector: '-l' }, 0);
    });
  const name = `${service}:${id}`;
  await printOutput(options, { kind: 'ChatLink', name, result }, () => [`${name} is linked as ${role}.`]);
}

export async function enableChatLink(
  service: ChatService,
  id: string,
  options: OutputOptions,
): Promise<void> {
  const { result } = await connectToHub().enableChatLink(service, id);
  const name = `${service}:${id}`;
  await printOutput(options, { kind: 'ChatLink', name, result }, () => [`${name} is enabled.`]);
}

export async function unlinkChatUser(
  service: ChatService,
  id: string,
  options: OutputOptions,
): Promise<void> {
  await connectToHub().unlinkChat(service, id);
  const name = `${service}:${id}`;
  await printOutput(options, { kind: 'ChatLink', name, result: 'deleted' }, () => [`${name} is unlinked.`]);
}

export async function listChatLinks(options: OutputOptions): Promise<void> {
  const items = await connectToHub().listChatLinks();
  if (items.length === 0 && !isStructuredOutput(options)) return printWarning('Nobody is linked.');
  return printOutput(options, { items }, () =>
    renderColumns<ChatLink>(
      [
        ['SERVICE', (item) => item.service],
        ['ID', (item) => item.id],
        ['ROLE', (item) => item.role],
        ['CLUSTERS', (item) => item.selector ?? 'all'],
        ['USER', (item) => item.user],
        ['LINKED', (item, { now }) => `${formatTimeAgo(item.createdAt, now)} by ${item.createdBy}`],
        ['VALIDITY', (item) => (item.disabled ? 'disabled by a restore' : 'enabled')],
      ],
      items,
      { wide: true, now: Date.now() },
    ),
  );
}
