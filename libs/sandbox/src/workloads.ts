import type { SandboxApiClient, Json } from './api-client.js';

function hasRolledOut({ metadata, spec, status }: Json): boolean {
  const desired = status.desiredNumberScheduled ?? spec.replicas;
  const counts = [
    status.replicas ?? status.currentNumberScheduled,
    status.updatedReplicas ?? status.updatedNumberScheduled,
    status.availableReplicas ?? status.numberAvailable,
  ];
  return (
    status.observedGeneration === metadata.generation && counts.every((count) => (count ?? 0) === desired)
  );
}

export async function areAllWorkloadsRolledOut(api: SandboxApiClient): Promise<boolean> {
  const kinds = ['deployments', 'statefulsets', 'daemonsets'];
  const lists = await Promise.all(kinds.map((kind) => api.get(`/apis/apps/v1/${kind}`)));
  return lists.every(({ items }) => items.every(hasRolledOut));
}
