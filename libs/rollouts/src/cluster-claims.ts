import type { Plan, Refusal } from '#model';
import { beginRollout, listBusyClusters, listUnfinishedClusters, releaseClusters } from '#scheduler';
import type { RolloutRepository } from './rollout-repository.js';
import type { StoredPlan } from './plan-repository.js';
import type { RolloutState } from './rollout-state.js';

async function listConflictingRollouts(
  rolloutRepository: RolloutRepository,
  product: string,
  current?: RolloutState,
): Promise<RolloutState[]> {
  return (await rolloutRepository.listActive()).filter(
    ({ storedRollout }) =>
      storedRollout.product.name === product && storedRollout.id !== current?.storedRollout.id,
  );
}

/** The clusters that another rollout of the product is working on, each with its refusal. */
export async function findBusyClusters(
  rolloutRepository: RolloutRepository,
  product: string,
  current?: RolloutState,
): Promise<Map<string, Refusal>> {
  const busy = new Map<string, Refusal>();
  for (const other of await listConflictingRollouts(rolloutRepository, product, current)) {
    const { name } = other.storedRollout.resource.metadata;
    const message = `The rollout ${name} is upgrading ${product} here, or in the same federation. Wait for it, or run "fleetstep rollout abort ${name}".`;
    for (const cluster of await other.read(listBusyClusters)) busy.set(cluster, { code: 'busy', message });
  }
  return busy;
}

/** Calls `callback` with the clusters that other rollouts have written since this one was created, or may still write. */
export function withClaimedClusters<Result>(
  rolloutRepository: RolloutRepository,
  state: RolloutState,
  callback: (taken: ReadonlySet<string>) => Promise<Result>,
): Promise<Result> {
  const { id, product } = state.storedRollout;
  return rolloutRepository.store.leases.runExclusive(`product:${product.name}`, async () => {
    const createdAt = await state.read(({ header }) => header.createdAt);
    const written = await rolloutRepository.store.hops.listWrittenByOthers(product.name, id, createdAt);
    const others = await listConflictingRollouts(rolloutRepository, product.name, state);
    const claimed = await Promise.all(others.map((other) => other.read(listUnfinishedClusters)));
    return callback(new Set([...written, ...claimed.flat()]));
  });
}

/** Starts a planned rollout, or refuses it. Older rollouts release the clusters that they are only waiting for. */
export function claimAndBegin(
  rolloutRepository: RolloutRepository,
  state: RolloutState,
  { view, executionPlan }: StoredPlan,
): Promise<void> {
  const { product, resource } = state.storedRollout;
  return rolloutRepository.store.leases.runExclusive(`product:${product.name}`, async (lease) => {
    if (!(await state.read((scheduler) => scheduler.live && !scheduler.header.rules))) return;
    const claimed = (executionPlan?.entries ?? []).filter(
      ({ phase }) => phase !== 'Skipped' && phase !== 'Blocked',
    );
    const busy = await findBusyClusters(rolloutRepository, product.name, state);
    const conflicts = claimed.flatMap(({ name }) => {
      const refusal = busy.get(name);
      return refusal ? [{ cluster: name, ...refusal }] : [];
    });

    const accepted = conflicts.length === 0 ? executionPlan : undefined;
    const names = claimed.map(({ name }) => name);
    for (const other of accepted
      ? await listConflictingRollouts(rolloutRepository, product.name, state)
      : []) {
      await other.change((scheduler) =>
        releaseClusters(scheduler, names, `Taken over by the rollout ${resource.metadata.name}`),
      );
    }
    await state.change((scheduler, now) => {
      lease.guard();
      if (!scheduler.live || scheduler.header.rules) return;
      scheduler.updateHeader({ target: view.target, digest: view.digest });
      if (accepted) beginRollout(scheduler, accepted, now);
      else scheduler.updateHeader({ refused: buildRefusal(view, conflicts), endedAt: now });
    });
  });
}

function buildRefusal(view: Plan, conflicts: Plan['blocked']): { reason: string; blocked: Plan['blocked'] } {
  const blocked = conflicts.length > 0 ? conflicts : view.blocked;
  const [first] = blocked;
  return {
    reason: first ? `${first.code}: ${first.message}` : (view.error ?? 'It could not be planned'),
    blocked,
  };
}
