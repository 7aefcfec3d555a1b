import type { AuditEntry, Caller, ChatService } from '#model';
import { RolloutRepository, publishRules, type RoleGrant } from '#rollouts';
import type { Store } from '#store';
import { AuditService, type AuditAction } from './auth/audit.js';
import { Authorizer } from './auth/authorizer.js';
import { CallerServices, type ServiceDependencies } from './auth/caller-services.js';
import { findTokenHolder, type TokenHolder } from './auth/tokens.js';
import { findLinkedCaller } from './chat-links.js';
import { IdempotencyService } from './idempotency.js';

interface ServiceSettings extends Pick<ServiceDependencies, 'presets' | 'mayRun'> {
  /** Called with each audit entry. */
  logEntry: (entry: AuditEntry) => void;
}

/** The entry point to every operation, for HTTP and chat: creates the services of an authenticated caller. */
export class ServiceFactory {
  readonly idempotency: IdempotencyService;
  private readonly dependencies: ServiceDependencies;

  constructor(store: Store, { logEntry, ...settings }: ServiceSettings) {
    this.dependencies = {
      ...settings,
      store,
      rolloutRepository: new RolloutRepository(store),
      audit: new AuditService(store, logEntry),
    };
    this.idempotency = new IdempotencyService(store);
  }

  forCaller(caller: Caller): CallerServices {
    return new CallerServices(this.dependencies, new Authorizer(caller, this.dependencies.audit));
  }

  /** The holder of a token that the hub issued. The token may be expired or disabled. */
  findTokenHolder(token: string): Promise<TokenHolder | undefined> {
    return findTokenHolder(this.dependencies.store, token);
  }

  /** The caller linked to a chat user, unless the link is missing or disabled. */
  findLinkedCaller(service: ChatService, id: string): Promise<Caller | undefined> {
    return findLinkedCaller(this.dependencies.store, service, id);
  }

  /** Stores each OIDC rule's grant, which workers need for the AutoUpgrades applied under that rule. */
  publishRules(rules: Record<string, RoleGrant>): Promise<void> {
    return publishRules(this.dependencies.store, rules);
  }

  /** Audits the denial of a caller who has no role. */
  recordDenial(caller: Pick<Caller, 'name' | 'via' | 'from'>, auditAction: AuditAction): Promise<void> {
    return this.dependencies.audit.record(caller, auditAction, 'denied');
  }
}
