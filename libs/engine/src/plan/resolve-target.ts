import { getErrorMessage, RefusalError, isHashDriven, type ResolvedProduct } from '#model';
import { joinTarget, getNodePlanSet, type NodePlan } from '#objects';
import { resolveTarget, type Catalog } from '#versions';

const HTTP_FOUND = 302;
const OTHER_ACCEPTED_STATUSES = [204, 301, 303, 307, 308];

/** Returns the target version. If `to` is undefined, it comes from the Product's node Plans. */
export async function resolvePlanTarget(
  product: ResolvedProduct,
  catalog: Catalog,
  to: string | undefined,
  signal: AbortSignal,
): Promise<string> {
  const requested = to ?? (await resolveNodePlanTarget(product, signal));
  return product.parts.every(isHashDriven) ? requested : resolveTarget(catalog, requested);
}

async function resolveNodePlanTarget({ parts }: ResolvedProduct, signal: AbortSignal): Promise<string> {
  const plans = parts.filter(({ nodes }) => nodes).flatMap((part) => getNodePlanSet(part).plans);
  const channels = new Map<string, Promise<string>>();
  const resolveVersion = async ({
    metadata: { name },
    spec: { version, channel },
  }: NodePlan): Promise<string> => {
    if (version) return version;
    if (!channel) return throwRefusal(`The Plan ${name} has no version and no channel.`);
    const pendingVersion = channels.get(channel) ?? resolveChannel(channel, signal);
    channels.set(channel, pendingVersion);
    return pendingVersion.catch((error: unknown) => {
      signal.throwIfAborted();
      return throwRefusal(`The channel of the Plan ${name} returned no version. ${getErrorMessage(error)}`);
    });
  };
  return joinTarget(
    await Promise.all(plans.map(async (plan) => [plan.metadata.name, await resolveVersion(plan)])),
  );
}

/** As in system-upgrade-controller: the last path segment of a 302's `Location`, or else of `channel` itself. */
async function resolveChannel(channel: string, signal: AbortSignal): Promise<string> {
  const httpClient = new (await import('#http')).HttpClient();
  try {
    const { status, headers } = await httpClient.get(channel, {
      signal,
      accept: [HTTP_FOUND, ...OTHER_ACCEPTED_STATUSES],
    });
    const { pathname } = new URL(status === HTTP_FOUND ? String(headers.location ?? '/') : '', channel);
    const version = decodeURIComponent(pathname.split('/').findLast(Boolean) ?? '');
    if (!version) throw new Error('The redirect URL contains no version.');
    return version;
  } finally {
    await httpClient.close();
  }
}

function throwRefusal(cause: string): never {
  throw new RefusalError({ code: 'unknown-version', message: `${cause} Set the target version with --to.` });
}
