import { getValueAt } from '../object.js';

/** The location of a value in an object. */
export interface FieldLocation {
  kind: string;
  /** As the plan prints it: `spec.template.spec.containers[api].env[TZ].value`. */
  path: string;
  /** The value's key. A list item has the key of its list. */
  field: string;
  /** The key of `parentValue`. */
  parent: string;
  /** The live mapping that contains the value. */
  parentValue?: unknown;
  /** The value's OpenAPI schema, in a custom resource whose CRD is known. */
  schema?: unknown;
}

export function getRootLocation(kind: string, schema?: unknown): FieldLocation {
  return { kind, path: '', field: '', parent: '', schema };
}

export function getFieldLocation(
  location: FieldLocation,
  field: string,
  parentValue: unknown,
): FieldLocation {
  const step = /^[\w-]+$/.test(field) ? `${location.path && '.'}${field}` : `[${field}]`;
  const schema =
    getValueAt(location.schema, 'properties', field) ?? getValueAt(location.schema, 'additionalProperties');
  return {
    kind: location.kind,
    path: location.path + step,
    field,
    parent: location.field,
    parentValue,
    schema,
  };
}

export function getItemLocation(location: FieldLocation, key: string | number): FieldLocation {
  return { ...location, path: `${location.path}[${key}]`, schema: getValueAt(location.schema, 'items') };
}

/** One value as the installed release, the next release and the cluster have it. */
export interface MergeInputs<T = unknown> {
  base: T;
  next: T;
  live: T;
}

export function mapSides<T, U>({ base, next, live }: MergeInputs<T>, change: (side: T) => U): MergeInputs<U> {
  return { base: change(base), next: change(next), live: change(live) };
}

export function listSides<T>({ base, next, live }: MergeInputs<T>): T[] {
  return [base, next, live];
}

/** Called if both sides changed a value differently. Returns the value to use. */
export type ConflictHandler = <T>(path: string, sides: MergeInputs<T>) => T;
