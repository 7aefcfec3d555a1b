import { LAST_APPLIED } from '../merge/index.js';
import { isSameJson } from '../merge/deep-equal.js';
import {
  hasConversionWebhook,
  type Crd,
  getStorageVersion,
  getStoredVersions,
  findCrdVersion,
  withSpec,
  withStorage,
} from './crd.js';

/** The steps that update a live CRD while keeping every stored object readable. */
export interface CrdMigrationPlan {
  /** The version to which objects are first migrated, using the live conversion. Absent if none is needed. */
  migrateTo?: string;
  /** The CRDs share no version, so objects cannot be migrated: there must be none. */
  swap: boolean;
  /** Versions that `result` no longer has. */
  dropped: string[];
  result: Crd;
}

/** Plans the complete migration from `live` to `target`. */
export function planCrdMigration(live: Crd, target: Crd): CrdMigrationPlan {
  const dropped = live.spec.versions.map(({ name }) => name).filter((name) => !findCrdVersion(target, name));
  const swap = dropped.length === live.spec.versions.length;
  const migrationVersion = swap ? getStorageVersion(target) : selectMigrationVersion(live, target);
  const needsMigration = (name: string): boolean =>
    name !== migrationVersion &&
    (dropped.includes(name) || (hasConversionWebhook(live) && !hasConversionWebhook(target)));
  return {
    ...(getStoredVersions(live).some(needsMigration) && { migrateTo: migrationVersion }),
    swap,
    dropped,
    result: toWritableCrd(live, target),
  };
}

/** Plans only what is safe while the hop can be rolled back: keeps the storage version if possible. */
export function planReversibleMigration(live: Crd, target: Crd): CrdMigrationPlan {
  const storage = getStorageVersion(live);
  const { migrateTo, swap, dropped } = planCrdMigration(live, target);
  if (swap) return planCrdMigration(live, target);
  if (dropped.includes(storage) && !hasConversionWebhook(live) && !hasConversionWebhook(target)) {
    // Without a conversion webhook, the dropped versions can remain until the hop is healthy.
    const retained = live.spec.versions.filter(({ name }) => dropped.includes(name));
    return planCrdMigration(
      live,
      withStorage(withSpec(target, { versions: [...target.spec.versions, ...retained] }), storage),
    );
  }
  return planCrdMigration(live, withStorage(target, migrateTo ?? storage));
}

/** The CRD during a migration: `live`, with `version` served and set as the storage version. */
export function withMigrationVersion(live: Crd, target: Crd, version: string): Crd {
  const added = findCrdVersion(live, version)
    ? []
    : target.spec.versions.filter(({ name }) => name === version);
  const versions = [...live.spec.versions, ...added].map((candidate) =>
    candidate.name === version ? { ...candidate, served: true } : candidate,
  );
  return withStorage(withSpec(live, { versions }), version);
}

/** Whether writing `next` would change anything that a release sets. */
export function hasCrdChanges(live: Crd, next: Crd): boolean {
  const normalizeCrd = ({ spec, metadata }: Crd): unknown[] => [
    { ...metadata.labels },
    { ...metadata.annotations, [LAST_APPLIED]: undefined },
    {
      ...spec,
      conversion: hasConversionWebhook({ spec }) ? spec.conversion : undefined,
      preserveUnknownFields: Boolean(spec.preserveUnknownFields),
    },
  ];
  return !isSameJson(normalizeCrd(live), normalizeCrd(next));
}

function selectMigrationVersion(live: Crd, target: Crd): string {
  const [liveStorage, targetStorage] = [getStorageVersion(live), getStorageVersion(target)];
  const isLastConversion =
    hasConversionWebhook(live) && !hasConversionWebhook(target) && findCrdVersion(live, targetStorage);
  if (findCrdVersion(target, liveStorage) && !isLastConversion) return liveStorage;
  const shared = target.spec.versions.filter(({ name }) => findCrdVersion(live, name));
  return (
    (shared.find(({ storage }) => storage) ?? shared.find(({ served }) => served) ?? shared[0])?.name ??
    targetStorage
  );
}

/**
 * Prepares `target` for a write: uses the live CA bundle if its own is blank, and drops the last-applied
 * annotation.
 */
export function toWritableCrd(live: Crd | undefined, target: Crd): Crd {
  const { [LAST_APPLIED]: _applied, ...annotations } = target.metadata.annotations ?? {};
  const { status: _status, ...rest } = target;
  const { uid, resourceVersion } = live?.metadata ?? {};
  const crd = { ...rest, metadata: { ...target.metadata, annotations, uid, resourceVersion } } as Crd;
  if (!hasConversionWebhook(target)) return withSpec(crd, { conversion: { strategy: 'None' } });

  const { webhook } = target.spec.conversion ?? {};
  const { caBundle: targetCaBundle, ...address } = webhook?.clientConfig ?? {};
  const caBundle = isBlank(targetCaBundle)
    ? live?.spec.conversion?.webhook?.clientConfig?.caBundle
    : targetCaBundle;
  const clientConfig = isBlank(caBundle) ? address : { ...address, caBundle };
  return withSpec(crd, { conversion: { strategy: 'Webhook', webhook: { ...webhook, clientConfig } } });
}

/** Kubebuilder ships `Cg==`, a line break, for an injector to replace. */
function isBlank(caBundle: string | undefined): boolean {
  return (
    Buffer.from(caBundle ?? '', 'base64')
      .toString()
      .trim() === ''
  );
}
