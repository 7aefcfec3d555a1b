import { isRecord, type KubeObject, type ObjectMeta, getValueAt } from '../object.js';

export type ManagedFieldsEntry = NonNullable<ObjectMeta['managedFields']>[number];

/** Field names. `{ name }` selects an item of a list that is keyed by name, such as a container. */
export type FieldPath = (string | { name: string })[];

/** The `managedFields` entries that own `path` or a field below it, newest first. Status writers are excluded. */
export function getFieldManagers(object: KubeObject, path: FieldPath): ManagedFieldsEntry[] {
  return (object.metadata.managedFields ?? [])
    .filter(({ subresource, fieldsV1 }) => subresource !== 'status' && hasPath(fieldsV1, path))
    .toSorted((a, b) => (b.time ?? '').localeCompare(a.time ?? ''));
}

function hasPath(fields: unknown, [segment, ...rest]: FieldPath): boolean {
  if (!isRecord(fields)) return false;
  // An empty field set is a leaf: its manager owns the whole value.
  if (segment === undefined || Object.keys(fields).length === 0) return true;
  const key = typeof segment === 'string' ? `f:${segment}` : `k:${JSON.stringify(segment)}`;
  return hasPath(getValueAt(fields, key), rest);
}
