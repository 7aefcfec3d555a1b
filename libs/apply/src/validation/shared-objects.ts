import { ignoreStatus, type KubeReader } from '#kube';
import { formatList, type Refusal } from '#model';
import {
  getDisplayName,
  getGroupKind,
  getObjectKey,
  type KubeObject,
  getPodSpec,
  getRecordsAt,
  getValueAt,
} from '#objects';
import type { UpgradeChangeSet } from '../change-set.js';
import { indexByKey } from '../collections.js';
import { listCalledServices } from '../prepare/references.js';
import type { Validation } from './collect.js';
import { listShippedObjects } from './context.js';
import { listTransitions, listWorkloads, type ValidatedTransition } from './transitions.js';

/** How to find the objects that refer to a cluster-scoped class by its name. */
interface ClassUsage {
  listCandidates(reader: KubeReader): Promise<KubeObject[]>;
  getClassNames(candidate: KubeObject): unknown[];
}

const CLASS_USAGES: Record<string, ClassUsage> = {
  'PriorityClass.scheduling.k8s.io': {
    listCandidates: listWorkloads,
    getClassNames: (workload) => [getPodSpec(workload)?.priorityClassName],
  },
  'RuntimeClass.node.k8s.io': {
    listCandidates: listWorkloads,
    getClassNames: (workload) => [getPodSpec(workload)?.runtimeClassName],
  },
  'StorageClass.storage.k8s.io': {
    listCandidates: listWorkloads,
    getClassNames: (workload) =>
      getRecordsAt(workload, 'spec', 'volumeClaimTemplates').map((claim) =>
        getValueAt(claim, 'spec', 'storageClassName'),
      ),
  },
  'IngressClass.networking.k8s.io': {
    listCandidates: async (reader) =>
      (await reader
        .listAll({ apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' })
        .catch(ignoreStatus(403))) ?? [],
    getClassNames: (ingress) => [getValueAt(ingress, 'spec', 'ingressClassName')],
  },
};

const REMEDY = "To leave it as it is, add it to the Product's `ignore`";

/** Checks that no hop deletes or takes over a cluster-scoped object that another namespace depends on. */
export function createSharedObjectValidations(reader: KubeReader, change: UpgradeChangeSet): Validation[] {
  const shipped = listShippedObjects(change.validation);
  const ownNamespaces = new Set(shipped.filter(getPodSpec).map(({ metadata }) => metadata.namespace));
  const isForeign = (object: Pick<KubeObject, 'metadata'>): boolean =>
    !ownNamespaces.has(object.metadata.namespace);
  const crds = change.crds.map(({ live, target }) => ({ object: target, before: live, after: target }));

  const checkClass = async (usage: ClassUsage, object: KubeObject): Promise<Refusal[]> => {
    const users = (await usage.listCandidates(reader)).filter(
      (candidate) => isForeign(candidate) && usage.getClassNames(candidate).includes(object.metadata.name),
    );
    if (users.length === 0) return [];
    const message = `${getDisplayName(object)}: ${change.version} deletes it, and it is still used by ${formatList(users.map(getDisplayName))}. ${REMEDY} until nothing uses it.`;
    return [{ code: 'conflict', message }];
  };

  const checkBackends = async ({ object, before, after }: ValidatedTransition): Promise<Refusal[]> => {
    const kept = indexByKey(after ? listCalledServices(after) : []);
    const dropped = listCalledServices(before ?? object).filter(
      (service) => !kept.has(getObjectKey(service)) && isForeign(service),
    );
    if (dropped.length === 0) return [];
    const ownServices = indexByKey([...shipped, ...shipped.flatMap(listCalledServices)]);
    const service = dropped.find((candidate) => !ownServices.has(getObjectKey(candidate)));
    if (!service || !(await reader.get(service, { metadataOnly: true }).catch(ignoreStatus(403)))) return [];
    const message = `${getDisplayName(object)}: it calls ${getDisplayName(service)} of another installation, and ${change.version} ${after ? 'takes it over' : 'deletes it'}. ${REMEDY}, and upgrade it with that installation.`;
    return [{ code: 'conflict', message }];
  };

  return [...crds, ...listTransitions(change)].flatMap((transition: ValidatedTransition): Validation[] => {
    const { object, before, after } = transition;
    if (!before || object.metadata.namespace) return [];
    const usage = CLASS_USAGES[getGroupKind(object)];
    if (usage) return after ? [] : [() => checkClass(usage, object)];
    return [() => checkBackends(transition)];
  });
}
