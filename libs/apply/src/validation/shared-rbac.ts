import { ignoreStatus, type KubeReader } from '#kube';
import { groupBy, formatList, type Refusal } from '#model';
import {
  getContainers,
  getDisplayName,
  isWorkload,
  getObjectKey,
  type KubeObject,
  type ObjectIdentity,
  parseImage,
  getPodSpec,
} from '#objects';
import { compareVersions, isVersion } from '#versions';
import type { UpgradeChangeSet } from '../change-set.js';
import { indexByKey, mapConcurrently, type ObjectMap } from '../collections.js';
import { isBinding, isRole } from '../kinds.js';
import { buildCoreIdentity, getBoundRole } from '../prepare/references.js';
import { getImageName, listShippedObjects } from './context.js';
import {
  coversPermission,
  findLostGrants,
  formatPermission,
  type Grant,
  isBoundTo,
  listBoundAccounts,
  listPermissions,
} from './rbac.js';
import { listTransitions, listWorkloads, type ValidatedTransition } from './transitions.js';

const RBAC_V1 = 'rbac.authorization.k8s.io/v1';
const COPY_SUFFIX = '-copy';

/** A ServiceAccount of another installation, with the workloads that run as it. */
interface ForeignAccount {
  account: ObjectIdentity;
  workloads: KubeObject[];
}

/** Refuses each hop that takes permissions from another installation's ServiceAccount. */
export async function checkSharedRbac(reader: KubeReader, changes: UpgradeChangeSet[]): Promise<Refusal[]> {
  const transitions = changes.flatMap(listRbacTransitions);
  const narrowed = transitions.filter(isNarrowing).map(({ object }) => object);
  if (narrowed.length === 0) return [];

  const known = groupBy(transitions, ({ object }) => getObjectKey(object)).flatMap(
    ([{ before }]) => before ?? [],
  );
  // A narrowed binding names its subjects, but only a list shows who is bound to a narrowed role.
  const listed = narrowed.some(isRole) ? await listBindings(reader, narrowed) : undefined;
  const narrowedKeys = new Set(narrowed.map(getObjectKey));
  const affected = [...known, ...(listed ?? [])]
    .filter(isBinding)
    .filter(
      (binding) =>
        narrowedKeys.has(getObjectKey(binding)) || narrowedKeys.has(getObjectKey(getBoundRole(binding))),
    );
  const accounts = await readForeignAccounts(reader, findForeignSubjects(affected, changes));
  if (accounts.length === 0) return [];

  const bindings = (listed ?? (await listBindings(reader, narrowed))).filter((binding) =>
    accounts.some(({ account }) => isBoundTo(binding, account)),
  );
  const roleIdentities = indexByKey([...affected, ...bindings].map(getBoundRole));
  const roles = await mapConcurrently(roleIdentities.values(), (role) =>
    reader.get(role).catch(ignoreStatus(403)),
  );
  let rbac: ObjectMap = indexByKey([...known, ...bindings, ...roles.filter((role) => role !== undefined)]);
  return changes.flatMap((change) => {
    const before = rbac;
    const after = (rbac = applyTransitions(before, listRbacTransitions(change)));
    return accounts
      .filter(({ workloads }) => !hasReachedRelease(workloads, change))
      .flatMap(({ account }) => {
        const lost = findLostGrants(account, before, after).filter(
          (grant) => !hasRoleCopy(account, grant, after),
        );
        return refuseLostGrants(account, lost, after, change.version);
      });
  });
}

/** Excludes aggregated ClusterRoles, whose rules a controller sets. */
function listRbacTransitions(change: UpgradeChangeSet): ValidatedTransition[] {
  return listTransitions(change).filter(
    ({ object, after }) => isBinding(object) || (isRole(object) && !after?.aggregationRule),
  );
}

function isNarrowing({ before, after }: ValidatedTransition): boolean {
  if (!before || !after) return before !== undefined;
  if (isBinding(before)) {
    const isRebound = getObjectKey(getBoundRole(before)) !== getObjectKey(getBoundRole(after));
    return isRebound || listBoundAccounts(before).some((account) => !isBoundTo(after, account));
  }
  const remaining = listPermissions(after);
  return listPermissions(before).some((old) => !remaining.some((granted) => coversPermission(granted, old)));
}

function applyTransitions(rbac: ObjectMap, transitions: ValidatedTransition[]): ObjectMap {
  const result = new Map(rbac);
  for (const { object, after } of transitions) {
    if (after) result.set(getObjectKey(after), after);
    else result.delete(getObjectKey(object));
  }
  return result;
}

/** A credential that changes a ClusterRole must see who is bound to it. One that is confined to namespaces need not. */
async function listBindings(reader: KubeReader, narrowed: KubeObject[]): Promise<KubeObject[]> {
  const clusterWide = reader.listAll({ apiVersion: RBAC_V1, kind: 'ClusterRoleBinding' });
  const lists = await Promise.all([
    narrowed.some(({ kind }) => kind === 'ClusterRole') ? clusterWide : clusterWide.catch(ignoreStatus(403)),
    reader.listAll({ apiVersion: RBAC_V1, kind: 'RoleBinding' }).catch(ignoreStatus(403)),
  ]);
  return lists.flatMap((list) => list ?? []);
}

/**
 * Subjects of other installations that have the name of one of this installation's ServiceAccounts, or are bound to
 * one of their roles. Any other role is user-facing, and the release decides what it allows.
 */
function findForeignSubjects(bindings: KubeObject[], changes: UpgradeChangeSet[]): ObjectIdentity[] {
  const shipped = changes.flatMap(({ validation }) => listShippedObjects(validation));
  const merged = changes.flatMap((change) => [...listTransitions(change), ...change.watched]);
  const ownAccounts = indexByKey([...shipped, ...merged.map(({ object }) => object)].flatMap(getAccounts));
  const ownNames = new Set([...ownAccounts.values()].map(({ metadata }) => metadata.name));
  const shippedBindings = shipped.filter(isBinding);
  const shippedSubjects = indexByKey(shippedBindings.flatMap(listBoundAccounts));
  const controllerRoles = indexByKey(
    shippedBindings
      .filter((binding) => listBoundAccounts(binding).some(({ metadata }) => ownNames.has(metadata.name)))
      .map(getBoundRole),
  );
  const subjects = bindings.flatMap((binding) =>
    listBoundAccounts(binding).filter((subject) => {
      if (ownAccounts.has(getObjectKey(subject))) return false;
      if (ownNames.has(subject.metadata.name) && subject.metadata.name !== 'default') return true;
      return (
        controllerRoles.has(getObjectKey(getBoundRole(binding))) &&
        !shippedSubjects.has(getObjectKey(subject))
      );
    }),
  );
  return [...indexByKey(subjects).values()];
}

/** The ServiceAccount that `object` is, or that its pods run as. */
function getAccounts(object: KubeObject): ObjectIdentity[] {
  if (object.kind === 'ServiceAccount') return [object];
  const spec = getPodSpec(object);
  if (!spec) return [];
  const name = spec.serviceAccountName || spec.serviceAccount || 'default';
  return [buildCoreIdentity('ServiceAccount', name, object.metadata.namespace)];
}

/** Excludes a subject that no longer exists, and one that an operator created for its operand. */
async function readForeignAccounts(
  reader: KubeReader,
  subjects: ObjectIdentity[],
): Promise<ForeignAccount[]> {
  const accounts = await mapConcurrently(subjects, async (account) => {
    const live = await reader
      .get(account, { metadataOnly: true })
      .catch((error: unknown) => ignoreStatus(403)(error) ?? (account as KubeObject));
    if (!live || live.metadata.ownerReferences?.length) return [];
    const workloads = (await listWorkloads(reader, account.metadata.namespace)).filter((workload) =>
      getAccounts(workload).some((candidate) => getObjectKey(candidate) === getObjectKey(account)),
    );
    return [{ account, workloads }];
  });
  return accounts.flat();
}

/** True if `workloads` run images of the hop's target, all at its tags or at later versions. */
function hasReachedRelease(workloads: KubeObject[], { validation }: UpgradeChangeSet): boolean {
  const getTag = ({ image = '' }: { image?: string }): string => parseImage(image).tag ?? 'latest';
  const shipped = [...validation.nextObjects, ...validation.siblingObjects]
    .filter(isWorkload)
    .flatMap(getContainers);
  const results = workloads.flatMap(getContainers).flatMap((container) => {
    const tag = getTag(container);
    const expectedTags = shipped
      .filter((candidate) => getImageName(candidate) === getImageName(container))
      .map(getTag);
    const isReached = (expected: string): boolean =>
      isVersion(expected) && compareVersions(tag, expected) >= 0;
    return expectedTags.length > 0 && isVersion(tag) ? [expectedTags.some(isReached)] : [];
  });
  return results.length > 0 && results.every(Boolean);
}

/** A copy has the rules that its installation needs, but not those that an intermediate hop adds to the original. */
function hasRoleCopy(account: ObjectIdentity, { binding }: Grant, rbac: ObjectMap): boolean {
  const copyName = getBoundRole(binding).metadata.name + COPY_SUFFIX;
  return [...rbac.values()].some((other) => {
    const role = getBoundRole(other);
    const coversScope = [undefined, binding.metadata.namespace].includes(other.metadata.namespace);
    return (
      role.metadata.name === copyName &&
      rbac.has(getObjectKey(role)) &&
      coversScope &&
      isBoundTo(other, account)
    );
  });
}

function refuseLostGrants(
  account: ObjectIdentity,
  lost: Grant[],
  after: ObjectMap,
  release: string,
): Refusal[] {
  return groupBy(lost, ({ binding }) => getObjectKey(binding)).map((grants) => {
    const [{ binding }] = grants;
    const role = getBoundRole(binding);
    const nextBinding = after.get(getObjectKey(binding));
    const isUnbound =
      !nextBinding ||
      !isBoundTo(nextBinding, account) ||
      getObjectKey(getBoundRole(nextBinding)) !== getObjectKey(role);
    const object = isUnbound ? binding : role;
    const action = after.has(getObjectKey(object)) ? (isUnbound ? 'changes' : 'narrows') : 'deletes';
    const permissions = formatList([...new Set(grants.map(formatPermission))]);
    return {
      code: 'conflict',
      message: `${getDisplayName(object)}: ${release} ${action} it, and ${getDisplayName(account)} of another installation would lose: ${permissions}. Copy ${getDisplayName(role)} as ${role.metadata.name}${COPY_SUFFIX}, and bind that ServiceAccount to the copy with a ${binding.kind} of its own; then upgrade the installations one after the other, and delete the copy. If that installation is gone, delete its ServiceAccount.`,
    };
  });
}
