import type { Driver, ClusterOperations } from '#drivers';
import { createManifestsDriver } from '#drivers/manifests';
import { withContractCheck } from '#drivers/cluster-api';
import { withRedaction } from '#engine';
import type { PartKind } from '#model';
import type { ReleaseRenderer } from '#releases';
import { createLazyDriver } from './lazy-driver.js';

export type DriverRegistry = Partial<Record<PartKind, Driver>>;

export function createDrivers(releases: ReleaseRenderer): DriverRegistry {
  const drivers = {
    manifests: withContractCheck(createManifestsDriver(releases), releases),
    helm: createLazyDriver(async () => (await import('#drivers/helm')).createHelmDriver(releases)),
    nodes: createLazyDriver(async () => (await import('#drivers/nodes')).createNodesDriver()),
    openshift: createLazyDriver(async () => (await import('#drivers/openshift')).createOpenShiftDriver()),
  };
  return Object.fromEntries(Object.entries(drivers).map(([kind, driver]) => [kind, withRedaction(driver)]));
}

export const clusterOperations: ClusterOperations = {
  discover: async (...args) => (await import('#drivers/discovery')).discoverInstallations(...args),
  listOperators: async (...args) => (await import('#drivers/openshift')).listOperators(...args),
  changeOperator: async (...args) => (await import('#drivers/openshift')).changeOperator(...args),
};
