/** A Kubernetes object as plain JSON. Rendered objects are shared between clusters: never mutate one. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
  [field: string]: unknown;
}

export interface ObjectMeta {
  name: string;
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  finalizers?: string[];
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[];
  managedFields?: {
    manager?: string;
    operation?: string;
    apiVersion?: string;
    subresource?: string;
    time?: string;
    fieldsType?: string;
    fieldsV1?: Record<string, unknown>;
  }[];
  [field: string]: unknown;
}

/** The fields that identify an object. */
export interface ObjectIdentity {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string };
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value at `path`, or undefined if a key is missing. */
export function getValueAt(value: unknown, ...path: (string | number)[]): unknown {
  let current = value;
  for (const key of path) {
    if (typeof current !== 'object' || current === null || !Object.hasOwn(current, key)) return undefined;
    current = (current as Record<string | number, unknown>)[key];
  }
  return current;
}

/** The mappings in the list at `path`. Empty if there is no list. */
export function getRecordsAt(value: unknown, ...path: (string | number)[]): Record<string, unknown>[] {
  const list = getValueAt(value, ...path);
  return Array.isArray(list) ? list.filter(isRecord) : [];
}

/** Empty for the core group. */
export function getApiGroup({ apiVersion }: Pick<ObjectIdentity, 'apiVersion'>): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** `Deployment.apps`, or `Service` in the core group. */
export function getGroupKind(object: Pick<ObjectIdentity, 'apiVersion' | 'kind'>): string {
  const group = getApiGroup(object);
  return group ? `${object.kind}.${group}` : object.kind;
}

/** The key is independent of the API version. */
export function getObjectKey(object: ObjectIdentity): string {
  return `${getGroupKind(object)}/${object.metadata.namespace ?? ''}/${object.metadata.name}`;
}

/** Kind/name or Kind/namespace/name, as in messages and in `ignore` and `resolve` entries. */
export function getDisplayName({ kind, metadata }: Omit<ObjectIdentity, 'apiVersion'>): string {
  return metadata.namespace ? `${kind}/${metadata.namespace}/${metadata.name}` : `${kind}/${metadata.name}`;
}

export function isCrd(object: Pick<ObjectIdentity, 'apiVersion' | 'kind'>): boolean {
  return object.kind === 'CustomResourceDefinition' && getApiGroup(object) === 'apiextensions.k8s.io';
}

/** Whether `text` matches `pattern`, in which `*` matches any characters. */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return pattern === text;
  if (!text.startsWith(first)) return false;
  let position = first.length;
  for (const piece of rest) {
    const index = text.indexOf(piece, position);
    if (index < 0) return false;
    position = index + piece.length;
  }
  return text.length - last.length >= position && text.endsWith(last);
}

/** Whether `Kind/name` (in any namespace) or `Kind/namespace/name` names the object. `*` is a wildcard. */
export function matchesObject(
  pattern: string,
  { kind, metadata }: Omit<ObjectIdentity, 'apiVersion'>,
): boolean {
  const segments = pattern.split('/');
  const actual =
    segments.length > 2 ? [kind, metadata.namespace ?? '', metadata.name] : [kind, metadata.name];
  return (
    segments.length <= 3 && segments.every((segment, index) => matchesWildcard(segment, actual[index] ?? ''))
  );
}
