import { setTimeout as sleep } from 'node:timers/promises';
import { UserError } from '#model';
import { getClusterLeaseName, type RolloutRepository } from '#rollouts';
import type { ClusterRolloutState } from '#scheduler';

const LEASE_TIMEOUT_MS = 20_000;
const LEASE_POLL_INTERVAL_MS = 50;

export interface OpenHop {
  rollout: string;
  cluster: string;
  /** The hop is waiting for the cluster's API server to become reachable. */
  isUnreachable: boolean;
}

/** True from a hop's first write until it has been verified and soaked, or rolled back. */
function hasOpenHop({
  phase,
  rollbackFromRelease,
  suspended,
  workItems,
  next,
}: ClusterRolloutState): boolean {
  if (phase !== 'Pending') return phase === 'Upgrading';
  const isBetweenParts = next > 0 && workItems[next - 1]?.release === workItems[next]?.release;
  return rollbackFromRelease !== undefined || suspended !== undefined || isBetweenParts;
}

/** The open hops of the live rollouts, on one cluster or of one product. */
export async function findOpenHops(
  rolloutRepository: RolloutRepository,
  { cluster, product }: { cluster?: string; product?: string },
): Promise<OpenHop[]> {
  const states = (await rolloutRepository.listActive()).filter(
    ({ storedRollout }) => !product || storedRollout.product.name === product,
  );
  const openHops = states.map((state) =>
    state.read((scheduler) =>
      scheduler
        .getEntries(cluster ? [cluster] : scheduler.entries.keys())
        .filter((entry) => scheduler.live && hasOpenHop(entry))
        .map(({ name, task }) => ({
          rollout: state.storedRollout.resource.metadata.name,
          cluster: name,
          isUnreachable: task?.unreachableSince !== undefined,
        })),
    ),
  );
  return (await Promise.all(openHops)).flat();
}

/** `change` is a clause such as "the Cluster were deleted". */
export function createOpenHopError(
  { rollout, cluster }: OpenHop,
  change: string,
  otherRemedy = '',
): UserError {
  const message = `The rollout ${rollout} has a hop open on ${cluster}, which might be neither finished nor rolled back if ${change}. Wait for the hop, or run "fleetstep rollout abort ${rollout}" and "fleetstep rollout wait ${rollout}"; then try again. ${otherRemedy}`;
  return new UserError('conflict', message.trimEnd());
}

/**
 * Runs `write` under the cluster's lease, unless `check` throws for an open hop. A worker reads the Cluster and
 * opens a hop under the same lease, so no hop can open between the check and the write.
 */
export async function writeBetweenHops(
  rolloutRepository: RolloutRepository,
  cluster: string,
  check: (hop: OpenHop) => void,
  write: () => Promise<void>,
): Promise<void> {
  const deadline = Date.now() + LEASE_TIMEOUT_MS;
  while (Date.now() < deadline) {
    const lease = await rolloutRepository.store.leases.acquire(getClusterLeaseName(cluster));
    try {
      (await findOpenHops(rolloutRepository, { cluster })).forEach(check);
      if (lease) return await write();
    } finally {
      await lease?.release();
    }
    await sleep(LEASE_POLL_INTERVAL_MS);
  }
  throw new UserError(
    'conflict',
    `A worker is checking ${cluster} and may open a hop on it. Try again in a minute.`,
  );
}
