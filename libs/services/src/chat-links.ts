import { UserError } from '#model';
import type { ApplyResult, Caller, ChatLink, ChatLinkRequest, ChatService, Page } from '#model';
import type { Store } from '#store';
import type { AuditAction } from './auth/audit.js';
import { isApplied, type Authorizer } from './auth/authorizer.js';

export const buildLinkKey = (service: ChatService, id: string): string => `${service}/${id}`;

/** The caller linked to a chat user. Read for each command, so unlinking is immediate on every hub. */
export async function findLinkedCaller(
  store: Store,
  via: ChatService,
  id: string,
): Promise<Caller | undefined> {
  const link = await store.chatLinks.get(buildLinkKey(via, id));
  if (!link || link.disabled) return undefined;
  return { name: `${via}:${id}`, role: link.role, selector: link.selector, user: link.user, via };
}

export class ChatLinkService {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
  ) {}

  /** Replaces the person's link, if they have one. */
  link(request: ChatLinkRequest): Promise<ApplyResult> {
    const { service, id, role, selector, user } = request;
    const detail = `${role}${selector ? ` for "${selector}"` : ''}${user ? `, as ${user}` : ''}`;
    const auditAction = { action: 'chat.link', target: `${service}:${id}`, detail };
    return this.changeLink(auditAction, request, async (key, previous) => {
      const isSame = previous?.role === role && previous.selector === selector && previous.user === user;
      if (isSame && !previous.disabled) return { result: 'unchanged' };
      const creation = { createdBy: this.authorizer.caller.name, createdAt: new Date().toISOString() };
      await this.store.chatLinks.put(key, { ...request, ...creation });
      return { result: previous ? 'configured' : 'created' };
    });
  }

  /** Enables a link that a restore disabled. */
  enable(service: ChatService, id: string): Promise<ApplyResult> {
    return this.changeLink(
      { action: 'chat.enable', target: `${service}:${id}` },
      { service, id },
      async (key, link) => {
        if (!link) throw createNotLinkedError(service, id);
        if (!link.disabled) return { result: 'unchanged' };
        await this.store.chatLinks.put(key, { ...link, disabled: undefined });
        return { result: 'configured' };
      },
    );
  }

  async unlink(service: ChatService, id: string): Promise<void> {
    await this.changeLink(
      { action: 'chat.unlink', target: `${service}:${id}` },
      { service, id },
      async (key) => {
        if (!(await this.store.chatLinks.delete(key))) throw createNotLinkedError(service, id);
        return { result: 'configured' };
      },
    );
  }

  async list(options: { limit: number; continue?: string }): Promise<Page<ChatLink>> {
    await this.authorizer.requirePermission('administer', { action: 'chat.list' });
    return this.store.chatLinks.getPage(options.limit, options.continue);
  }

  /** Under a lock, so that enabling a link cannot overwrite its concurrent removal. */
  private changeLink(
    auditAction: AuditAction,
    { service, id }: Pick<ChatLink, 'service' | 'id'>,
    update: (key: string, link: ChatLink | undefined) => Promise<ApplyResult>,
  ): Promise<ApplyResult> {
    const { chatLinks, leases } = this.store;
    const key = buildLinkKey(service, id);
    const updateLocked = (): Promise<ApplyResult> =>
      leases.runExclusive(`chat-links/${key}`, async () => update(key, await chatLinks.get(key)));
    return this.authorizer.runAudited('administer', auditAction, updateLocked, isApplied);
  }
}

function createNotLinkedError(service: ChatService, id: string): UserError {
  return new UserError('not-found', `${service}:${id} is not linked. "fleetstep chat list" shows who is.`);
}
