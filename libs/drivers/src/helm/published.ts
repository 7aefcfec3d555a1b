import type { ReleaseStore } from '#apply';
import { getPartKind } from '#model';
import type { DriverContext } from '../driver.js';
import type { ChartLoader } from './chart.js';
import { renderPublished } from './render.js';
import { getReleaseName } from './release-storage.js';

/** The charts as the manifests that their project publishes, for a cluster that was installed without Helm. */
export function createPublishedStore(charts: ChartLoader, driverContext: DriverContext): ReleaseStore {
  const store: ReleaseStore = {
    digest: (part, version) => charts.digest(part, version),
    listDigests: (product, part, version) => charts.listDigests(product, part, version),
    async render(request) {
      if (getPartKind(request.part) !== 'helm') return charts.render(request);
      if (request.part.name !== driverContext.part.name) return [];
      const release = {
        name: getReleaseName(driverContext),
        namespace: driverContext.part.namespace ?? 'default',
      };
      const { digest } = request;
      const source: ChartLoader = digest
        ? {
            ...store,
            digest: async () => digest,
            files: (part, version) => charts.files(part, version, digest),
          }
        : charts;
      return renderPublished(source, request, release);
    },
  };
  return store;
}
