import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { ClusterResult, DiscoveredInstallation, ResolvedProduct } from '#model';
import type { StoredProduct } from '#store';
import { buildCatalog, computeVersionLag, type Catalog } from '#versions';
import type { WorkerContext } from '../worker-context.js';

const LISTING_MAX_AGE_MS = 20 * 60_000;
/** A full anonymous GitHub listing takes over a dozen of the 60 requests that an hour allows. */
const PRESET_LISTING_TTL_MS = 3_600_000;
/** A listing that takes longer continues in the background, for the next request. */
const LISTING_TIMEOUT_MS = 15_000;

/** Listings of presets that are not applied, and so have no stored Product. */
const listings = new LRUCache<string, Promise<Catalog>>({ max: 100, ttl: PRESET_LISTING_TTL_MS });

/** Adds to each installation its Product, and its version lag behind the source of that Product or of its preset. */
export async function addProductSummaries(
  { store, lister }: WorkerContext,
  results: ClusterResult<DiscoveredInstallation>[],
  { presets, offline }: { presets: ResolvedProduct[]; offline: boolean },
): Promise<ClusterResult<DiscoveredInstallation>[]> {
  const applied = [...(await store.products.getAll()).values.values()];
  const listReleases = async (product: ResolvedProduct): Promise<Catalog> => {
    const { product: listed, failure } = await lister.refresh(product, LISTING_MAX_AGE_MS);
    if (failure) listings.delete(product.name);
    return buildCatalog(listed);
  };
  const listPreset = (preset: ResolvedProduct): Promise<Catalog> => {
    const listing = listings.get(preset.name) ?? listReleases(preset);
    if (!listings.has(preset.name)) listings.set(preset.name, listing);
    return listing;
  };
  const catalogs = new Map<ResolvedProduct, Promise<Catalog | undefined>>();
  const loadCatalog = (product: ResolvedProduct): Promise<Catalog | undefined> => {
    if (!catalogs.has(product)) {
      const listing = offline
        ? buildCatalog(product)
        : presets.includes(product)
          ? listPreset(product)
          : listReleases(product);
      catalogs.set(product, Promise.race([listing, sleep(LISTING_TIMEOUT_MS, undefined, { ref: false })]));
    }
    return catalogs.get(product) as Promise<Catalog | undefined>;
  };

  const summarizeInstallation = async (
    installation: DiscoveredInstallation,
  ): Promise<DiscoveredInstallation> => {
    const appliedProduct = applied.find((product) => coversInstallation(product, installation))?.resolved;
    const product = appliedProduct ?? presets.find(({ name }) => name === installation.preset);
    const catalog = product && (await loadCatalog(product));
    const { newest, minorsBehind } = catalog ? computeVersionLag(catalog, installation.version) : {};
    return { ...installation, product: appliedProduct?.name, newest, minorsBehind };
  };
  return Promise.all(
    results.map(async (result) => ({
      ...result,
      items: await Promise.all(result.items.map(summarizeInstallation)),
    })),
  );
}

function coversInstallation(
  { resource, resolved }: StoredProduct,
  { preset, helm }: DiscoveredInstallation,
): boolean {
  if (!helm) return resource.spec.preset === preset;
  return resolved.parts.some((part) => part.helm && (part.helm.release ?? resolved.name) === helm.release);
}
