import { indexBy } from '#model';
import {
  type Container,
  isWorkload,
  getObjectKey,
  type KubeObject,
  LAST_APPLIED,
  parseImage,
  getPodSpec,
  getRecordsAt,
  getValueAt,
  toWritable,
} from '#objects';
import type { ObjectMap } from '../collections.js';
import { getConfigData, getReferencedKeys } from './references.js';

export interface WorkloadRename {
  /** The object as the installed release has it. */
  from: KubeObject;
  /** The result of `convert(from)`. */
  base: KubeObject;
  /** Returns `object` with the names and kind of its successor, so that the two can be merged. */
  convert(object: KubeObject): KubeObject;
  /** False for a path of `from` that `convert` discards. */
  isCarriedOver(path: string): boolean;
}

/** Annotations that describe one stored object, and must not be copied to another. */
const INSTANCE_ANNOTATIONS = new Set([
  LAST_APPLIED,
  'deployment.kubernetes.io/revision',
  'deprecated.daemonset.template.generation',
]);

/** The workloads, ConfigMaps and Secrets that `next` renames, by their new keys. */
export function findRenames(base: ObjectMap, next: ObjectMap): Map<string, WorkloadRename> {
  const workloads = findWorkloadRenames(base, next);
  return new Map([...workloads, ...findConfigurationRenames(base, next, workloads)]);
}

/** Equal for workloads whose main containers run the same executables. */
export function getExecutableKey(workload: KubeObject): string {
  return JSON.stringify(getMainContainers(workload).map(getExecutable).sort());
}

/** By key, each added workload that runs the same executables as a dropped one, if the match is unique. */
function findWorkloadRenames(base: ObjectMap, next: ObjectMap): Map<string, WorkloadRename> {
  const selectExclusive = (objects: ObjectMap, others: ObjectMap): ReturnType<typeof indexBy<KubeObject>> =>
    indexBy(
      objects.entries().flatMap(([key, object]) => (!others.has(key) && isWorkload(object) ? [object] : [])),
      (object) => `${object.metadata.namespace}/${getExecutableKey(object)}`,
    );
  const dropped = selectExclusive(base, next);
  const renames = new Map<string, WorkloadRename>();
  for (const [executableKey, [to, ...duplicates]] of dropped.size > 0 ? selectExclusive(next, base) : []) {
    const [from, ...others] = dropped.get(executableKey) ?? [];
    if (from && duplicates.length + others.length === 0)
      renames.set(getObjectKey(to), {
        from,
        base: convertWorkload(from, from, to),
        convert: (object) => convertWorkload(object, from, to),
        isCarriedOver: (path) =>
          from.kind === to.kind || /^(?:metadata|spec\.(?:template|replicas))\b/.test(path),
      });
  }
  return renames;
}

/**
 * A workload switches from a dropped ConfigMap or Secret to an added one that shares a data key with it.
 * Services are left out: a successor would get other addresses, so their local changes cannot be carried over.
 */
function findConfigurationRenames(
  base: ObjectMap,
  next: ObjectMap,
  workloads: ReadonlyMap<string, WorkloadRename>,
): Map<string, WorkloadRename> {
  const listExclusive = (
    workload: KubeObject | undefined,
    release: ObjectMap,
    other: ObjectMap,
  ): KubeObject[] =>
    [...getReferencedKeys(workload ? [workload] : [])].flatMap((key) =>
      other.has(key) ? [] : (release.get(key) ?? []),
    );
  const candidates = [...next].flatMap(([key, workload]) => {
    const added = listExclusive(workload, next, base);
    const dropped =
      added.length > 0 ? listExclusive(workloads.get(key)?.from ?? base.get(key), base, next) : [];
    return dropped.flatMap((from) =>
      added.filter((to) => hasCommonData(from, to)).map((to) => ({ from, to })),
    );
  });
  const unambiguous = candidates.filter(({ from, to }) =>
    candidates.every((other) => (other.from === from) === (other.to === to)),
  );
  return new Map(
    unambiguous.map(({ from, to }) => {
      const rename = (object: KubeObject): KubeObject => ({
        ...toWritable(object),
        metadata: convertMetadata(object, to),
      });
      return [getObjectKey(to), { from, base: rename(from), convert: rename, isCarriedOver: () => true }];
    }),
  );
}

function hasCommonData(from: KubeObject, to: KubeObject): boolean {
  if (from.kind !== to.kind || from.type !== to.type) return false;
  const [oldKeys = [], newKeys = []] = [from, to].map((object) => Object.keys(getConfigData(object)));
  // An empty ConfigMap is for the user's settings. An empty Secret is for a controller to fill.
  const isEmptyConfigMap = from.kind === 'ConfigMap' && oldKeys.length + newKeys.length === 0;
  return isEmptyConfigMap || oldKeys.some((key) => newKeys.includes(key));
}

function convertMetadata(
  { metadata: { labels, annotations = {} } }: KubeObject,
  to: KubeObject,
): KubeObject['metadata'] {
  return {
    name: to.metadata.name,
    namespace: to.metadata.namespace,
    labels,
    annotations: Object.fromEntries(
      Object.entries(annotations).filter(([key]) => !INSTANCE_ANNOTATIONS.has(key)),
    ),
  };
}

function getMainContainers(workload: KubeObject): Container[] {
  return getRecordsAt(getPodSpec(workload), 'containers') as Container[];
}

/** An image may contain many executables, so the arguments before the first flag are included. */
function getExecutable({ image = '', command, args }: Container): string {
  const words = [command ?? [], args ?? []].flat().map(String);
  const firstFlag = words.findIndex((word) => word.startsWith('-'));
  return [parseImage(image).repository, ...(firstFlag < 0 ? words : words.slice(0, firstFlag))].join(' ');
}

function convertWorkload(object: KubeObject, from: KubeObject, to: KubeObject): KubeObject {
  const template = structuredClone(getValueAt(object, 'spec', 'template'));
  const names = mapContainerNames(from, to);
  for (const container of getRecordsAt(template, 'spec', 'containers'))
    container.name = names.get(String(container.name)) ?? container.name;
  // The kinds share only the pod template and, except for a DaemonSet, `replicas`.
  const replicas = to.kind === 'DaemonSet' ? undefined : getValueAt(object, 'spec', 'replicas');
  const spec = object.kind === to.kind ? (object.spec as object) : { ...(to.spec as object), replicas };
  return {
    apiVersion: to.apiVersion,
    kind: to.kind,
    metadata: convertMetadata(object, to),
    spec: { ...spec, template },
  };
}

/** A container is often named after its workload, and renamed with it. */
function mapContainerNames(from: KubeObject, to: KubeObject): Map<string, string> {
  const selectExclusive = (one: KubeObject, other: KubeObject): Container[] =>
    getMainContainers(one).filter(
      ({ name }) => !getMainContainers(other).some((candidate) => candidate.name === name),
    );
  const added = indexBy(selectExclusive(to, from), getExecutable);
  return new Map(
    selectExclusive(from, to).map((old) => [
      old.name,
      added.get(getExecutable(old))?.shift()?.name ?? old.name,
    ]),
  );
}
