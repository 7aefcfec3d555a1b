import { ADMIN_NAME, type Caller } from '#model';
import type { Store, StoredAutoUpgrade } from '#store';

export type RoleGrant = Pick<Caller, 'role' | 'selector'>;

export function publishRules(store: Store, rules: Record<string, RoleGrant>): Promise<void> {
  return store.records.accessRules.put('oidc-rules', rules);
}

/** An AutoUpgrade's author, with their current permissions. Undefined if they have none. */
export async function loadAuthor(
  store: Store,
  stored: StoredAutoUpgrade,
  now: number,
): Promise<Caller | undefined> {
  const { createdBy: name, user, rule } = stored;
  const grant = await (rule ? loadRuleGrant(store, rule) : loadTokenGrant(store, name, now));
  return grant && { name, user, role: grant.role, selector: grant.selector, via: 'auto-upgrade' };
}

async function loadRuleGrant(store: Store, rule: string): Promise<RoleGrant | undefined> {
  return (await store.records.accessRules.get<Record<string, RoleGrant>>('oidc-rules'))?.[rule];
}

async function loadTokenGrant(store: Store, name: string, now: number): Promise<RoleGrant | undefined> {
  if (name === ADMIN_NAME) return { role: 'admin' };
  const view = (await store.tokens.get(name))?.view;
  if (view?.disabled) return undefined;
  return view?.expiresAt && Date.parse(view.expiresAt) <= now ? undefined : view;
}
