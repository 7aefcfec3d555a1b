import type { ApplyContext } from '#apply';
import { retryOnConflict } from '#kube';
import { isRecord, type KubeObject, type ObjectIdentity, type ObjectMeta } from '#objects';

type Entry = NonNullable<ObjectMeta['managedFields']>[number];
type Fields = Record<string, unknown>;

export const HOP_MANAGERS = ['fleetstep', 'helm'];
const MAX_WRITE_ATTEMPTS = 10;

/**
 * Makes Helm the manager of the fields that fleetstep wrote. Otherwise the next server-side `helm upgrade` would report
 * a conflict with fleetstep, and would not remove the fields that its chart drops.
 */
export function transferFieldOwnership(
  { reader, writer, signal }: ApplyContext,
  object: ObjectIdentity,
  serverSide: boolean,
): Promise<void> {
  return retryOnConflict(
    async () => {
      const live = await reader.get(object, { metadataOnly: true, signal });
      const managedFields = live && reassignFieldsToHelm(live, serverSide ? 'Apply' : 'Update');
      if (live && managedFields) await writer.patch(live, { metadata: { managedFields } }, { signal });
    },
    { maxAttempts: MAX_WRITE_ATTEMPTS },
  );
}

function reassignFieldsToHelm(
  { metadata: { managedFields = [] } }: KubeObject,
  operation: string,
): Entry[] | undefined {
  const fleetstepEntries = managedFields.filter(
    ({ manager, subresource }) => manager === 'fleetstep' && !subresource,
  );
  if (!fleetstepEntries[0]) return undefined;
  const helmEntries = managedFields.filter(
    (entry) => entry.manager === 'helm' && entry.operation === operation && !entry.subresource,
  );
  const joined = [...helmEntries, ...fleetstepEntries];
  const fieldsV1 = joined.map((entry) => entry.fieldsV1 ?? {}).reduce(mergeFieldSets);
  return [
    { ...fleetstepEntries[0], manager: 'helm', operation, fieldsV1 },
    ...managedFields.filter((entry) => !joined.includes(entry)),
  ];
}

/** In a field set, `{}` means the field itself, and so does "." beside a field's children. */
function mergeFieldSets(a: Fields, b: Fields): Fields {
  const [isLeafA, isLeafB] = [a, b].map((fields) => Object.keys(fields).length === 0);
  const shared = Object.entries(b).map(([key, fields]) => {
    const other = a[key];
    return [key, isRecord(other) && isRecord(fields) ? mergeFieldSets(other, fields) : fields];
  });
  return { ...(isLeafA !== isLeafB && { '.': {} }), ...a, ...Object.fromEntries(shared) };
}
