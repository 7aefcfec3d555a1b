import type { ClusterView, Refusal } from '#model';
import { memoizePair } from '#objects';

/** Refuses managed Clusters with the same kube-system UID, which would give one cluster two writers. */
export const getDuplicateRefusals = memoizePair(findDuplicateClusters);

function findDuplicateClusters(
  identities: ReadonlyMap<string, string>,
  clusters: ReadonlyMap<string, ClusterView>,
): Map<string, Refusal> {
  const namesByIdentity = new Map<string, string[]>();
  for (const [name, { spec }] of clusters) {
    const identity = identities.get(name);
    if (identity && spec.managementState !== 'Unmanaged')
      namesByIdentity.set(identity, [...(namesByIdentity.get(identity) ?? []), name]);
  }
  const refusals = new Map<string, Refusal>();
  for (const names of namesByIdentity.values()) {
    if (names.length < 2) continue;
    const message = `${names.join(' and ')} are one cluster: kube-system has the same UID. Keep one Cluster, with all of their roles, and delete the rest.`;
    for (const name of names) refusals.set(name, { code: 'wrong-cluster', message });
  }
  return refusals;
}
