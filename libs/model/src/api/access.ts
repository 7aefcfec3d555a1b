import { z } from 'zod';
import { durationSchema, nameSchema, selectorSchema } from '../resources/common-schemas.js';

/** The caller name of the hub's initial admin token. */
export const ADMIN_NAME = 'admin';

/** In ascending order of privilege. */
export const roleSchema = z.enum(['viewer', 'approver', 'operator', 'admin']);
export type Role = z.infer<typeof roleSchema>;

const permissionSchema = z.enum([
  'read',
  'approve',
  'pause',
  'freeze',
  'inspect',
  'plan',
  'start',
  'steer',
  'administer',
]);
export type Permission = z.infer<typeof permissionSchema>;

const authMethodSchema = z.enum(['token', 'oidc', 'slack', 'mattermost', 'auto-upgrade']);

export const userSchema = z
  .string()
  .regex(/^[^\p{C}\s]{1,254}$/u, 'must be a name or an e-mail address, with no spaces')
  .describe('The user who owns it. Tokens and chat links of one user count as one approver.');

const callerSchema = z.object({
  name: z.string().describe("A token's name, or METHOD:ID as in slack:U024BE7LH."),
  role: roleSchema,
  selector: z.string().optional().describe('The clusters that it may read and write. Default: all.'),
  via: authMethodSchema,
  user: userSchema.optional(),
  rule: z.string().optional().describe('The OIDC rule that granted the role.'),
  from: z.string().optional().describe('A network address, or a chat channel.'),
  expiresAt: z.iso.datetime().optional(),
});
export type Caller = z.infer<typeof callerSchema>;

export const identitySchema = callerSchema.extend({ permissions: z.array(permissionSchema) });
export type Identity = z.infer<typeof identitySchema>;

export const MINIMUM_ROLE: Record<Permission, Role> = {
  read: 'viewer',
  approve: 'approver',
  pause: 'approver',
  freeze: 'approver',
  inspect: 'operator',
  plan: 'operator',
  start: 'operator',
  steer: 'operator',
  administer: 'admin',
};

export function hasPermission({ role, selector, via }: Caller, permission: Permission): boolean {
  if (permission === 'administer' && selector) return false;
  // The response contains live values and pod logs, and all channel members can read it.
  if (permission === 'inspect' && (via === 'slack' || via === 'mattermost')) return false;
  return roleSchema.options.indexOf(role) >= roleSchema.options.indexOf(MINIMUM_ROLE[permission]);
}

export function toIdentity(caller: Caller): Identity {
  return {
    ...caller,
    permissions: permissionSchema.options.filter((permission) => hasPermission(caller, permission)),
  };
}

/** Rejects an empty selector, which more likely comes from an unset variable than means every cluster. */
export const callerSelectorSchema = selectorSchema.refine(
  (text) => text.trim() !== '',
  'must not be empty; omit it to select every cluster',
);

export const tokenRequestSchema = z.strictObject({
  name: nameSchema,
  role: roleSchema,
  selector: callerSelectorSchema.optional(),
  user: userSchema.optional(),
  expiresIn: z
    .union([z.literal('never'), durationSchema], { error: 'must be a duration such as 30d, or never' })
    .optional()
    .describe('Default: 90d.'),
});
export type TokenRequest = z.infer<typeof tokenRequestSchema>;

export const disabledSchema = z
  .boolean()
  .optional()
  .describe('Restored from a backup, and grants nothing until an admin enables it.');

export const tokenViewSchema = tokenRequestSchema.omit({ expiresIn: true }).extend({
  createdBy: z.string(),
  createdAt: z.iso.datetime(),
  expiresAt: z.iso.datetime().optional(),
  disabled: disabledSchema,
});
export type TokenView = z.infer<typeof tokenViewSchema>;

export const createdTokenSchema = tokenViewSchema.extend({
  token: z.string().describe('Returned only at creation.'),
});
export type CreatedToken = z.infer<typeof createdTokenSchema>;

export const auditEntrySchema = z.object({
  at: z.iso.datetime(),
  who: z.string().describe('"anonymous" if the request was not authenticated.'),
  user: z.string().optional(),
  role: roleSchema.optional(),
  via: authMethodSchema,
  from: z.string().optional(),
  action: z.string().describe('Such as rollout.approve.'),
  target: z.string().optional(),
  outcome: z.enum(['done', 'denied']),
  detail: z.string().optional().describe('What changed, or why it was denied. Never a value or a secret.'),
});
export type AuditEntry = z.infer<typeof auditEntrySchema>;

/** Truncates the caller-supplied fields, whose length is unbounded. */
export function createAuditEntry(
  { name, user, role, via, from }: Pick<Caller, 'name' | 'via'> & Partial<Caller>,
  { action, target, outcome, detail }: Pick<AuditEntry, 'action' | 'target' | 'outcome' | 'detail'>,
  now: Date,
): AuditEntry {
  const actionFields = { action, target: target?.slice(0, 256), outcome, detail: detail?.slice(0, 500) };
  return { at: now.toISOString(), who: name.slice(0, 300), user, role, via, from, ...actionFields };
}
