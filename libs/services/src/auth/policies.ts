import { isDeepStrictEqual } from 'node:util';
import {
  HIDDEN_SECRET,
  parseSelector,
  redactFields,
  redactUrls,
  type AutoUpgrade,
  type AutoUpgradeView,
  type Cluster,
} from '#model';
import type { ClusterView, Product, Window, WindowView } from '#model';
import type { Store, StoredAutoUpgrade } from '#store';
import type { AuditAction } from './audit.js';
import type { Authorizer } from './authorizer.js';

/** Write authorization and read filtering for one resource kind. */
export interface ResourcePolicy<Resource, Stored, View> {
  /** Restricts `resource` to the caller's selector. */
  restrict?(resource: Resource): Resource;
  /** Throws if the change is denied. `next` is undefined for a deletion. Default: admins only. */
  authorize?(
    auditAction: AuditAction,
    previous: Stored | undefined,
    next: Resource | undefined,
  ): Promise<void>;
  /** Returns the redacted `view`, or `undefined` if it is hidden from the caller. */
  filterView(view: View): View | undefined | Promise<View | undefined>;
  /** For the audit log. */
  describe?(resource: Resource): string;
}

export function createClusterPolicy(authorizer: Authorizer): ResourcePolicy<Cluster, unknown, ClusterView> {
  return {
    filterView(view) {
      if (!authorizer.covers(view.metadata.labels)) return undefined;
      if (authorizer.hasPermission('administer') || !view.status) return view;
      const status = { ...view.status, server: redactUrls(view.status.server) };
      const redacted: ClusterView = { ...view, status };
      return redacted;
    },
    // Audited because labels determine who may write to the cluster.
    describe: ({ metadata: { labels = {} } }) =>
      `labels ${
        Object.entries(labels)
          .map((pair) => pair.join('='))
          .join(',') || 'none'
      }`,
  };
}

/** Product fields, at any depth, that may contain secrets. */
const CONFIDENTIAL_FIELDS = new Set(['variables', 'defaults', 'values', 'headers', 'patch']);

export function createProductPolicy(authorizer: Authorizer): ResourcePolicy<Product, unknown, Product> {
  return {
    filterView: (view) =>
      authorizer.hasPermission('administer') ? view : { ...view, spec: maskConfidential(view.spec) },
  };
}

function maskConfidential<Value>(value: Value, isConfidential = false): Value {
  if (Array.isArray(value))
    return value.map((item: unknown) => maskConfidential(item, isConfidential)) as Value;
  if (typeof value === 'string' && !isConfidential) return redactUrls(value) as Value;
  if (typeof value !== 'object' || value === null) return isConfidential ? (HIDDEN_SECRET as Value) : value;
  const fields = Object.entries(value).map(([key, item]) => [
    key,
    maskConfidential(item, isConfidential || CONFIDENTIAL_FIELDS.has(key)),
  ]);
  return Object.fromEntries(fields) as Value;
}

export function createWindowPolicy(
  store: Store,
  authorizer: Authorizer,
): ResourcePolicy<Window, Window, WindowView> {
  return {
    restrict: (window) => ({
      ...window,
      spec: { ...window.spec, clusterSelector: authorizer.narrowSelector(window.spec.clusterSelector) },
    }),

    async authorize(auditAction, previous, next) {
      if (!next || !isPlainFreeze(next)) return authorizer.requirePermission('administer', auditAction);
      await authorizer.requirePermission('freeze', auditAction);
      // Replacing a Window removes its restriction, so it requires an admin.
      if (
        previous &&
        !authorizer.hasPermission('administer') &&
        !isDeepStrictEqual(previous, JSON.parse(JSON.stringify(next)))
      ) {
        await authorizer.deny(
          auditAction,
          `Another Window is named "${auditAction.target}", and only an admin replaces one. Choose another name.`,
        );
      }
    },

    filterView: async (view) =>
      (await isSelectorVisible(store, authorizer, view.spec.clusterSelector)) ? view : undefined,
    describe: ({ spec }) =>
      `${spec.freeze ? 'freeze' : 'window'} on ${spec.clusterSelector || 'all clusters'}`,
  };
}

function isPlainFreeze({
  spec: { freeze, clusterSelector: _selector, reason: _reason, allowEmpty: _allowEmpty, ...times },
}: Window): boolean {
  return freeze === true && Object.values(times).every((value) => value === undefined);
}

export function createAutoUpgradePolicy(
  store: Store,
  authorizer: Authorizer,
): ResourcePolicy<AutoUpgrade, StoredAutoUpgrade, AutoUpgradeView> {
  return {
    async authorize(auditAction, previous) {
      await authorizer.requirePermission('start', auditAction);
      if (
        !previous ||
        previous.createdBy === authorizer.caller.name ||
        authorizer.hasPermission('administer')
      )
        return;
      await authorizer.deny(
        auditAction,
        `The AutoUpgrade ${auditAction.target} has another author. Only they or an admin may change it.`,
      );
    },

    async filterView(view) {
      const isAuthor = view.status.author === authorizer.caller.name;
      return isAuthor || (await isSelectorVisible(store, authorizer, view.spec.rollout.clusterSelector))
        ? redactFields(view)
        : undefined;
    },

    describe: ({ spec }) => `${spec.rollout.product}, following ${spec.follow}`,
  };
}

/** Whether `selector` is a subset of the caller's selector, or matches one of the caller's clusters. */
export async function isSelectorVisible(
  store: Store,
  authorizer: Authorizer,
  selector: string | undefined,
): Promise<boolean> {
  if (!selector || authorizer.narrowSelector(selector) === selector) return true;
  const selects = parseSelector(authorizer.narrowSelector(selector));
  for (const { metadata } of (await store.clusters.getAll()).values.values()) {
    if (selects(metadata.labels)) return true;
  }
  return false;
}
