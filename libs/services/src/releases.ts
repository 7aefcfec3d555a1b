import pLimit from 'p-limit';
import { redactFields, unpackRelease, UserError, type ReleaseContent, type ReleaseList } from '#model';
import type { Store } from '#store';
import { buildCatalog, hasRemoteSource, listReleases } from '#versions';
import type { Authorizer } from './auth/authorizer.js';
import { requireProduct } from './resource-kinds/product.js';

/** Unpacking takes several times a release's size in memory. */
const runSerially = pLimit(1);

const UPLOAD_ACTION = 'release.upload';
/** How long a request waits for a worker. */
const RESPONSE_TIMEOUT_MS = 55_000;

export class ReleaseService {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
  ) {}

  /** Called before the request body is read, so that an unauthorized bundle is never buffered. */
  authorizeUpload(): Promise<void> {
    return this.authorizer.requirePermission('administer', { action: UPLOAD_ACTION });
  }

  async findMissing(digests: string[]): Promise<string[]> {
    await this.authorizeUpload();
    return this.store.releases.findMissing([...new Set(digests)]);
  }

  async upload(digest: string, bundle: Buffer): Promise<void> {
    await this.authorizeUpload();
    const actual = await runSerially(async () => (await unpackRelease(bundle)).digest);
    if (actual !== digest) {
      throw new UserError(
        'invalid',
        `The release's digest is ${actual}, not the one in the URL. Use the SHA-256 of its JSON, before gzip.`,
      );
    }
    const isNew = (await this.store.releases.findMissing([digest])).length > 0;
    await this.store.releases.put(digest, bundle);
    if (isNew) await this.authorizer.recordChange({ action: UPLOAD_ACTION, target: digest });
  }

  /** A worker first refreshes the listings of the product's sources. */
  async list(name: string): Promise<ReleaseList> {
    const { store } = this;
    const product = await requireProduct(store, name);
    if (!hasRemoteSource(product)) return { items: listReleases(buildCatalog(product)) };

    const response = await store.jobs.sendRequest<string[]>(
      (requestId) => ({ kind: 'list', product: name, reply: requestId }),
      RESPONSE_TIMEOUT_MS,
    );
    const { resolved = product, listings = {} } = (await store.products.get(name)) ?? {};
    const catalog = buildCatalog(resolved);
    const timeoutMessage = 'No worker listed the sources in time. Check that one is running.';
    if (!response && catalog.releases.length === 0) throw new UserError('unavailable', timeoutMessage);
    const excluded = Object.values(listings).flatMap((listing) => Object.entries(listing.setAside));
    return redactFields({
      items: listReleases(catalog),
      channels: resolved.offer?.channels,
      setAside: excluded.length > 0 ? excluded.map(([tag, reason]) => ({ name: tag, reason })) : undefined,
      warnings: response?.length === 0 ? undefined : (response ?? [timeoutMessage]),
    });
  }

  /** Admins only, because a release may contain Secrets. */
  async getContent(name: string, version: string): Promise<ReleaseContent> {
    const { store, authorizer } = this;
    const auditAction = { action: 'release.export', target: name, detail: version };
    await authorizer.requirePermission('administer', auditAction);
    const { releases } = buildCatalog(await requireProduct(store, name));
    if (!releases.some((release) => release.version === version)) {
      throw new UserError(
        'not-found',
        `${name} has no such release. "fleetstep releases ${name}" lists them.`,
      );
    }
    const downloads = await store.jobs.sendRequest<{ parts: string[]; digest: string }[]>(
      (requestId) => ({ kind: 'download', product: name, version, reply: requestId }),
      RESPONSE_TIMEOUT_MS,
    );
    if (!downloads) return {};
    await authorizer.recordChange(auditAction);
    const sources = downloads.map(async ({ parts, digest }) => ({
      parts,
      bundle: (await store.releases.get(digest)).toString('base64'),
    }));
    return { sources: await Promise.all(sources) };
  }
}
