import { collectRefusals, type ManifestChange } from '#apply';
import type { Refusal } from '#model';
import { type Crd, INVENTORY, isAccepted, PROVIDER_LABEL, getStorageVersion } from '#objects';
import type { Driver, DriverContext } from '../driver.js';
import type { ChartLoader } from '../helm/chart.js';
import { getReleaseContract, getInstalledContracts, validateContracts } from './contracts.js';

const CRDS = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

/** Extends the manifests driver's `check`: the providers' contracts must be compatible after each hop. */
export function withContractCheck(manifests: Driver, releases: Pick<ChartLoader, 'files'>): Driver {
  return {
    ...manifests,
    async check(driverContext, changes) {
      const versions = (changes as ManifestChange[]).flatMap((change) =>
        change.direction === 'forward' ? [change.version] : [],
      );
      return collectRefusals(
        [
          () => manifests.check(driverContext, changes),
          () => checkContracts(releases, driverContext, versions),
        ],
        (refusal) => isAccepted(refusal, driverContext),
      );
    },
  };
}

async function checkContracts(
  releases: Pick<ChartLoader, 'files'>,
  { part, siblings, reader }: DriverContext,
  versions: string[],
): Promise<Refusal[]> {
  const label = part.provider;
  if (!label) return [];
  const [inventory, crds, clusters] = await Promise.all([
    reader.listAll({ ...INVENTORY, metadataOnly: true }),
    reader.listAll({ ...CRDS, labelSelector: PROVIDER_LABEL, metadataOnly: true }),
    reader.get({ ...CRDS, metadata: { name: 'clusters.cluster.x-k8s.io' } }),
  ]);
  // The providers of this product are upgraded together in each hop.
  const others = inventory
    .map(({ metadata }) => metadata.name)
    .filter((name) => !siblings.some(({ provider }) => provider === name))
    .map((name) => getInstalledContracts(name, crds, clusters && getStorageVersion(clusters as Crd)));
  const validations = versions.map((version) => async () => {
    const contracts = [getReleaseContract(await releases.files(part, version), label, version)];
    return validateContracts({ label, contracts }, version, others);
  });
  return collectRefusals(validations);
}
