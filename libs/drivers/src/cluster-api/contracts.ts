import { PROVIDER_METADATA, parseProviderLabel, RefusalError, type Refusal, type ReleaseFiles } from '#model';
import { type KubeObject, parseDocuments, PROVIDER_LABEL, getRecordsAt } from '#objects';
import { getMinor } from '#versions';

/** A provider's label and the contracts that it implements. */
export interface ProviderContracts {
  label: string;
  contracts: string[];
}

/** A v1beta2 core provider is currently also compatible with v1beta1 providers. */
const COMPATIBLE_CONTRACTS: Record<string, string> = { v1beta2: 'v1beta1' };
const CONTRACT_LABEL = /^cluster\.x-k8s\.io\/(v\d+(?:(?:alpha|beta)\d+)?)$/;

export function getReleaseContract(files: ReleaseFiles, label: string, version: string): string {
  const documents = parseDocuments(new TextDecoder().decode(files.get(PROVIDER_METADATA)), PROVIDER_METADATA);
  const series = documents
    .flatMap((document) => getRecordsAt(document, 'releaseSeries'))
    .find(({ major = 0, minor = 0 }) => `${String(major)}.${String(minor)}` === getMinor(version));
  if (typeof series?.contract === 'string') return series.contract;
  throw new RefusalError({
    code: 'invalid-object',
    message: `${label} ${version} has no ${PROVIDER_METADATA} that declares the contract of ${getMinor(version)}. Add the release's file to the directory of its components, or \`skip\` this release.`,
  });
}

/**
 * Derives an installed provider's contracts from its CRDs. The core's contract is the storage version of the Cluster
 * CRD; other providers declare theirs in CRD labels.
 */
export function getInstalledContracts(
  label: string,
  crds: KubeObject[],
  coreContract: string | undefined,
): ProviderContracts {
  if (isCore({ label })) return { label, contracts: coreContract ? [coreContract] : [] };
  const provider = crds
    .map(({ metadata }) => metadata.labels ?? {})
    .filter((labels) => labels[PROVIDER_LABEL] === label);
  const contracts = provider.flatMap(Object.keys).flatMap((key) => CONTRACT_LABEL.exec(key)?.[1] ?? []);
  return { label, contracts: [...new Set(contracts)] };
}

/** `others` are the providers that are not upgraded. One with an unknown contract counts as compatible. */
export function validateContracts(
  provider: ProviderContracts,
  version: string,
  others: ProviderContracts[],
): Refusal[] {
  const cores = [provider, ...others].filter(isCore);
  const [core, second] = cores;
  if (second) {
    const labels = cores.map(({ label }) => label).join(', ');
    return [{ code: 'incompatible', message: `There are several core providers: ${labels}. Keep one.` }];
  }
  const [expected] = core?.contracts ?? [];
  if (!expected) return [];
  const isCompatible = ({ contracts }: ProviderContracts): boolean =>
    contracts.length === 0 ||
    contracts.some((contract) => [expected, COMPATIBLE_CONTRACTS[expected]].includes(contract));
  return (core === provider ? others : [provider])
    .filter((candidate) => !isCompatible(candidate))
    .map(({ label, contracts }) => ({
      code: 'incompatible',
      message:
        core === provider
          ? `${provider.label} ${version} has the contract ${expected}, and the provider ${label} only ${contracts.join(', ')}. Upgrade ${label} first, or choose another target.`
          : `${label} ${version} has the contract ${contracts.join(', ')}, and the core provider ${expected}. Upgrade the core first, or choose another target.`,
    }));
}

function isCore({ label }: Pick<ProviderContracts, 'label'>): boolean {
  return parseProviderLabel(label).type === 'CoreProvider';
}
