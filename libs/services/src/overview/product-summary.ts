import { type ProductSummary, summarizeConditions, type VersionView } from '#model';
import { compareVersions, isVersion, computeVersionLag, type Catalog } from '#versions';

const HEALTH_BY_SEVERITY: ProductSummary['health'][] = [
  'unreachable',
  'degraded',
  'progressing',
  'healthy',
  'absent',
];

/** Returns a function that summarizes one cluster's part observations. It caches the lag of each version. */
export function createProductSummarizer(
  catalog: Catalog,
): (rows: VersionView[]) => ProductSummary | undefined {
  const lags = new Map<string, Pick<ProductSummary, 'minorsBehind' | 'outdated'>>();

  return (rows) => {
    const getSeverityRank = (row: VersionView): number =>
      HEALTH_BY_SEVERITY.indexOf(summarizeConditions(row.conditions));
    const [worst] = rows.toSorted((a, b) => getSeverityRank(a) - getSeverityRank(b));
    if (!worst) return undefined;
    // The version of a node plan can be any string.
    const versions = rows.flatMap((row) => row.version ?? []);
    const [version = null] = versions.every(isVersion) ? versions.sort(compareVersions) : versions;
    if (version && !lags.has(version)) {
      const { minorsBehind, outdated } = computeVersionLag(catalog, version);
      lags.set(version, { minorsBehind, outdated });
    }
    const message = worst.conditions.find((condition) => condition.message)?.message;
    return {
      product: catalog.product,
      version,
      outdated: false,
      ...(version && lags.get(version)),
      health: summarizeConditions(worst.conditions),
      message: message && rows.length > 1 ? `${worst.part}: ${message}` : message,
      observedAt: worst.observedAt,
    };
  };
}
