import { createAuditEntry, type ResolvedProduct } from '#model';
import { hasRemoteSource, getListingSubjects } from '#versions';
import type { WorkerContext } from './worker-context.js';

const HOUR_MS = 3_600_000;
/** Longer than a plan's TTL, and long enough to reapply a Product that was deleted by mistake. */
const UNUSED_RELEASE_TTL_MS = 7 * 24 * HOUR_MS;

/** Deletes rollouts that ended over `retentionMs` ago, and sets a TTL on unused releases. Runs hourly, on one worker. */
export async function applyRetention(workerContext: WorkerContext, retentionMs: number): Promise<void> {
  const { store, rolloutRepository, log } = workerContext;
  const locks = store.records.retentionLock;
  if ((await locks.get('turn')) || !(await locks.create('turn', true, Math.min(HOUR_MS, retentionMs))))
    return;

  const { expired, kept } = await rolloutRepository.deleteExpired(Date.now() - retentionMs);
  for (const target of expired) {
    const auditEvent = { action: 'rollout.expire', target, outcome: 'done' as const };
    const audit = createAuditEntry({ name: 'fleetstep', via: 'token' }, auditEvent, new Date());
    log.info({ audit }, 'Audit');
    await store.audit.append(audit);
  }

  const [products, clusters] = await Promise.all([store.products.getAll(), store.clusters.getAll()]);
  const used = new Set(
    await store.releases.pruneInstalled(
      (product, cluster) => products.values.has(product) && clusters.values.has(cluster),
    ),
  );
  const isAvailable = (product: string, part: string, version: string): boolean => {
    const { source } = products.values.get(product)?.resolved.parts.find(({ name }) => name === part) ?? {};
    return [version, `v${version}`].some((spelling) => Object.hasOwn(source?.releases ?? {}, spelling));
  };
  for (const digest of await store.releases.pruneHistory(isAvailable, UNUSED_RELEASE_TTL_MS))
    used.add(digest);
  const markUsed = async (product: ResolvedProduct): Promise<void> => {
    for (const digest of await listContentDigests(workerContext, product)) used.add(digest);
  };
  for (const { resolved } of products.values.values()) await markUsed(resolved);
  // A rollout may be created before its plan is complete, and only the plan has the source listings.
  for (const { product, plan } of kept)
    await markUsed(
      (hasRemoteSource(product) && (await rolloutRepository.plans.get(plan))?.product) || product,
    );
  await store.releases.expireUnused(used, UNUSED_RELEASE_TTL_MS);
}

async function listContentDigests(
  { downloader }: WorkerContext,
  product: ResolvedProduct,
): Promise<string[]> {
  const partDigests = product.parts.map(({ source }) =>
    source.remote ? downloader.listDownloadedDigests(source) : Object.values(source.releases),
  );
  return [await Promise.all(partDigests), getListingSubjects(product).versions?.digest ?? []].flat(2);
}
