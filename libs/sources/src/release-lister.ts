import { isDeepStrictEqual } from 'node:util';
import {
  describeSource,
  getSourceKind,
  UserError,
  type ListingCache,
  type StoredListing,
  type ResolvedProduct,
  type ResolvedSource,
  type VersionsSource,
} from '#model';
import type { Store } from '#store';
import {
  computeFirstSeen,
  hasRemoteSource,
  getListingKey,
  selectListings,
  partitionVersions,
  getListingSubjects,
  withListings,
} from '#versions';
import type { ReleaseDownloader } from './release-downloader.js';

const LISTING_TIMEOUT_MS = 45_000;

/** The field names are part of the stored format. */
interface ListingAttempt {
  at: number;
  /** The minimum delay before the source is listed again, in milliseconds. */
  rest?: number;
  fault?: string;
}

export interface ListResult {
  product: ResolvedProduct;
  /** One for each source that failed, and whose cached listing is used. */
  warnings: string[];
  /** Set if a source failed and has no cached listing. */
  failure?: string;
}

type FetchedListing = { listing: StoredListing; cooldownMs?: number };

/** Lists the releases of a Product's sources, and stores the listings with the Product. */
export class ReleaseLister {
  private readonly lastAttempts;
  private readonly pendingRefreshes = new Map<string, Promise<ListResult>>();

  constructor(
    private readonly store: Store,
    private readonly downloader: ReleaseDownloader,
  ) {
    this.lastAttempts = store.records.lastListedAt;
  }

  /** Reuses a listing that is newer than `maxAgeMs`, which may be `Infinity`. */
  refresh(product: ResolvedProduct, maxAgeMs = 0): Promise<ListResult> {
    if (!hasRemoteSource(product)) return Promise.resolve({ product, warnings: [] });
    if (maxAgeMs === 0) this.downloader.clearFailures();
    const key = JSON.stringify([product, String(maxAgeMs)]);
    const listed =
      this.pendingRefreshes.get(key) ??
      this.list(product, maxAgeMs).finally(() => this.pendingRefreshes.delete(key));
    this.pendingRefreshes.set(key, listed);
    return listed;
  }

  private async list(product: ResolvedProduct, maxAgeMs: number): Promise<ListResult> {
    const cached = (await this.store.products.get(product.name))?.listings ?? {};
    const fresh: ListingCache = {};
    const warnings: string[] = [];
    let failure: string | undefined;

    const refreshListing = async (
      subject: ResolvedSource | VersionsSource,
      fetchListing: () => Promise<FetchedListing>,
    ): Promise<void> => {
      const key = getListingKey(subject);
      const id = `${product.name}:${key}`;
      let attempt = await this.lastAttempts.get<ListingAttempt>(id);
      // Without a cached listing, only a recent failure delays the next attempt, by at most 10 s.
      const minIntervalMs = cached[key]
        ? Math.max(maxAgeMs, attempt?.rest ?? 0)
        : attempt?.fault
          ? Math.min(maxAgeMs, 10_000)
          : 0;
      if (!attempt || Date.now() - attempt.at >= minIntervalMs) {
        attempt = await fetchListing().then(
          ({ listing, cooldownMs }) => {
            fresh[key] = JSON.parse(JSON.stringify(listing));
            return { at: Date.now(), rest: cooldownMs };
          },
          (error: unknown) => {
            if (!(error instanceof UserError)) throw error;
            return { at: Date.now(), fault: error.message };
          },
        );
        await this.lastAttempts.put(id, attempt, 7 * 24 * 3_600_000);
      }
      if (!attempt.fault) return;
      if (cached[key]) warnings.push(`${attempt.fault} The releases that it listed before are used.`);
      else failure ??= attempt.fault;
    };

    const { sources, versions } = getListingSubjects(product);
    await Promise.all(
      sources.map((source) =>
        refreshListing(source, () => this.readSource(source, cached[getListingKey(source)])),
      ),
    );
    if (versions) {
      const updatedProduct = withListings(product, { ...cached, ...fresh });
      await refreshListing(versions, () =>
        this.readVersions(updatedProduct, versions, cached[getListingKey(versions)]),
      );
    }
    if (Object.entries(fresh).some(([key, listing]) => !isDeepStrictEqual(cached[key], listing))) {
      await this.saveListings(product.name, fresh);
    }
    return { product: withListings(product, { ...cached, ...fresh }), warnings, failure };
  }

  private async readSource(source: ResolvedSource, previous?: StoredListing): Promise<FetchedListing> {
    const options = {
      credentials: await this.downloader.loadCredentials(source),
      timeoutMs: LISTING_TIMEOUT_MS,
    };
    const result = await this.downloader.withSourceContext(
      `Listing ${describeSource(source)}`,
      options,
      async ({ getSourceReader: readerOf }, context) =>
        readerOf(source).list?.(source, context, previous?.fingerprint),
    );
    if (previous && result?.isUnchanged) return { listing: previous, cooldownMs: result.cooldownMs };
    const { versions, setAside } = partitionVersions(Object.keys(result?.releases ?? {}));
    const excluded = { ...result?.setAside, ...setAside };
    if (versions.length === 0) {
      const [name, reason] = Object.entries(excluded).at(-1) ?? [];
      const example = name ? ` It has ${JSON.stringify(name.slice(0, 100))}, but ${reason}.` : '';
      throw new UserError(
        'not-found',
        `${describeSource(source)} has no release.${example} Check the source.`,
      );
    }
    const releases = Object.fromEntries(
      versions.map((version) => [version, result?.releases[version] ?? '']),
    );
    return {
      listing: {
        releases,
        setAside: excluded,
        offer: { prereleases: result?.prereleases },
        fingerprint: result?.fingerprint,
      },
      cooldownMs: result?.cooldownMs,
    };
  }

  private async readVersions(
    product: ResolvedProduct,
    versions: VersionsSource,
    last?: StoredListing,
  ): Promise<FetchedListing> {
    const configured = (await this.store.products.get(product.name))?.resource.spec.versions;
    const isSame =
      configured && !Array.isArray(configured) && getListingKey(configured) === getListingKey(versions);
    const options = { credentials: isSame ? configured : {}, timeoutMs: LISTING_TIMEOUT_MS };
    const candidates = product.parts.flatMap(({ source }) =>
      getSourceKind(source) && !source.url ? Object.keys(source.releases) : [],
    );
    const load = (digest: string): Promise<Buffer> => this.store.releases.get(digest);
    return this.downloader.withSourceContext(
      "Reading the Product's versions",
      options,
      async ({ fetchAvailableVersions: readOffer, mergeChannelHistory: remembering }, context) => {
        const { offer: availability, cooldownMs } = await readOffer(versions, {
          ...context,
          candidates,
          load,
        });
        const { versions: usable, setAside } = partitionVersions(availability.versions ?? []);
        const earlier = partitionVersions([
          ...(last?.offer.versions ?? []),
          ...(product.extraVersions ?? []),
        ]).versions;
        const all = versions.channel ? remembering(usable, earlier) : usable;
        return { listing: { releases: {}, setAside, offer: { ...availability, versions: all } }, cooldownMs };
      },
    );
  }

  /** Holds the same lock as `apply`. Keeps only the listings of the Product's current sources. */
  private saveListings(name: string, fresh: ListingCache): Promise<void> {
    const { leases, products } = this.store;
    return leases.runExclusive(`products/${name}`, async () => {
      const stored = await products.get(name);
      if (!stored) return;
      const listings = selectListings(stored.resolved, { ...stored.listings, ...fresh });
      const resolved = withListings(stored.resolved, listings);
      await products.put(name, {
        ...stored,
        listings,
        resolved,
        firstSeen: computeFirstSeen(resolved, stored, Date.now()),
      });
    });
  }
}
