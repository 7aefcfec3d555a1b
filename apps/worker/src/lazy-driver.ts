import type { Driver } from '#drivers';

/** Returns a driver that calls `load` on first use. */
export function createLazyDriver(load: () => Promise<Driver>): Driver {
  let loading: Promise<Driver> | undefined;
  let loaded: Driver;
  const loadDriver = (): Promise<Driver> => (loading ??= load().then((instance) => (loaded = instance)));
  return {
    observe: async (...args) => (await loadDriver()).observe(...args),
    read: async (...args) => (await loadDriver()).read(...args),
    // Its `state` argument comes from `read`, so the driver is already loaded.
    prepare: (...args) => loaded.prepare(...args),
    check: async (...args) => (await loadDriver()).check(...args),
    execute: async (...args) => (await loadDriver()).execute(...args),
    findRevert: async (...args) => (await loadDriver()).findRevert?.(...args),
    combineRollbacks: (...args) => loaded.combineRollbacks?.(...args),
    probe: async (...args) => (await loadDriver()).probe(...args),
  };
}
