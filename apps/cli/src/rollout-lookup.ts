import { isDeepStrictEqual } from 'node:util';
import { HubError, type HubClient } from '#client';
import type { Rollout, RolloutView } from '#model';
import { UserError } from '#model/core';
import type { RolloutWithClusters } from '#presentation';

export async function ignoreNotFound<View>(request: Promise<View>): Promise<View | undefined> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof HubError && error.status === 404) return undefined;
    throw error;
  }
}

/** Whether a rollout with this name and spec exists. Throws if one has the name and a different spec. */
export async function isRolloutStarted(hub: HubClient, { metadata, spec }: Rollout): Promise<boolean> {
  const existing = await ignoreNotFound(hub.get('Rollout', metadata.name));
  if (!existing) return false;
  if (isDeepStrictEqual(existing.spec, JSON.parse(JSON.stringify(spec)))) return true;
  throw new UserError(
    'invalid',
    `A rollout named "${metadata.name}" exists with another spec, and a rollout never changes. Choose another name.`,
  );
}

/** Adds the rollout's clusters, which the hub serves from a separate paginated endpoint. */
export async function withClusters(hub: HubClient, rollout: RolloutView): Promise<RolloutWithClusters> {
  const clusters = await hub.listRolloutClusters(rollout.metadata.name);
  return { ...rollout, status: { ...rollout.status, clusters } };
}
