import { validateChecks } from '#checks';
import {
  getVersionsFile,
  createNotFoundError,
  resolveProduct,
  UserError,
  withoutPlanText,
  type Product,
  type ProductSpec,
  type ResolvedProduct,
} from '#model';
import { getNodePlanSet } from '#objects';
import type { RolloutRepository } from '#rollouts';
import type { Store, StoredProduct } from '#store';
import { computeFirstSeen, selectListings, getListingSubjects, withListings } from '#versions';
import { type ResourceKindHandler } from '../resources.js';
import { createOpenHopError, findOpenHops } from './open-hops.js';
import { withSecretsHidden, withStoredSecrets } from './source-credentials.js';
import { checkVersionNames } from './version-names.js';

const KIND_NAMES = { name: 'Product', plural: 'products' };

export async function requireProduct(store: Store, name: string): Promise<ResolvedProduct> {
  const stored = await store.products.get(name);
  if (!stored) throw createNotFoundError(KIND_NAMES, name);
  return stored.resolved;
}

export function createProductHandler(
  rolloutRepository: RolloutRepository,
  presets: ReadonlyMap<string, ProductSpec>,
): ResourceKindHandler<Product, StoredProduct, Product> {
  const { store } = rolloutRepository;
  const { products } = store;
  return {
    ...KIND_NAMES,

    admit(applied, previous) {
      const resource = withStoredSecrets(applied, previous?.resource);
      const unlisted = resolveProduct(resource, presets);
      checkVersionNames(unlisted);
      const listings = previous?.listings && selectListings(unlisted, previous.listings);
      const resolved = withListings(unlisted, listings ?? {});
      for (const part of resolved.parts) validateChecks(part.checks);
      for (const part of resolved.parts) if (part.nodes) getNodePlanSet(part);
      return { resource, resolved, listings, firstSeen: computeFirstSeen(resolved, previous, Date.now()) };
    },

    load: (name) => products.get(name),

    async save(stored) {
      const { name } = stored.resolved;
      await requireUploads(store, stored.resolved);
      await recordDigests(store, stored.resolved);
      await products.put(name, stored);
      await store.jobs.add({ kind: 'warm', product: name });
    },

    async remove(name) {
      const removed = await products.delete(name);
      await store.observations.deleteProduct(name);
      return removed;
    },

    // A rollout runs on its own copy of the Product, but takes the source's credentials from the stored one.
    async guardChange({ resolved }, next, write) {
      const [hop] = next ? [] : await findOpenHops(rolloutRepository, { product: resolved.name });
      if (hop) throw createOpenHopError(hop, 'the Product were deleted');
      await write();
    },

    async getView(name) {
      const stored = await products.get(name);
      return stored && toProductView(stored.resource);
    },

    async getPage(limit, after) {
      const page = await products.getPage(limit, after);
      return { ...page, items: page.items.map(({ resource }) => toProductView(resource)) };
    },
  };
}

function toProductView(resource: Product): Product {
  return withSecretsHidden(withoutPlanText(resource));
}

async function requireUploads(store: Store, product: ResolvedProduct): Promise<void> {
  const uploadedReleases = product.parts.flatMap(({ source }) =>
    source.directory ? Object.entries(source.releases) : [],
  );
  const uploaded = getListingSubjects(product).versions?.digest;
  if (uploaded) uploadedReleases.push([getVersionsFile(product.versions) ?? '', uploaded]);
  const missing = new Set(
    await store.releases.findMissing([...new Set(uploadedReleases.map(([, digest]) => digest))]),
  );
  const versions = new Set(
    uploadedReleases.filter(([, digest]) => missing.has(digest)).map(([version]) => version),
  );
  if (versions.size === 0) return;
  throw new UserError(
    'invalid',
    `The hub is missing the content of ${[...versions].slice(0, 10).join(', ')}. Upload each release before its Product, as "fleetstep apply -f" does.`,
  );
}

/** A cluster may be installed from this content, and be upgraded after the release is republished. */
async function recordDigests(store: Store, { name, parts }: ResolvedProduct): Promise<void> {
  const uploads = parts.filter(({ source }) => source.directory);
  await Promise.all(
    uploads.flatMap((part) =>
      Object.entries(part.source.releases).map(([version, digest]) =>
        store.releases.recordDigest(name, part.name, version, digest),
      ),
    ),
  );
}
