import { isDeepStrictEqual } from 'node:util';
import { getFieldManagers } from '../health/field-managers.js';
import { LAST_APPLIED } from '../merge/index.js';
import { getValueAt } from '../object.js';
import {
  type Conversion,
  hasConversionWebhook,
  type Crd,
  type CrdVersion,
  getStorageVersion,
  findCrdVersion,
  withSpec,
  withStorage,
} from './crd.js';

/** A null value deletes the key. */
type Edits = Record<string, string | null>;

export interface MetadataEdits {
  labels: Edits;
  annotations: Edits;
}

/** JSON-serializable. Contains a schema only for a version that the hop drops. */
export interface CrdRollback {
  name: string;
  /** Absent if the hop creates the CRD. */
  before?: MetadataEdits & { versions: CrdVersion[]; conversion?: Conversion };
  /** What the hop writes, to detect later changes. Absent in records of earlier releases of fleetstep. */
  after?: MetadataEdits & { served: Record<string, boolean>; converter: string };
}

export function buildCrdRollback(live: Crd | undefined, target: Crd): CrdRollback {
  const { name } = target.metadata;
  const after = {
    ...(live ? diffMetadata(live, target) : { labels: {}, annotations: {} }),
    served: Object.fromEntries(target.spec.versions.map((version) => [version.name, version.served])),
    converter: getConverter(target.spec.conversion),
  };
  if (!live) return { name, after };
  const versions = live.spec.versions.map((version) =>
    findCrdVersion(target, version.name)
      ? { name: version.name, served: version.served, storage: version.storage }
      : version,
  );
  return {
    name,
    before: { versions, conversion: live.spec.conversion, ...diffMetadata(target, live) },
    after,
  };
}

/** Identifies the server that converts, whatever defaults and CA bundle its address has. */
function getConverter(conversion: Conversion | undefined): string {
  if (!hasConversionWebhook({ spec: { conversion } })) return 'None';
  const { url, service } = conversion?.webhook?.clientConfig ?? {};
  return url ?? `${getValueAt(service, 'namespace')}/${getValueAt(service, 'name')}`;
}

function hasLaterConverter(live: Crd, { before, after }: CrdRollback): boolean {
  const known = [after?.converter, getConverter(before?.conversion)];
  return after !== undefined && !known.includes(getConverter(live.spec.conversion));
}

/** `rollback.before` without the fields that would overwrite changes made after the hop. */
function withLaterChanges(
  live: Crd,
  rollback: CrdRollback,
  managers: readonly string[],
): CrdRollback['before'] {
  const { before, after } = rollback;
  if (!before || !after) return before;
  // A chart's random value differs from the planned one, but the hop still wrote it.
  const isWrittenByHop = (field: keyof MetadataEdits, key: string): boolean =>
    (live.metadata[field]?.[key] ?? null) === after[field][key] ||
    getFieldManagers(live, ['metadata', field, key]).some(({ manager = '' }) => managers.includes(manager));
  const selectEdits = (field: keyof MetadataEdits): Edits =>
    Object.fromEntries(Object.entries(before[field]).filter(([key]) => isWrittenByHop(field, key)));
  const versions = before.versions.flatMap((version) => {
    const current = findCrdVersion(live, version.name);
    if (!(version.name in after.served)) return [version];
    if (!current) return [];
    // A migration serves the storage version for as long as it runs.
    const isChanged = current.served !== after.served[version.name] && !(current.served && current.storage);
    return [isChanged ? { ...version, served: current.served } : version];
  });
  const conversion = hasLaterConverter(live, rollback) ? live.spec.conversion : before.conversion;
  return { labels: selectEdits('labels'), annotations: selectEdits('annotations'), versions, conversion };
}

/** The versions that someone added after the hop, and that the rollback would remove. */
export function getLaterVersions(live: Crd, rollback: CrdRollback): string[] {
  const { before, after } = rollback;
  if (!after) return [];
  const known = new Set([...Object.keys(after.served), ...(before?.versions ?? []).map(({ name }) => name)]);
  const result = buildRevertedCrd(live, rollback);
  return live.spec.versions
    .map(({ name }) => name)
    .filter((name) => !known.has(name) && !findCrdVersion(result, name));
}

/**
 * The live CRD with its newer schemas, without any version or conversion that the old release cannot serve.
 * `managers` are the field managers under which the hop wrote.
 */
export function buildRevertedCrd(live: Crd, rollback: CrdRollback, managers: readonly string[] = []): Crd {
  const before = withLaterChanges(live, rollback, managers);
  const storage = getStorageVersion(live);
  if (!before) {
    if (!hasConversionWebhook(live) || hasLaterConverter(live, rollback)) return live;
    return withSpec(live, {
      versions: live.spec.versions.filter(({ name }) => name === storage),
      conversion: undefined,
    });
  }

  const old = before.versions.map((version) => ({
    ...(findCrdVersion(live, version.name) ?? version),
    served: version.served,
  }));
  const isOldVersion = (name: string): boolean => old.some((version) => version.name === name);
  const converted = hasConversionWebhook({ spec: before });
  const oldStorage = before.versions.find((version) => version.storage)?.name ?? storage;
  const crd = withEdits(withSpec(live, { conversion: withLiveCaBundle(live, before.conversion) }), before);

  if (
    !converted &&
    !hasConversionWebhook(live) &&
    live.spec.versions.some(({ name }) => isOldVersion(name))
  ) {
    // The API server serves such versions by itself, and objects may contain fields that only they have.
    const restored = live.spec.versions.map((version) => ({
      ...version,
      served: version.served || old.some(({ name, served }) => served && name === version.name),
    }));
    const versions = [...restored, ...old.filter(({ name }) => !findCrdVersion(live, name))];
    return withStorage(withSpec(crd, { versions }), storage);
  }
  // The old webhook may not be running yet, so a storage version that it knows is left as it is.
  return withStorage(
    withSpec(crd, { versions: old }),
    converted && isOldVersion(storage) ? storage : oldStorage,
  );
}

export function diffMetadata(from: Crd, to: Crd): MetadataEdits {
  const diffField = (field: keyof MetadataEdits): Edits => {
    const [old = {}, next = {}] = [from.metadata[field], to.metadata[field]];
    const keys = Object.keys({ ...old, ...next }).filter(
      (key) => old[key] !== next[key] && key !== LAST_APPLIED,
    );
    return Object.fromEntries(keys.map((key) => [key, next[key] ?? null]));
  };
  return { labels: diffField('labels'), annotations: diffField('annotations') };
}

export function withEdits(crd: Crd, edits: MetadataEdits): Crd {
  const applyFieldEdits = (field: keyof MetadataEdits): Record<string, string> => {
    const entries = Object.entries({ ...crd.metadata[field], ...edits[field] });
    return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
  };
  return {
    ...crd,
    metadata: {
      ...crd.metadata,
      labels: applyFieldEdits('labels'),
      annotations: applyFieldEdits('annotations'),
    },
  };
}

/** An injector may have renewed the CA since the hop began. */
function withLiveCaBundle(live: Crd, conversion: Conversion | undefined): Conversion | undefined {
  const { caBundle, ...address } = live.spec.conversion?.webhook?.clientConfig ?? {};
  const { caBundle: _old, ...oldAddress } = conversion?.webhook?.clientConfig ?? {};
  if (!caBundle || !isDeepStrictEqual(address, oldAddress)) return conversion;
  return { ...conversion, webhook: { ...conversion?.webhook, clientConfig: { ...address, caBundle } } };
}
