import { isDeepStrictEqual } from 'node:util';
import { resolveProduct, type ProductSpec } from '#model';
import type { Store, StoredProduct } from '#store';
import { computeFirstSeen, selectListings, withListings } from '#versions';

type Presets = ReadonlyMap<string, ProductSpec>;

/** Returns `stored` with its preset expanded from `presets`, or undefined if that changes nothing. */
function expandPreset(stored: StoredProduct | undefined, presets: Presets): StoredProduct | undefined {
  if (stored?.resource.spec.preset === undefined) return undefined;
  const unlisted = resolveProduct(stored.resource, presets);
  const listings = stored.listings && selectListings(unlisted, stored.listings);
  const resolved = withListings(unlisted, listings ?? {});
  // The JSON round trip drops undefined fields, as the store does.
  if (isDeepStrictEqual(JSON.parse(JSON.stringify(resolved)), stored.resolved)) return undefined;
  return { ...stored, resolved, listings, firstSeen: computeFirstSeen(resolved, stored, Date.now()) };
}

/**
 * Expands the preset of each stored Product again, so that a fix to a preset applies without a new `apply`.
 * A Product that cannot be updated is passed to `onError`, and stays as it is.
 */
export async function refreshPresets(
  { products, leases }: Pick<Store, 'products' | 'leases'>,
  presets: Presets,
  onError: (product: string, error: unknown) => void,
): Promise<void> {
  for (const [name, stored] of (await products.getAll()).values) {
    try {
      if (!expandPreset(stored, presets)) continue;
      await leases.runExclusive(`products/${name}`, async () => {
        const updated = expandPreset(await products.get(name), presets);
        if (updated) await products.put(name, updated);
      });
    } catch (error) {
      onError(name, error);
    }
  }
}
