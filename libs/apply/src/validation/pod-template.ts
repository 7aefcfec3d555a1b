import { getGroupKind, type KubeObject, getPodSpec, getRecordsAt, getValueAt } from '#objects';

/** The kind that owns the pods of each built-in workload kind. */
const POD_OWNERS: Record<string, { apiVersion: string; kind: string }> = {
  'Deployment.apps': { apiVersion: 'apps/v1', kind: 'ReplicaSet' },
  'ReplicaSet.apps': { apiVersion: 'apps/v1', kind: 'ReplicaSet' },
  'StatefulSet.apps': { apiVersion: 'apps/v1', kind: 'StatefulSet' },
  'DaemonSet.apps': { apiVersion: 'apps/v1', kind: 'DaemonSet' },
  'Job.batch': { apiVersion: 'batch/v1', kind: 'Job' },
  'CronJob.batch': { apiVersion: 'batch/v1', kind: 'Job' },
};

const NIL_UID = '00000000-0000-0000-0000-000000000000';

/** False if the workload is scaled to zero or suspended, or is a DaemonSet that selects no node. */
export function createsPods(workload: KubeObject, live?: KubeObject): boolean {
  const selectsNoNode =
    getValueAt(live, 'status', 'desiredNumberScheduled') === 0 &&
    getValueAt(live, 'status', 'observedGeneration');
  return (
    !selectsNoNode &&
    getValueAt(workload, 'spec', 'replicas') !== 0 &&
    getValueAt(workload, 'spec', 'suspend') !== true
  );
}

/** A Pod as the workload's controller would create it. Undefined for any other kind. */
export function buildPod(workload: KubeObject): KubeObject | undefined {
  if (getGroupKind(workload) === 'Pod') return workload;
  const owner = POD_OWNERS[getGroupKind(workload)];
  const spec = getPodSpec(workload);
  if (!owner || !spec) return undefined;
  const { name, namespace } = workload.metadata;
  const template =
    getValueAt(workload, 'spec', 'template') ??
    getValueAt(workload, 'spec', 'jobTemplate', 'spec', 'template');
  const { labels, annotations } = (getValueAt(template, 'metadata') ?? {}) as KubeObject['metadata'];
  // Admission runs before the name is checked, and a fixed name lets equal refusals be deduplicated.
  const podName = `${name.slice(0, 60).replace(/[.-]+$/, '')}-0`;

  const claimNames = getRecordsAt(workload, 'spec', 'volumeClaimTemplates').map((claim) =>
    getValueAt(claim, 'metadata', 'name'),
  );
  const volumes = [
    ...claimNames.map((claim) => ({
      name: claim,
      persistentVolumeClaim: { claimName: `${claim}-${podName}` },
    })),
    ...getRecordsAt(spec, 'volumes').filter((volume) => !claimNames.includes(volume.name)),
  ];
  // Policies often forbid pods that have no controller.
  const ownerReferences = [{ ...owner, name, uid: NIL_UID, controller: true }];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: podName, namespace, labels, annotations, ownerReferences },
    spec: { ...spec, volumes },
  };
}
