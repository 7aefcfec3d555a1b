import {
  executeChange,
  type BaseCheckpoint,
  type BaseState,
  validateChanges,
  combineRollbackChangeSets,
  executeVerified,
  FORBIDDEN_REMEDY,
  type ManifestChange,
  prepareFromBase,
  readBaseState,
  type ReleaseStore,
} from '#apply';
import { hasStatus } from '#kube';
import { RefusalError } from '#model';
import type { Driver } from '../driver.js';
import { findRevert, observeManifests, probeManifests } from './observe.js';

/** Upgrades parts that are plain manifests or kustomizations. */
export function createManifestsDriver(releases: ReleaseStore): Driver {
  const driver: Driver<BaseState, ManifestChange> = {
    observe: (driverContext, hint) => observeManifests(releases, driverContext, hint).catch(refuseForbidden),
    read: (driverContext, hops, checkpoint) =>
      readBaseState(releases, driverContext, hops, checkpoint as BaseCheckpoint | undefined).catch(
        refuseForbidden,
      ),
    prepare: (driverContext, hop, state, checkpoint) =>
      prepareFromBase(driverContext, hop, state, checkpoint as BaseCheckpoint | undefined),
    check: ({ reader }, changes) =>
      validateChanges(
        reader,
        changes.filter((change) => change.direction === 'forward'),
      ),
    execute: ({ reader }, change, options) =>
      executeVerified({ ...options, reader }, change, (tracked) => executeChange(tracked, change)),
    probe: (driverContext, version, sinceMs) => probeManifests(releases, driverContext, version, sinceMs),
    findRevert: (driverContext, version, sinceMs) => findRevert(releases, driverContext, version, sinceMs),
    combineRollbacks: (earlier, later) =>
      earlier.direction === 'undo' && later.direction === 'undo'
        ? combineRollbackChangeSets(earlier, later)
        : undefined,
  };
  return driver;
}

export function refuseForbidden(error: unknown): never {
  if (!hasStatus(error, 403)) throw error;
  throw new RefusalError({ code: 'forbidden', message: `${error.message}. ${FORBIDDEN_REMEDY}` });
}
