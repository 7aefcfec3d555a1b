import { isDeepStrictEqual } from 'node:util';
import {
  createNotFoundError,
  UserError,
  type ApplyResult,
  type Caller,
  type Metadata,
  type Page,
  type Warning,
} from '#model';
import type { Store } from '#store';
import type { AuditAction } from './auth/audit.js';
import type { Authorizer } from './auth/authorizer.js';
import type { ResourcePolicy } from './auth/policies.js';
import { selectPage, type ListOptions } from './pagination.js';

/** The behavior specific to one resource kind. `Stored` is plain JSON. */
export interface ResourceKindHandler<Resource, Stored, View> {
  name: string;
  /** As in `fleetstep get PLURAL`. */
  plural: string;
  /** Validates what the schema cannot, and returns the value to store. */
  admit(resource: Resource, previous: Stored | undefined, caller: Caller): Stored | Promise<Stored>;
  /** Throws if a cluster selector that must match a cluster matches none. Otherwise returns warnings. */
  checkSelectors?(resource: Resource, caller: Caller): Promise<Warning[]>;
  load(name: string): Promise<Stored | undefined>;
  /** Also validates references that the same `apply` may not have sent yet, which a dry run cannot require. */
  save(stored: Stored): Promise<void>;
  /** Returns false if `name` did not exist. */
  remove(name: string): Promise<boolean>;
  /** Runs `write`, or throws if the change would leave an open hop unrecoverable. `next` is undefined for a deletion. */
  guardChange?(previous: Stored, next: Stored | undefined, write: () => Promise<void>): Promise<void>;
  getView(name: string): Promise<View | undefined>;
  getPage(limit: number, after?: string): Promise<Page<View>>;
}

/** Apply, get, list and delete for any resource kind. */
export class ResourceService<Resource extends { metadata: Metadata }, View extends { metadata: Metadata }> {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
    private readonly kind: ResourceKindHandler<Resource, unknown, View>,
    private readonly policy: ResourcePolicy<Resource, unknown, View>,
  ) {}

  async apply(
    name: string,
    resource: Resource,
    { dryRun = false, skipSelectorCheck = false } = {},
  ): Promise<ApplyResult> {
    if (name !== resource.metadata.name) {
      throw new UserError(
        'invalid',
        `The URL names "${name}", but metadata.name is "${resource.metadata.name}". Make them the same.`,
      );
    }
    if (!dryRun) return this.write(resource, { replace: true, skipSelectorCheck });
    const { result, warnings } = await this.prepareWrite(resource, skipSelectorCheck);
    return { result, warnings };
  }

  create(resource: Resource): Promise<ApplyResult> {
    return this.write(resource, { replace: false });
  }

  async get(name: string): Promise<View> {
    const view = await this.kind.getView(name);
    const visible = view && (await this.policy.filterView(view));
    if (!visible) throw createNotFoundError(this.kind, name);
    return visible;
  }

  list(options: ListOptions): Promise<Page<View>> {
    return selectPage(async (limit, after) => {
      const page = await this.kind.getPage(limit, after);
      const visible = await Promise.all(page.items.map(async (view) => this.policy.filterView(view)));
      return { ...page, items: visible.filter((view) => view !== undefined) };
    }, options);
  }

  /** `force` deletes even though a hop is open. */
  delete(name: string, { force = false } = {}): Promise<void> {
    const auditAction = this.buildAuditAction('delete', name);
    return this.runExclusive(name, async () => {
      const previous = await this.kind.load(name);
      await this.authorize(auditAction, previous, undefined);
      const remove = async (): Promise<void> => {
        if (!(await this.kind.remove(name))) throw createNotFoundError(this.kind, name);
      };
      await (force ? remove() : this.guardChange(previous, undefined, remove));
      await this.authorizer.recordChange({ ...auditAction, detail: force ? 'forced' : undefined });
    });
  }

  private write(
    resource: Resource,
    { replace, skipSelectorCheck = false }: { replace: boolean; skipSelectorCheck?: boolean },
  ): Promise<ApplyResult> {
    const { name } = resource.metadata;
    return this.runExclusive(name, async () => {
      const { result, warnings, previous, stored, detail } = await this.prepareWrite(
        resource,
        skipSelectorCheck,
      );
      if (result === 'configured' && !replace) {
        throw new UserError(
          'conflict',
          `A different ${this.kind.name} is already named "${name}". Choose another name, or replace it with "fleetstep apply -f".`,
        );
      }
      if (result === 'unchanged') return { result, warnings };
      await this.guardChange(previous, stored, () => this.kind.save(stored));
      await this.authorizer.recordChange({
        ...this.buildAuditAction(result === 'created' ? 'create' : 'replace', name),
        detail,
      });
      return { result, warnings };
    });
  }

  private async prepareWrite(
    requested: Resource,
    skipSelectorCheck: boolean,
  ): Promise<ApplyResult & { previous?: unknown; stored: unknown; detail?: string }> {
    const { name } = requested.metadata;
    const resource = this.policy.restrict?.(requested) ?? requested;
    const previous = await this.kind.load(name);
    await this.authorize(this.buildAuditAction(previous ? 'replace' : 'create', name), previous, resource);
    // Compared as it would be read back: JSON drops what is undefined.
    const stored: unknown = JSON.parse(
      JSON.stringify(await this.kind.admit(resource, previous, this.authorizer.caller)),
    );
    const detail = this.policy.describe?.(resource);
    const selectorWarnings = skipSelectorCheck
      ? []
      : await this.kind.checkSelectors?.(resource, this.authorizer.caller);
    const warnings = selectorWarnings?.length ? selectorWarnings : undefined;
    if (previous === undefined) return { result: 'created', warnings, stored, detail };
    return {
      result: isDeepStrictEqual(previous, stored) ? 'unchanged' : 'configured',
      warnings,
      previous,
      stored,
      detail,
    };
  }

  private guardChange(previous: unknown, next: unknown, write: () => Promise<void>): Promise<void> {
    return previous && this.kind.guardChange ? this.kind.guardChange(previous, next, write) : write();
  }

  private authorize(auditAction: AuditAction, previous: unknown, next: Resource | undefined): Promise<void> {
    return (
      this.policy.authorize?.(auditAction, previous, next) ??
      this.authorizer.requirePermission('administer', auditAction)
    );
  }

  private buildAuditAction(verb: string, target: string): AuditAction {
    return { action: `${this.kind.plural.slice(0, -1)}.${verb}`, target };
  }

  private runExclusive<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    return this.store.leases.runExclusive(`${this.kind.plural}/${name}`, work);
  }
}
