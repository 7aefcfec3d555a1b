import type { DiscoveredInstallation } from '#model';
import { groupBy } from '#model/core';
import { compareVersions, isVersion } from '#versions';
import {
  formatCount,
  renderClusterTable,
  parseSelectorFlags,
  type StyledLine,
  type SelectorOptions,
} from '#presentation';
import { connectToHub } from '../hub-client.js';
import { EXIT } from '../exit-codes.js';
import { printOutput, printWarning, writeLines, type OutputOptions } from '../output.js';
import { renderClusterErrors, flattenClusterResults } from '../render/cluster-results.js';

export async function discoverInstallations(
  options: OutputOptions & SelectorOptions & { products?: true; offline?: true },
): Promise<number> {
  const wide = options.output === 'wide';
  const offline = options.offline ?? options.products;
  const { items, faults } = flattenClusterResults(
    await connectToHub().discoverInstallations({ labelSelector: parseSelectorFlags(options), offline }),
  );
  const products = renderProducts(items);
  const errorLines = renderClusterErrors('Not read:', faults, wide);
  if (items.length === 0) printWarning('Found no preset and no Helm release on the selected clusters.');

  if (options.products) {
    writeLines(process.stdout, products);
    writeLines(process.stderr, errorLines);
  } else {
    const newest = getNewestFleetVersions(items);
    const columns: Record<string, (installation: DiscoveredInstallation) => string | undefined> = {
      PRESET: ({ preset }) => preset,
      'HELM RELEASE': ({ helm }) => helm && `${helm.namespace}/${helm.release}`,
      VERSION: ({ version }) => version,
      BEHIND: (installation) => formatVersionLag(installation, newest.get(getSoftwareKey(installation))),
      PRODUCT: ({ product }) => product,
    };
    const productLines =
      products.length > 0 ? ['', 'Products to apply; --products prints only these:', '', ...products] : [];
    await printOutput(options, { items, faults }, () => [
      ...renderClusterTable(columns, items, wide),
      ...errorLines,
      ...productLines,
    ]);
  }
  return faults.length > 0 ? EXIT.failed : EXIT.done;
}

function getSoftwareKey({ preset, helm }: DiscoveredInstallation): string {
  return preset ?? `chart ${helm?.chart}`;
}

function getNewestFleetVersions(items: DiscoveredInstallation[]): Map<string, string> {
  const sorted = items
    .filter(({ version }) => isVersion(version))
    .sort((a, b) => compareVersions(a.version, b.version));
  return new Map(sorted.map((installation) => [getSoftwareKey(installation), installation.version]));
}

/** Helm does not record a chart's repository, so without a Product the version is compared with `fleetVersion`. */
function formatVersionLag(
  { version, newest, minorsBehind }: DiscoveredInstallation,
  fleetVersion = version,
): string | undefined {
  if (!isVersion(version)) return undefined;
  if (!newest)
    return compareVersions(version, fleetVersion) < 0 ? `${fleetVersion} runs elsewhere` : undefined;
  if (minorsBehind) return `${formatCount(minorsBehind, 'minor')} to ${newest}`;
  return compareVersions(version, newest) < 0 ? `a patch to ${newest}` : 'no';
}

/** Quotes names from clusters. A chart's Product is commented out, because the user must fill in its source. */
function renderProducts(items: DiscoveredInstallation[]): StyledLine[] {
  const uncovered = items.filter(({ product }) => !product);
  const getProductName = ({ preset, helm }: DiscoveredInstallation): string => helm?.release ?? preset ?? '';
  return groupBy(uncovered, getProductName).flatMap((group, index) => {
    const { preset, helm } = group[0];
    const name = JSON.stringify(getProductName(group[0]));
    const source = preset
      ? `preset: ${preset}`
      : `source: { chart: ${JSON.stringify(`https://REPOSITORY/${helm?.chart}`)} }`;
    const lines = [
      ...(index > 0 ? ['---'] : []),
      'apiVersion: fleetstep/v1',
      'kind: Product',
      `metadata: { name: ${name} }`,
      'spec:',
      `  ${source}`,
      ...(helm ? [`  helm: { release: ${name} }`] : []),
    ];
    return preset ? lines : lines.map((line) => (line === '---' ? line : `# ${line}`));
  });
}
