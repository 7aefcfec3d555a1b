import { getObjectKey, type KubeObject, type ObjectIdentity, getRecordsAt } from '#objects';
import type { ObjectMap } from '../collections.js';
import { isBinding } from '../kinds.js';
import { buildCoreIdentity, getBoundRole } from '../prepare/references.js';

/** One verb on one resource or URL. */
export interface Permission {
  verb: string;
  group?: string;
  resource?: string;
  name?: string;
  url?: string;
}

/** A permission that `binding` grants to a subject. */
export interface Grant extends Permission {
  binding: KubeObject;
}

function getStrings(rule: Record<string, unknown>, field: string): string[] {
  return [rule[field] ?? []].flat().map(String);
}

export function listPermissions(role: KubeObject | undefined): Permission[] {
  return getRecordsAt(role, 'rules').flatMap((rule) => {
    const names = getStrings(rule, 'resourceNames');
    const targets = [
      ...getStrings(rule, 'nonResourceURLs').map((url) => ({ url })),
      ...getStrings(rule, 'apiGroups').flatMap((group) =>
        getStrings(rule, 'resources').flatMap((resource) =>
          (names.length > 0 ? names : [undefined]).map((name) => ({ group, resource, name })),
        ),
      ),
    ];
    return targets.flatMap((target) => getStrings(rule, 'verbs').map((verb) => ({ ...target, verb })));
  });
}

/** True if `granted` allows all that `required` does, by the rules of the RBAC authorizer. */
export function coversPermission(granted: Permission, required: Permission): boolean {
  if (granted.verb !== '*' && granted.verb !== required.verb) return false;
  if (granted.url !== undefined || required.url !== undefined) {
    const prefix = granted.url?.endsWith('*') ? granted.url.slice(0, -1) : undefined;
    return (
      granted.url === required.url || (prefix !== undefined && Boolean(required.url?.startsWith(prefix)))
    );
  }
  const subresourceWildcard = required.resource?.replace(/^[^/]+\//, '*/');
  return (
    ['*', required.group].includes(granted.group) &&
    ['*', required.resource, subresourceWildcard].includes(granted.resource) &&
    [undefined, required.name].includes(granted.name)
  );
}

export function formatPermission({ verb, group, resource, name, url }: Permission): string {
  return `${verb} ${url ?? `${resource}${group ? `.${group}` : ''}${name ? ` ${name}` : ''}`}`;
}

export function listBoundAccounts(binding: KubeObject | undefined): ObjectIdentity[] {
  return getRecordsAt(binding, 'subjects')
    .filter(({ kind }) => kind === 'ServiceAccount')
    .map(({ name, namespace }) =>
      buildCoreIdentity('ServiceAccount', name, namespace ?? binding?.metadata.namespace),
    );
}

export function isBoundTo(binding: KubeObject | undefined, account: ObjectIdentity): boolean {
  return listBoundAccounts(binding).some((subject) => getObjectKey(subject) === getObjectKey(account));
}

/** The grants of `account` in `before` and not in `after`. Both contain roles and bindings by key. */
export function findLostGrants(account: ObjectIdentity, before: ObjectMap, after: ObjectMap): Grant[] {
  const remaining = listGrants(account, after);
  return listGrants(account, before).filter(
    (grant) =>
      !remaining.some(
        (other) =>
          [undefined, grant.binding.metadata.namespace].includes(other.binding.metadata.namespace) &&
          coversPermission(other, grant),
      ),
  );
}

function listGrants(account: ObjectIdentity, rbac: ObjectMap): Grant[] {
  return [...rbac.values()]
    .filter((object) => isBinding(object) && isBoundTo(object, account))
    .flatMap((binding) =>
      listPermissions(rbac.get(getObjectKey(getBoundRole(binding)))).map((permission) => ({
        ...permission,
        binding,
      })),
    );
}
