import type { ResourceAttributes, KubeReader } from '#kube';
import { indexBy, type Refusal } from '#model';
import { isWorkload, type ObjectIdentity } from '#objects';
import type { ObjectChange, UpgradeChangeSet } from '../change-set.js';
import { mapConcurrently } from '../collections.js';
import { listEndpointPermissions } from '../health/index.js';
import { isDataKind } from '../kinds.js';
import { FORBIDDEN_REMEDY } from './collect.js';

/** Reviews the permissions for the hops' writes, their rollback and the health waits. */
export async function findDeniedAccesses(
  reader: KubeReader,
  changes: UpgradeChangeSet[],
  crdPermissions: ResourceAttributes[],
): Promise<ResourceAttributes[]> {
  const required: [ObjectIdentity, string[]][] = changes.flatMap(
    ({ edits, withdrawals, removals, watched }) => [
      ...[...withdrawals, ...edits].map((edit): [ObjectIdentity, string[]] => [
        edit.after,
        listRequiredVerbs(edit),
      ]),
      ...removals.map((object): [ObjectIdentity, string[]] => [object, ['delete', 'create']]),
      ...watched.map(({ object }): [ObjectIdentity, string[]] => [object, ['list', 'watch']]),
    ],
  );
  const accesses = await mapConcurrently(required, async ([object, verbs]) => {
    const resource = await reader.resource(object);
    const { name, namespace } = object.metadata;
    return verbs.flatMap((verb): ResourceAttributes[] => {
      const isNamed = verb === 'update' || verb === 'delete';
      return resource
        ? [{ verb, group: resource.group, resource: resource.plural, namespace, ...(isNamed && { name }) }]
        : [];
    });
  });
  const webhookPermissions = changes.flatMap(({ edits }) =>
    edits.flatMap(({ after }) => listEndpointPermissions(after)),
  );
  const distinct = new Map(
    [...crdPermissions, ...webhookPermissions, ...accesses.flat()].map((access) => [
      JSON.stringify(access),
      access,
    ]),
  );
  return reader.findDeniedAccess([...distinct.values()]);
}

export function refuseDenied(denied: ResourceAttributes[]): Refusal[] {
  const byResource = indexBy(denied, ({ group, resource, subresource, namespace }) =>
    [resource, group && `.${group}`, subresource && `/${subresource}`, namespace && ` in ${namespace}`].join(
      '',
    ),
  );
  return [...byResource].map(([resourceName, missing]) => ({
    code: 'forbidden',
    message: `The cluster's credential may not ${[...new Set(missing.map(({ verb }) => verb))].join(', ')} ${resourceName}. ${FORBIDDEN_REMEDY}`,
  }));
}

function listRequiredVerbs({ before, after, replace }: ObjectChange): string[] {
  const writing = before && !replace ? ['update'] : ['create', ...(isDataKind(after) ? [] : ['delete'])];
  return isWorkload(after) ? [...writing, 'list', 'watch'] : writing;
}
