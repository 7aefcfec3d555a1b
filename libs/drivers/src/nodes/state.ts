import type { KubeReader } from '#kube';
import {
  getNodePlanSet,
  isRecord,
  getObjectKey,
  type KubeObject,
  type NodePlan,
  type ObjectIdentity,
  getValueAt,
} from '#objects';
import type { DriverContext } from '../driver.js';
import { CONTROLLER_LABEL, PLAN_LABEL } from './job-spec.js';
import { NODES } from './node.js';

export interface NodesState {
  now: number;
  nodes: KubeObject[];
  /** The live supporting objects and the other objects that the Plans refer to, by key. */
  live: Map<string, KubeObject>;
  /** Pods of a system-upgrade-controller. */
  controllers: KubeObject[];
}

export function toCoreIdentity(kind: string, name: string, namespace?: string): ObjectIdentity {
  return { apiVersion: 'v1', kind, metadata: { name, namespace } };
}

/** Returns the objects that a Plan's pod requires. */
export function getPlanDependencies({ metadata: { namespace }, spec }: NodePlan): ObjectIdentity[] {
  const secrets = (spec.secrets ?? []).filter(({ ignoreUpdates }) => !ignoreUpdates);
  return [
    toCoreIdentity('Namespace', namespace),
    ...(spec.serviceAccountName
      ? [toCoreIdentity('ServiceAccount', spec.serviceAccountName, namespace)]
      : []),
    ...secrets.map(({ name }) => toCoreIdentity('Secret', name, namespace)),
  ];
}

export async function readLiveObjects(
  reader: KubeReader,
  identities: ObjectIdentity[],
): Promise<Map<string, KubeObject>> {
  const distinct = new Map(identities.map((object) => [getObjectKey(object), object]));
  const found = await Promise.all([...distinct.values()].map((object) => reader.get(object)));
  return new Map(found.flatMap((object) => (object ? [[getObjectKey(object), object]] : [])));
}

export async function readState({ reader, part }: DriverContext): Promise<NodesState> {
  const { plans, supportingObjects } = getNodePlanSet(part);
  const [nodes, live, pods] = await Promise.all([
    reader.listAll(NODES),
    readLiveObjects(reader, [...plans.flatMap(getPlanDependencies), ...supportingObjects]),
    reader.listAll({ apiVersion: 'v1', kind: 'Pod', labelSelector: `${CONTROLLER_LABEL},!${PLAN_LABEL}` }),
  ]);
  const controllers = pods.filter((pod) => !isPodFinished(pod));
  return { now: Date.now(), nodes, live, controllers };
}

export function isPodFinished(pod: KubeObject): boolean {
  return ['Succeeded', 'Failed'].includes(String(getValueAt(pod, 'status', 'phase')));
}

/**
 * Returns the desired state of a supporting object. Only Secret and ConfigMap data is updated; keys that are missing or
 * empty in `object` keep their live values. Returns `live` itself if nothing changes.
 */
export function mergeSupportingObject(object: KubeObject, live: KubeObject | undefined): KubeObject {
  if (object.kind !== 'Secret' && object.kind !== 'ConfigMap') return live ?? object;
  const { stringData, ...rest } = object;
  const toRecord = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
  const encoded = Object.entries(toRecord(stringData)).map(([key, text]) => [
    key,
    Buffer.from(String(text)).toString('base64'),
  ]);
  // Line breaks are valid in base64, but the API server does not store them.
  const plain = Object.entries(toRecord(object.data)).map(([key, text]) => [
    key,
    object.kind === 'Secret' ? String(text).replace(/[\r\n]/g, '') : text,
  ]);
  const data: Record<string, unknown> = Object.fromEntries([...plain, ...encoded]);
  if (!live) return { ...rest, data };
  const before = toRecord(live.data);
  const changedEntries = Object.entries(data).filter(
    ([key, value]) => value !== before[key] && (value || !(key in before)),
  );
  return changedEntries.length > 0
    ? { ...live, data: { ...before, ...Object.fromEntries(changedEntries) } }
    : live;
}
