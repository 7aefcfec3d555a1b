import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import {
  type ResourceAttributes,
  ApiError,
  type RequestOptions,
  hasStatus,
  isServerUnavailable,
  type KubeReader,
} from '#kube';
import { formatList, type Refusal, RefusalError } from '#model';
import {
  hasConversionWebhook,
  type Crd,
  getDisplayName,
  ViolationCollector,
  type ObjectValidation,
  planObjectValidations,
  isWellFormedCrd,
  type KubeObject,
  findReadableVersion,
  type CrdMigrationPlan,
  planCrdMigration,
  getStorageVersion,
  getStoredVersions,
  buildDryRunCrd,
  getCustomResourceType,
  findCrdVersion,
} from '#objects';
import { collectRefusals } from '../validation/collect.js';
import { truncateMessage, type CrdContext, createCrdRefusal } from './live-crd.js';

/** Passed or pending dry runs, by server version and CRD spec. Identical clusters share one request. */
const dryRunCache = new LRUCache<string, Promise<boolean>>({ max: 5000, ttl: 3_600_000 });

/** The release that a CRD is checked against, and the `accept` entries in force. */
export interface CrdHop {
  version: string;
  isAccepted(refusal: Refusal): boolean;
}

interface ObjectCheckOptions extends RequestOptions {
  /** The release of each target. Absent in a rollback. */
  releases?: string[];
}

/** Returns the refusals for updating the CRD to each of `targetObjects` in order. Writes nothing. */
export async function checkCrd(
  reader: KubeReader,
  liveObject: KubeObject | undefined,
  targetObjects: KubeObject[],
  releases: string[],
): Promise<Refusal[]> {
  const [live, targets] = [liveObject as Crd | undefined, targetObjects as Crd[]];
  return collectRefusals([
    ...targets.map(
      (target, index) => () => dryRunTarget(reader, targets[index - 1] ?? live, target, releases[index]),
    ),
    async () => (live ? checkObjects(reader, live, targets, { releases }) : []),
  ]);
}

/** Throws if writing `next` would lose data that `hop` does not accept. Objects may have changed since the plan. */
export async function assertNoDataLoss(io: CrdContext, live: Crd, next: Crd, hop?: CrdHop): Promise<void> {
  const refusals = await checkObjects(io.reader, live, [next], {
    signal: io.signal,
    releases: hop && [hop.version],
  });
  const refusal = refusals.find(
    (candidate) => candidate.code !== 'invalid-object' && !hop?.isAccepted(candidate),
  );
  if (refusal) throw new RefusalError(refusal);
}

/** The permissions that the hops and their rollback require. */
export function listCrdPermissions(
  liveObject: KubeObject | undefined,
  targetObjects: KubeObject[],
): ResourceAttributes[] {
  const live = liveObject as Crd | undefined;
  const targets = (targetObjects as Crd[]).filter(isWellFormedCrd);
  const [first] = targets;
  if (!first) return [];
  const crd = { group: 'apiextensions.k8s.io', resource: 'customresourcedefinitions' };
  const { name } = first.metadata;
  const objects = { group: first.spec.group, resource: first.spec.names.plural };
  const plans = live ? planMigrations(live, targets) : planMigrations(first, targets.slice(1));
  return [
    ...(live ? [] : [{ ...crd, verb: 'create' }]),
    ...(plans.length > 0 ? [{ ...crd, name, verb: 'update' }] : []),
    ...(plans.some(({ migrateTo }) => migrateTo)
      ? [{ ...crd, name, subresource: 'status', verb: 'patch' }]
      : []),
    ...(plans.some(({ migrateTo, dropped }) => migrateTo ?? dropped.length > 0)
      ? ['get', 'list', 'patch'].map((verb) => ({ ...objects, verb }))
      : []),
  ];
}

async function checkObjects(
  reader: KubeReader,
  live: Crd,
  targets: Crd[],
  options: ObjectCheckOptions = {},
): Promise<Refusal[]> {
  const { releases = [], signal } = options;
  const plans = planMigrations(live, targets);
  const swapIndex = plans.findIndex((plan) => plan.swap);
  const swap = plans[swapIndex];
  const migrationVersion = plans[0]?.migrateTo;
  const refuseUnreadable = (release: string | undefined) => (error: unknown) => [
    createUnreadableRefusal(live, release, error),
  ];

  // The remedy for this refusal deletes every object, so the other checks are skipped.
  const unmigratedRefusal =
    swap &&
    (await refuseUnmigratedObjects(reader, live, swap.result, { signal }, releases[swapIndex]).catch(
      (error: unknown) => createUnreadableRefusal(live, releases[swapIndex], error),
    ));
  if (unmigratedRefusal) return [unmigratedRefusal];

  const validations = planObjectValidations(live, targets);
  const mustConvert =
    migrationVersion && hasConversionWebhook(live) && findCrdVersion(live, migrationVersion)?.served;
  const [unconvertible, violations] = await Promise.all([
    mustConvert
      ? assertObjectsReadable(reader, live, migrationVersion, { signal }).then(
          (): Refusal[] => [],
          refuseUnreadable(releases[0]),
        )
      : [],
    validateObjects(reader, live, validations, options).catch(
      refuseUnreadable(releases[validations[0]?.targetIndex ?? 0]),
    ),
  ]);
  return [
    ...unconvertible.filter(({ code }) => !violations.some((candidate) => candidate.code === code)),
    ...violations,
  ];
}

/** Part of the message of each refusal for a failed list. */
export const UNREADABLE_MESSAGE = 'and cannot be read';

/** The refusal for a failed list of the CRD's objects. Rethrows an error that is unrelated to the CRD. */
export function createUnreadableRefusal(live: Crd, release: string | undefined, error: unknown): Refusal {
  if (!(error instanceof ApiError) || error.status === 401 || isServerUnavailable(error)) throw error;
  const cause = `its objects must be checked before ${release ?? 'the rollback'}, ${UNREADABLE_MESSAGE}: ${truncateMessage(error)}.`;
  return error.status === 403
    ? createCrdRefusal('forbidden', live, `${cause} Grant the credential \`list\` on them.`)
    : createCrdRefusal(
        'unhealthy',
        live,
        `${cause} Fix ${hasConversionWebhook(live) ? 'its conversion webhook' : 'the CRD'} first.`,
      );
}

/** Throws unless every object can be converted to the version. */
export async function assertObjectsReadable(
  reader: KubeReader,
  crd: Crd,
  version: string,
  options: RequestOptions,
): Promise<void> {
  for await (const page of reader.listPages(
    { ...getCustomResourceType(crd, version), metadataOnly: true },
    options,
  ))
    void page;
}

/** For a `target` that shares no version with `live`: returns a refusal if the CRD has any object. */
export async function refuseUnmigratedObjects(
  reader: KubeReader,
  live: Crd,
  target: Crd,
  options: RequestOptions,
  release = 'the release',
): Promise<Refusal | undefined> {
  const version = findReadableVersion(live);
  if (!version) return undefined;
  const query = { ...getCustomResourceType(live, version), metadataOnly: true };
  for await (const { items, remaining = 0 } of reader.listPages(query, { ...options, limit: 5 })) {
    if (items.length === 0) continue;
    const objects = formatList(items.map(getDisplayName), items.length, items.length + remaining);
    const cause = `${release} has ${getStorageVersion(target)} and shares no version with the previous release, so ${objects} cannot be migrated. Export and delete those objects, and create them again in ${getStorageVersion(target)} afterwards.`;
    return createCrdRefusal('stored-version', live, cause);
  }
  return undefined;
}

function planMigrations(live: Crd, targets: Crd[]): CrdMigrationPlan[] {
  let current = live;
  return targets.map((target) => {
    const plan = planCrdMigration(current, target);
    const storedVersions = plan.migrateTo ? [plan.migrateTo] : getStoredVersions(current);
    current = { ...target, status: { storedVersions } };
    return plan;
  });
}

async function validateObjects(
  reader: KubeReader,
  live: Crd,
  allValidations: ObjectValidation[],
  { signal, releases }: ObjectCheckOptions,
): Promise<Refusal[]> {
  const violations = new ViolationCollector();
  for (const version of new Set(allValidations.map(({ readAs }) => readAs))) {
    const validations = allValidations.filter(({ readAs }) => readAs === version);
    const seenBefore = violations.getKeys();
    for await (const { items } of reader.listPages(getCustomResourceType(live, version), { signal })) {
      for (const object of items) violations.validateObject(object, validations, seenBefore);
    }
  }
  return violations.getRefusals(live, releases);
}

/** Dry-runs a create: the server validates before it checks the name, and has no old schema to load. */
async function dryRunTarget(
  reader: KubeReader,
  previous: Crd | undefined,
  target: Crd,
  release: string | undefined,
): Promise<Refusal[]> {
  const dryRunCrd = buildDryRunCrd(previous, target);
  const key = createHash('sha256')
    .update(JSON.stringify([await reader.getServerVersion(), dryRunCrd.spec]))
    .digest('hex');
  if (await dryRunCache.get(key)) return [];

  const response = reader.dryRun.create(dryRunCrd).then(
    () => undefined,
    (error: unknown) => (hasStatus(error, 409) ? undefined : error),
  );
  dryRunCache.set(
    key,
    response.then((error) => !error),
  );
  const error = await response;
  // Access reviews check the permissions: an update does not require `create`.
  if (!error || hasStatus(error, 403)) return [];
  if (!hasStatus(error, 400, 413, 422)) throw error;
  return [
    createCrdRefusal(
      'invalid-object',
      target,
      `the API server refuses it in ${release}: ${truncateMessage(error)}. Correct it with a patch, or skip the release.`,
    ),
  ];
}
