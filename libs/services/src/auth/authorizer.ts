import { MINIMUM_ROLE, hasPermission, narrowSelector, parseSelector, UserError } from '#model';
import type { ApplyResult, Caller, Permission, Selector } from '#model';
import type { AuditAction, AuditService } from './audit.js';

/** The `hasChanged` predicate of an operation that returns `ApplyResult`. */
export function isApplied({ result }: ApplyResult): boolean {
  return result !== 'unchanged';
}

/** Checks one caller's permissions. Every operation uses it, so every change and denial is audited. */
export class Authorizer {
  /** Whether a cluster's labels match the caller's selector. */
  readonly covers: Selector;

  constructor(
    readonly caller: Caller,
    private readonly audit: AuditService,
  ) {
    this.covers = parseSelector(caller.selector);
  }

  hasPermission(permission: Permission): boolean {
    return hasPermission(this.caller, permission);
  }

  /** The intersection of `selector` and the caller's selector. */
  narrowSelector(selector: string | undefined): string | undefined {
    return narrowSelector(selector, this.caller.selector);
  }

  async requirePermission(permission: Permission, auditAction: AuditAction): Promise<void> {
    if (this.hasPermission(permission)) return;
    const { name, role, selector } = this.caller;
    const requiredRole = permission === 'administer' ? 'admin, with no selector' : MINIMUM_ROLE[permission];
    const actualRole = permission === 'administer' && selector ? `${role} for "${selector}"` : role;
    await this.deny(
      auditAction,
      `${auditAction.action} needs the role ${requiredRole}, and ${name} is ${actualRole}. Ask an admin.`,
    );
  }

  async deny(auditAction: AuditAction, reason: string): Promise<never> {
    await this.audit.record(this.caller, { ...auditAction, detail: reason }, 'denied');
    throw new UserError('forbidden', reason);
  }

  recordChange(auditAction: AuditAction): Promise<void> {
    return this.audit.record(this.caller, auditAction, 'done');
  }

  /** Requires `permission`, runs `work`, and audits it unless it throws or `hasChanged` returns false. */
  async runAudited<Result>(
    permission: Permission,
    auditAction: AuditAction,
    work: () => Promise<Result>,
    hasChanged: (result: Result) => boolean = () => true,
  ): Promise<Result> {
    await this.requirePermission(permission, auditAction);
    const result = await work();
    if (hasChanged(result)) await this.recordChange(auditAction);
    return result;
  }
}
