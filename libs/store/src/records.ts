import type {
  AutoUpgrade,
  WebhookEndpointView,
  ListingCache,
  Product,
  ResolvedProduct,
  Rollout,
  TokenView,
} from '#model';

export interface StoredProduct {
  /** As it was applied. */
  resource: Product;
  resolved: ResolvedProduct;
  /** By version, when it was first available, in epoch milliseconds. */
  firstSeen: Record<string, number>;
  /** The latest listings of its sources. `resolved` includes them. */
  listings?: ListingCache;
}

export interface StoredAutoUpgrade {
  resource: AutoUpgrade;
  createdBy: string;
  user?: string;
  /** The OIDC rule that gave the author a role. Absent for a token. */
  rule?: string;
}

export interface StoredEndpoint {
  view: WebhookEndpointView;
  url: string;
  secret: string;
}

export interface StoredToken {
  view: TokenView;
  /** SHA-256 of the token, in hex. */
  hash: string;
}

/** The immutable part of a rollout. Its progress is in the versioned hash `id`. */
export interface StoredRollout {
  id: string;
  resource: Rollout;
  product: ResolvedProduct;
  plan: string;
  /** The selector of its creator. No hop starts on a cluster that no longer matches it. */
  within?: string;
  /** The user who created it. */
  user?: string;
}
