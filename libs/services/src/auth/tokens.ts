import { createHash, randomBytes } from 'node:crypto';
import { ADMIN_NAME, createNotFoundError, parseDuration, UserError } from '#model';
import type { ApplyResult, Caller, CreatedToken, Page, TokenRequest, TokenView } from '#model';
import type { Store, StoredToken } from '#store';
import { isApplied, type Authorizer } from './authorizer.js';

const DEFAULT_TTL = '90d';
const MAX_TTL = '3650d';
const MAX_TOKENS = 10_000;
const KIND_NAMES = { name: 'token', plural: 'tokens' };

/** A token is 256 random bits, so a fast hash without salt is enough. */
function hashToken(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}

export class TokenService {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
  ) {}

  create({ expiresIn = DEFAULT_TTL, ...request }: TokenRequest): Promise<CreatedToken> {
    const { tokens, leases } = this.store;
    const { name, role, selector } = request;
    const detail = `${role}${selector ? ` for "${selector}"` : ''}, lifetime ${expiresIn}`;
    return this.authorizer.runAudited('administer', { action: 'token.create', target: name, detail }, () =>
      leases.runExclusive(`tokens/${name}`, async () => {
        const now = Date.now();
        const expiresAt = computeExpiry(expiresIn, now);
        await this.assertCanCreate(name);
        const token = `fst_${randomBytes(32).toString('base64url')}`;
        const createdAt = new Date(now).toISOString();
        const view = { ...request, createdBy: this.authorizer.caller.name, createdAt, expiresAt };
        await tokens.put(name, { view, hash: hashToken(token) });
        return { ...view, token };
      }),
    );
  }

  revoke(name: string): Promise<void> {
    return this.authorizer.runAudited('administer', { action: 'token.revoke', target: name }, async () => {
      if (name === ADMIN_NAME) {
        throw new UserError(
          'invalid',
          'The first token is not in the store. To replace it, stop the hub and remove admin.token from its data directory, or change FLEETSTEP_ADMIN_TOKEN.',
        );
      }
      const { tokens, leases } = this.store;
      if (!(await leases.runExclusive(`tokens/${name}`, () => tokens.delete(name))))
        throw createNotFoundError(KIND_NAMES, name);
    });
  }

  /** Enables a token that a restore disabled. */
  enable(name: string): Promise<ApplyResult> {
    const { tokens, leases } = this.store;
    const enableToken = async (): Promise<ApplyResult> => {
      const stored = await tokens.get(name);
      if (!stored) throw createNotFoundError(KIND_NAMES, name);
      if (!stored.view.disabled) return { result: 'unchanged' };
      await tokens.put(name, { ...stored, view: { ...stored.view, disabled: undefined } });
      return { result: 'configured' };
    };
    const auditAction = { action: 'token.enable', target: name };
    return this.authorizer.runAudited(
      'administer',
      auditAction,
      () => leases.runExclusive(`tokens/${name}`, enableToken),
      isApplied,
    );
  }

  async list(options: { limit: number; continue?: string }): Promise<Page<TokenView>> {
    await this.authorizer.requirePermission('administer', { action: 'token.list' });
    const page = await this.store.tokens.getPage(options.limit, options.continue);
    return { ...page, items: page.items.map(({ view }) => view) };
  }

  private async assertCanCreate(name: string): Promise<void> {
    if (name === ADMIN_NAME || name === 'anonymous') {
      throw new UserError('invalid', `The name "${name}" is reserved. Choose another.`);
    }
    if (await this.store.tokens.get(name)) {
      throw new UserError(
        'conflict',
        `A token is already named "${name}". Choose another name, or first run "fleetstep token revoke ${name}".`,
      );
    }
    if ((await this.store.tokens.count()) >= MAX_TOKENS) {
      throw new UserError('invalid', `A hub stores at most ${MAX_TOKENS} tokens. Revoke some, or use OIDC.`);
    }
  }
}

function computeExpiry(expiresIn: string, now: number): string | undefined {
  if (expiresIn === 'never') return undefined;
  const ttlMs = parseDuration(expiresIn);
  if (ttlMs > 0 && ttlMs <= parseDuration(MAX_TTL)) return new Date(now + ttlMs).toISOString();
  throw new UserError('invalid', `A token's expiry must be more than 0s and at most ${MAX_TTL}, or "never".`);
}

const indexes = new WeakMap<ReadonlyMap<string, StoredToken>, Map<string, TokenView>>();

export type TokenHolder = Caller & Pick<TokenView, 'disabled'>;

/** The holder of `token`, even if expired or disabled. Each call reads Redis, so revocation is immediate. */
export async function findTokenHolder(store: Store, token: string): Promise<TokenHolder | undefined> {
  const { values } = await store.tokens.getAll();
  const index = indexes.get(values) ?? new Map([...values.values()].map(({ hash, view }) => [hash, view]));
  indexes.set(values, index);
  const view = index.get(hashToken(token));
  if (!view) return undefined;
  const { name, role, selector, user, expiresAt, disabled } = view;
  return { name, role, selector, user, expiresAt, via: 'token', ...(disabled && { disabled }) };
}
