import { ApiError, Backoff, isServerUnavailable, type KubeReader } from '#kube';
import { RefusalError } from '#model';
import {
  hasConversionWebhook,
  type Crd,
  type CrdRollback,
  diffMetadata,
  type KubeObject,
  withMigrationVersion,
  buildRevertedCrd,
  type CrdMigrationPlan,
  planCrdMigration,
  planReversibleMigration,
  getStorageVersion,
  findCrdVersion,
  withEdits,
  toWritableCrd,
} from '#objects';
import { EarlyExit } from '../execute/early-exit.js';
import type { HopManagers } from '../execute/later-changes.js';
import { assertNoDataLoss, type CrdHop, refuseUnmigratedObjects } from './preflight.js';
import { type CrdApplyOptions, findCrd, type CrdContext, updateLiveCrd, writeCrd } from './live-crd.js';
import { waitForConversion, migrateStorage, removeManagedVersions } from './storage-migration.js';

/** Writes `target`, except for a new storage version. HTTP 409 means that `live` is stale. */
export async function applyCrd(
  reader: KubeReader,
  live: KubeObject | undefined,
  target: KubeObject,
  options: CrdApplyOptions,
): Promise<KubeObject> {
  const io = { ...options, reader };
  if (!live) return io.writer.create(toWritableCrd(undefined, target as Crd), { signal: io.signal });
  const plan = planReversibleMigration(live as Crd, target as Crd);
  if (!plan.migrateTo && plan.dropped.length === 0) return writeCrd(io, live as Crd, plan.result);
  return executeMigrationPlan(io, live as Crd, plan);
}

/** Switches the storage version, and drops the versions that were kept for the previous one. */
export async function finalizeCrd(
  reader: KubeReader,
  targetObject: KubeObject,
  options: CrdApplyOptions,
  hop?: CrdHop,
): Promise<void> {
  const io = { ...options, reader };
  const target = targetObject as Crd;
  const live = await findCrd(io, target.metadata.name);
  if (!live) return;
  const plan = planCrdMigration(live, { ...live, spec: { ...live.spec, versions: target.spec.versions } });
  const storage = getStorageVersion(target);
  if (getStorageVersion(live) === storage && plan.dropped.length === 0) return;
  if (hasConversionWebhook(live) && findCrdVersion(live, storage)?.served)
    await waitForConversion(io, live, storage);
  await checkDataLoss(io, live, plan.result, hop);
  await executeMigrationPlan(io, live, plan);
}

/**
 * Call before the components are rolled back: converting objects to the old version may need the new webhook. If the
 * new release's webhook rejects the `managedFields` cleanup, the rollback continues, and the cleanup is returned, to
 * be called after the components are rolled back.
 */
export async function revertCrd(
  reader: KubeReader,
  rollback: CrdRollback,
  options: CrdApplyOptions & { managers?: HopManagers },
): Promise<((later: CrdApplyOptions) => Promise<void>) | undefined> {
  const io = { ...options, reader };
  const live = await findCrd(io, rollback.name);
  if (!live) return undefined;
  const plan = planCrdMigration(live, buildRevertedCrd(live, rollback, options.managers));
  if (plan.migrateTo) await checkDataLoss(io, live, plan.result);
  let isCleanupPending = false;
  const deferCleanup = (error: unknown): void => {
    const isRejection =
      error instanceof RefusalError || error instanceof ApiError || error instanceof EarlyExit;
    // The watch cache of a kind whose conversion webhook is down returns 429 or 504.
    if (!isRejection || (isServerUnavailable(error) && !hasConversionWebhook(live))) throw error;
    isCleanupPending = true;
    io.report(`Some ${rollback.name} still name ${plan.dropped.join(', ')} in their managedFields`);
  };
  const written = await executeMigrationPlan(io, live, plan, deferCleanup);
  if (!isCleanupPending) return undefined;
  return (later) => removeManagedVersions({ ...later, reader }, written, plan.dropped).catch(deferCleanup);
}

/** Retries `assertNoDataLoss` while it throws `unhealthy`, which means that a conversion webhook call failed. */
async function checkDataLoss(io: CrdContext, live: Crd, next: Crd, hop?: CrdHop): Promise<void> {
  const backoff = new Backoff(io.signal);
  for (;;) {
    try {
      return await assertNoDataLoss(io, live, next, hop);
    } catch (error) {
      const isTransient = error instanceof RefusalError && error.refusal.code === 'unhealthy';
      if (!isTransient || !(await backoff.waitForRetry(io.timeout))) throw error;
    }
  }
}

async function executeMigrationPlan(
  io: CrdContext,
  live: Crd,
  plan: CrdMigrationPlan,
  onCleanupError?: (error: unknown) => void,
): Promise<Crd> {
  const { migrateTo, swap, dropped, result } = plan;
  const { name } = live.metadata;

  if (migrateTo) {
    const unmigratedRefusal =
      swap && (await refuseUnmigratedObjects(io.reader, live, result, { signal: io.signal }));
    if (unmigratedRefusal) throw new RefusalError(unmigratedRefusal);
    const migrating = await updateLiveCrd(io, name, (fresh) =>
      writeCrd(io, fresh, withMigrationVersion(fresh, result, migrateTo)),
    );
    await migrateStorage(io, migrating, dropped, async () => {
      if (swap) await revertSwapIfUnsafe(io, live, migrating);
    });
  } else {
    await removeManagedVersions(io, live, dropped).catch(onCleanupError);
  }

  const edits = diffMetadata(live, result);
  const written = await updateLiveCrd(io, name, (fresh) =>
    writeCrd(io, fresh, withEdits({ ...fresh, spec: withLiveCaBundle(fresh, live, result).spec }, edits)),
  );
  // Until that write, a client could still use a dropped version.
  await removeManagedVersions(io, written, dropped).catch(onCleanupError);
  return written;
}

/** Reverts a version swap if an object was created as it began: the new version would prune its fields. */
async function revertSwapIfUnsafe(io: CrdContext, old: Crd, migrating: Crd): Promise<void> {
  const unmigratedRefusal = await refuseUnmigratedObjects(io.reader, migrating, migrating, {
    signal: io.signal,
  });
  if (!unmigratedRefusal) return;
  await updateLiveCrd(io, old.metadata.name, (fresh) =>
    writeCrd(io, fresh, withMigrationVersion(fresh, old, getStorageVersion(old))),
  );
  throw new RefusalError(unmigratedRefusal);
}

/** Keeps the `caBundle` of `fresh`, since the CA may be renewed during a long migration. */
function withLiveCaBundle(fresh: Crd, old: Crd, result: Crd): Crd {
  const getCaBundle = ({ spec }: Crd): string | undefined => spec.conversion?.webhook?.clientConfig?.caBundle;
  const { conversion } = result.spec;
  if (!conversion?.webhook || getCaBundle(result) !== getCaBundle(old) || !getCaBundle(fresh)) return result;
  const clientConfig = { ...conversion.webhook.clientConfig, caBundle: getCaBundle(fresh) };
  return {
    ...result,
    spec: { ...result.spec, conversion: { ...conversion, webhook: { ...conversion.webhook, clientConfig } } },
  };
}
