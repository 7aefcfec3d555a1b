import { ignoreStatus, type KubeReader } from '#kube';
import { isWorkload, getObjectKey, type KubeObject, type ObjectTemplate } from '#objects';
import { mapConcurrently, type ObjectMap } from '../collections.js';
import { listStartupInputs } from '../prepare/references.js';
import { fetchLive } from './fetch.js';

const POLICY_TYPES = [
  { apiVersion: 'autoscaling/v1', kind: 'HorizontalPodAutoscaler' },
  { apiVersion: 'autoscaling.k8s.io/v1', kind: 'VerticalPodAutoscaler' },
  { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' },
];

/**
 * The autoscalers and disruption budgets that are not in `live`, in each namespace where a release drops a workload.
 * `releases` are in path order. A path that drops no workload costs no request.
 */
export async function fetchWorkloadPolicies(
  reader: KubeReader,
  releases: ObjectTemplate[][],
  live: ObjectMap,
): Promise<KubeObject[]> {
  const workloads = releases.map((templates) => templates.map(({ object }) => object).filter(isWorkload));
  const dropped = workloads.slice(1).flatMap((next, index) => {
    const keys = new Set(next.map(getObjectKey));
    return (workloads[index] ?? []).filter((workload) => !keys.has(getObjectKey(workload)));
  });
  const namespaces = new Set(
    dropped.map(({ metadata: { namespace } }) => (namespace?.includes('{') ? undefined : namespace)),
  );
  const queries = [...namespaces].flatMap((namespace) =>
    POLICY_TYPES.map((type) => ({ ...type, namespace })),
  );
  const policies = await mapConcurrently(queries, async (query) =>
    (await reader.resource(query)) ? ((await reader.listAll(query).catch(ignoreStatus(403))) ?? []) : [],
  );
  return policies.flat().filter((policy) => !live.has(getObjectKey(policy)));
}

/** The live workloads among `neighbors` that read one of `templates` at startup. */
export function fetchConsumers(
  reader: KubeReader,
  templates: ObjectTemplate[],
  siblings: ObjectTemplate[],
): Promise<ObjectMap> {
  const keys = new Set(siblings.length > 0 ? templates.map(({ object }) => getObjectKey(object)) : []);
  const isConsumer = ({ object }: ObjectTemplate): boolean =>
    isWorkload(object) && listStartupInputs(object).some((input) => keys.has(getObjectKey(input.object)));
  return fetchLive(reader, siblings.filter(isConsumer));
}
