import { getSourceLocationKey, RefusalError, needsContent, UserError, type ResolvedProduct } from '#model';
import { computeDigest, type ClusterPlan, type PlanInput } from '#planner';
import type { Job } from '#store';
import { selectMergeBase } from '#versions';
import type { WorkerContext } from '../worker-context.js';

/** Lists the product's sources. An unavailable source falls back to its last listing. */
export async function refreshListings(
  { lister }: WorkerContext,
  requested: ResolvedProduct,
): Promise<{ product: ResolvedProduct; warnings: string[] }> {
  const { failure, ...listed } = await lister.refresh(requested);
  if (failure) throw new RefusalError({ code: 'missing-dependency', message: failure });
  return listed;
}

/** Returns `product` with its cached listings. A source that has none is listed first. */
export async function loadListedProduct(
  { lister }: WorkerContext,
  product: ResolvedProduct,
): Promise<ResolvedProduct> {
  return (await lister.refresh(product, Infinity)).product;
}

/**
 * Extends `digest` with the content digests of the downloaded releases that the plan uses. The target is always
 * included, which pins it for clusters that are unreachable now.
 */
export async function addContentDigests(
  { releases }: WorkerContext,
  { product, catalog, target }: PlanInput,
  clusterPlans: ClusterPlan[],
  digest: string,
): Promise<string> {
  const parts = product.parts.filter(({ source }) => source.remote);
  if (parts.length === 0) return digest;
  const workItems = clusterPlans.flatMap((clusterPlan) =>
    clusterPlan.refusals.length > 0 || clusterPlan.unreachable ? [] : clusterPlan.workItems,
  );
  const contents = parts.map((part) => {
    const used = workItems.flatMap(({ steps, to }) =>
      steps.flatMap(({ part: name, from }) =>
        name === part.name ? [to, from ? selectMergeBase(catalog, from) : to] : [],
      ),
    );
    return Promise.all(
      [...new Set([target, ...used])].sort().map((version) => releases.digest(part, version)),
    );
  });
  return computeDigest([digest, await Promise.all(contents)]);
}

/** Handles the worker requests of `fleetstep releases`. */
export function handleSourceRequest(
  workerContext: WorkerContext,
  job: Extract<Job, { kind: 'list' | 'download' }>,
): Promise<void> {
  const { store, lister, releases } = workerContext;
  const buildResponse = async (): Promise<object> => {
    const product = (await store.products.get(job.product))?.resolved;
    if (!product) throw new UserError('not-found', `The Product ${job.product} has just been deleted.`);
    if (job.kind === 'list') {
      const { warnings, failure } = await lister.refresh(product);
      if (failure) throw new UserError('conflict', failure);
      return warnings;
    }
    const sources = new Map<string, { parts: string[]; digest: string }>();
    for (const part of product.parts.filter(needsContent)) {
      const location = getSourceLocationKey(part.source);
      const existing = sources.get(location) ?? {
        parts: [],
        digest: await releases.digest(part, job.version),
      };
      sources.set(location, { ...existing, parts: [...existing.parts, part.name] });
    }
    return [...sources.values()];
  };
  return store.jobs.sendResponse(job.reply, buildResponse());
}
