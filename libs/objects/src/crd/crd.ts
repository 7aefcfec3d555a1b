import type { KubeObject } from '../object.js';
import type { OpenApiSchema } from './schema.js';

export interface CrdVersion {
  name: string;
  served: boolean;
  storage: boolean;
  schema?: { openAPIV3Schema?: OpenApiSchema };
  selectableFields?: unknown[];
}

export interface Conversion {
  strategy?: string;
  webhook?: { clientConfig?: { caBundle?: string; url?: string; service?: unknown } };
}

export interface Crd extends KubeObject {
  spec: {
    group: string;
    scope: string;
    names: { kind: string; plural: string };
    versions: CrdVersion[];
    conversion?: Conversion;
    preserveUnknownFields?: boolean;
  };
  status?: { storedVersions?: string[] | null; conditions?: { type: string; message?: string }[] | null };
}

export function findCrdVersion(crd: Crd, name: string): CrdVersion | undefined {
  return crd.spec.versions.find((version) => version.name === name);
}

export function getStorageVersion({ spec }: Crd): string {
  return spec.versions.find(({ storage }) => storage)?.name ?? '';
}

/** Every version in which an object may be stored in etcd. */
export function getStoredVersions(crd: Crd): string[] {
  return [...new Set([getStorageVersion(crd), ...(crd.status?.storedVersions ?? [])])];
}

/** A served version for reading objects. Prefers the storage version, which needs no conversion. */
export function findReadableVersion({ spec }: Crd): string | undefined {
  const served = spec.versions.filter((version) => version.served);
  return (served.find(({ storage }) => storage) ?? served[0])?.name;
}

export function hasConversionWebhook({ spec }: { spec: { conversion?: Conversion } }): boolean {
  return spec.conversion?.strategy === 'Webhook';
}

export function getCustomResourceType({ spec }: Crd, version: string): { apiVersion: string; kind: string } {
  return { apiVersion: `${spec.group}/${version}`, kind: spec.names.kind };
}

export function withSpec(crd: Crd, spec: Partial<Crd['spec']>): Crd {
  return { ...crd, spec: { ...crd.spec, ...spec } };
}

export function withStorage(crd: Crd, name: string): Crd {
  return withSpec(crd, {
    versions: crd.spec.versions.map((version) => ({ ...version, storage: version.name === name })),
  });
}
