import { combineRollbackChangeSets, executeVerified, type RollbackChangeSet } from '#apply';
import type { Driver, HopFailure, PreparedHop, DriverContext } from '../driver.js';
import { createManifestsDriver, refuseForbidden } from '../manifests/index.js';
import { executeHelmChange } from './execute.js';
import type { ChartLoader } from './chart.js';
import { validateHelmChanges } from './check.js';
import { combineHelmRollbacks } from './combine-rollbacks.js';
import { findRevert, observeRelease, probeRelease } from './observe.js';
import { type HelmChange, prepareHelmHop, type HelmRollbackChange } from './prepare.js';
import { createPublishedStore } from './published.js';
import { type HelmCheckpoint, readHelmState, type HelmState } from './read.js';
import { findRelease, type HelmHistory, getReleaseName } from './release-storage.js';

export { findHelm } from './run-helm.js';

/** A state or change without `release` belongs to the manifests driver. */
const hasHelmRelease = <Own extends HelmState | HelmChange>(value: unknown): value is Own =>
  'release' in (value as object);

const reportUninstalled = (driverContext: DriverContext): HopFailure => ({
  reason: `The Helm release ${getReleaseName(driverContext)} is no longer installed.`,
});

/** Upgrades parts that are Helm charts. With `manifestValues`, also where they were installed without Helm. */
export function createHelmDriver(charts: ChartLoader): Driver {
  const createPublishedDriver = (driverContext: DriverContext): Driver =>
    createManifestsDriver(createPublishedStore(charts, driverContext));
  const findHistory = (driverContext: DriverContext): Promise<HelmHistory | undefined> =>
    findRelease(driverContext).catch(refuseForbidden);
  const mayBeManifests = ({ part }: DriverContext): boolean => part.helm?.manifestValues !== undefined;

  return {
    async observe(driverContext, hint) {
      const history = await findHistory(driverContext);
      if (history) return observeRelease(driverContext, history).catch(refuseForbidden);
      if (mayBeManifests(driverContext))
        return createPublishedDriver(driverContext).observe(driverContext, hint);
      return { installed: false, versions: [], health: { state: 'healthy' } };
    },

    async read(driverContext, hops, checkpoint) {
      const history = await findHistory(driverContext);
      const isManifests = checkpoint
        ? !('base' in (checkpoint as object))
        : !history && mayBeManifests(driverContext) && hops[0]?.from;
      if (isManifests) return createPublishedDriver(driverContext).read(driverContext, hops, checkpoint);
      return readHelmState(charts, driverContext, hops, {
        history,
        checkpoint: checkpoint as HelmCheckpoint | undefined,
      }).catch(refuseForbidden);
    },

    prepare: (driverContext, hop, state, checkpoint): PreparedHop<unknown, unknown> =>
      hasHelmRelease<HelmState>(state)
        ? prepareHelmHop(driverContext, hop, state, checkpoint as HelmCheckpoint | undefined)
        : createPublishedDriver(driverContext).prepare(driverContext, hop, state, checkpoint),

    check: (driverContext, changes) =>
      changes.every(hasHelmRelease<HelmChange>)
        ? validateHelmChanges(
            driverContext.reader,
            changes.filter((change) => change.direction === 'upgrade'),
          )
        : createPublishedDriver(driverContext).check(driverContext, changes),

    execute: (driverContext, change, attempt) =>
      hasHelmRelease<HelmChange>(change)
        ? executeVerified({ ...attempt, reader: driverContext.reader }, change.objects, (tracked) =>
            executeHelmChange({ ...tracked, charts, driverContext }, change),
          )
        : createPublishedDriver(driverContext).execute(driverContext, change, attempt),

    combineRollbacks(earlier, later) {
      if (hasHelmRelease<HelmRollbackChange>(earlier) !== hasHelmRelease<HelmRollbackChange>(later))
        return undefined;
      return hasHelmRelease<HelmRollbackChange>(earlier)
        ? combineHelmRollbacks(earlier, later as HelmRollbackChange)
        : combineRollbackChangeSets(earlier as RollbackChangeSet, later as RollbackChangeSet);
    },

    async probe(driverContext, version, sinceMs) {
      const history = await findHistory(driverContext);
      if (history) return probeRelease(driverContext, history, sinceMs, version);
      if (mayBeManifests(driverContext))
        return createPublishedDriver(driverContext).probe(driverContext, version, sinceMs);
      return reportUninstalled(driverContext);
    },

    async findRevert(driverContext, version, sinceMs) {
      const history = await findHistory(driverContext);
      if (history) return findRevert(driverContext, history, version);
      if (mayBeManifests(driverContext))
        return createPublishedDriver(driverContext).findRevert?.(driverContext, version, sinceMs);
      return reportUninstalled(driverContext);
    },
  };
}
