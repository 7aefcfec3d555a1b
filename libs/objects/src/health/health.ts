import { getGroupKind, type KubeObject, getValueAt } from '../object.js';
import {
  findStatusCondition,
  toHealthStatus,
  HEALTHY,
  isGenerationStale,
  UNOBSERVED,
  type HealthStatus,
} from './status.js';
import { assessDaemonSetStatus, assessDeployment, assessJob, assessStatefulSet } from './workloads.js';

type Rule = (object: KubeObject, written?: KubeObject) => HealthStatus;

const WORKLOADS = new Map<string, Rule>([
  ['Deployment.apps', assessDeployment],
  ['StatefulSet.apps', assessStatefulSet],
  ['DaemonSet.apps', assessDaemonSetStatus],
]);

const RULES = new Map<string, Rule>([
  ...WORKLOADS,
  ['Job.batch', assessJob],
  ['Pod', assessPod],
  ['APIService.apiregistration.k8s.io', (service) => assessCondition(service, 'Available')],
  ['CustomResourceDefinition.apiextensions.k8s.io', assessCrd],
]);

/** The standard condition types, each with its healthy status. */
const HEALTHY_CONDITIONS = {
  Stalled: 'False',
  Reconciling: 'False',
  Ready: 'True',
  Available: 'True',
  Degraded: 'False',
};

/** Whether `object` is a Deployment, StatefulSet or DaemonSet. */
export function isWorkload(object: KubeObject): boolean {
  return WORKLOADS.has(getGroupKind(object));
}

export function hasHealth(object: KubeObject): boolean {
  return (
    RULES.has(getGroupKind(object)) ||
    Object.keys(HEALTHY_CONDITIONS).some((type) => findStatusCondition(object, type))
  );
}

/** `written` is the object at the start of the wait. A failure that it already had is ignored. */
export function assessHealth(object: KubeObject, written?: KubeObject): HealthStatus {
  const health = (RULES.get(getGroupKind(object)) ?? assessStandardConditions)(object, written);
  // A finished Job keeps its result while the TTL controller deletes it.
  const isFinishedJob = getGroupKind(object) === 'Job.batch' && ['healthy', 'failed'].includes(health.state);
  if (!object.metadata.deletionTimestamp || isFinishedJob) return health;
  return { state: 'progressing', message: 'it is being deleted', degraded: true };
}

function assessCondition(object: KubeObject, type: string): HealthStatus {
  const condition = findStatusCondition(object, type);
  if (!condition) return { state: 'progressing', message: `it is not yet ${type}` };
  return condition.status === 'True'
    ? HEALTHY
    : { ...toHealthStatus('progressing', condition), degraded: true };
}

function assessPod(pod: KubeObject): HealthStatus {
  const phase = getValueAt(pod, 'status', 'phase');
  if (phase === 'Failed') return { state: 'failed', message: 'it has failed' };
  return phase === 'Succeeded' ? HEALTHY : assessCondition(pod, 'Ready');
}

function assessCrd(crd: KubeObject): HealthStatus {
  const names = findStatusCondition(crd, 'NamesAccepted');
  return names?.status === 'False' ? toHealthStatus('failed', names) : assessCondition(crd, 'Established');
}

function assessStandardConditions(object: KubeObject, written?: KubeObject): HealthStatus {
  if (isGenerationStale(object, getValueAt(object, 'status', 'observedGeneration'))) return UNOBSERVED;
  for (const [type, healthyStatus] of Object.entries(HEALTHY_CONDITIONS)) {
    const condition = findStatusCondition(object, type);
    if (!condition) continue;
    // A controller need not update a False warning condition, but must update the others for each generation.
    if (condition.status === healthyStatus && healthyStatus === 'False') continue;
    if (isGenerationStale(object, condition.observedGeneration)) return UNOBSERVED;
    if (condition.status === healthyStatus || (healthyStatus === 'False' && condition.status !== 'True'))
      continue;
    return {
      ...toHealthStatus(type === 'Stalled' ? 'failed' : 'progressing', condition),
      degraded: type !== 'Reconciling',
    };
  }
  const cleared = written && hasHealth(written) && !getValueAt(object, 'status', 'conditions');
  return cleared ? UNOBSERVED : HEALTHY;
}
