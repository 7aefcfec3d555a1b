import { indexBy } from '#model';
import {
  getContainers,
  getObjectKey,
  isCrd,
  isRecord,
  type KubeObject,
  type ObjectIdentity,
  getPodSpec,
  getRecordsAt,
  getValueAt,
  toWritable,
} from '#objects';
import { isApiService, isBinding, isService, isWebhookConfiguration } from '../kinds.js';
import { getPodLabels, listRequiredLabels, createLabelMatcher } from '../selectors.js';

export interface ObjectDependency {
  object: ObjectIdentity;
  /** The pod starts without it. */
  optional: boolean;
}

export function buildCoreIdentity(kind: string, name: unknown, namespace: unknown): ObjectIdentity {
  return {
    apiVersion: 'v1',
    kind,
    metadata: { name: String(name), namespace: namespace as string | undefined },
  };
}

/** The Secrets, ConfigMaps, claims and ServiceAccount that the object's pods use. */
export function listPodReferences(workload: KubeObject): ObjectDependency[] {
  const spec = getPodSpec(workload);
  if (!spec) return [];
  const references: ObjectDependency[] = [];
  const add = (kind: string, source: unknown, nameField = 'name', optional = false): void => {
    const name = getValueAt(source, nameField);
    if (!name) return;
    const object = buildCoreIdentity(kind, name, workload.metadata.namespace);
    references.push({ object, optional: optional || getValueAt(source, 'optional') === true });
  };
  add('ServiceAccount', spec, 'serviceAccountName');
  for (const secret of getRecordsAt(spec, 'imagePullSecrets')) add('Secret', secret, 'name', true);
  for (const volume of getRecordsAt(spec, 'volumes')) {
    add('Secret', volume.secret, 'secretName');
    add('ConfigMap', volume.configMap);
    add('PersistentVolumeClaim', volume.persistentVolumeClaim, 'claimName');
    for (const source of getRecordsAt(volume, 'projected', 'sources')) {
      add('Secret', source.secret);
      add('ConfigMap', source.configMap);
    }
  }
  for (const container of getContainers(workload)) {
    for (const { valueFrom } of getRecordsAt(container, 'env')) {
      add('Secret', getValueAt(valueFrom, 'secretKeyRef'));
      add('ConfigMap', getValueAt(valueFrom, 'configMapKeyRef'));
    }
    for (const source of getRecordsAt(container, 'envFrom')) {
      add('Secret', source.secretRef);
      add('ConfigMap', source.configMapRef);
    }
  }
  return references;
}

/** Data that a container reads once, when it starts. */
export interface StartupInput {
  /** A ConfigMap or a Secret. */
  object: ObjectIdentity;
  /** Undefined for all of its keys. */
  dataKey?: string;
}

/** What the workload reads through `env`, `envFrom` and `subPath` mounts. The kubelet refreshes none of them. */
export function listStartupInputs(workload: KubeObject): StartupInput[] {
  const inputs: StartupInput[] = [];
  const add = (kind: string, source: unknown, dataKey: unknown): void => {
    const name = getValueAt(source, 'name') ?? getValueAt(source, 'secretName');
    if (name)
      inputs.push({
        object: buildCoreIdentity(kind, name, workload.metadata.namespace),
        dataKey: dataKey as string | undefined,
      });
  };
  const addMounted = (kind: string, source: unknown, subPath: unknown): void => {
    const items = getRecordsAt(source, 'items');
    if (items.length === 0) add(kind, source, subPath);
    for (const { key, path } of items)
      if (!subPath || `${path}/`.startsWith(`${subPath}/`)) add(kind, source, key);
  };
  const volumes = getRecordsAt(getPodSpec(workload), 'volumes');
  for (const container of getContainers(workload)) {
    for (const { valueFrom } of getRecordsAt(container, 'env')) {
      add('Secret', getValueAt(valueFrom, 'secretKeyRef'), getValueAt(valueFrom, 'secretKeyRef', 'key'));
      add(
        'ConfigMap',
        getValueAt(valueFrom, 'configMapKeyRef'),
        getValueAt(valueFrom, 'configMapKeyRef', 'key'),
      );
    }
    for (const source of getRecordsAt(container, 'envFrom')) {
      add('Secret', source.secretRef, undefined);
      add('ConfigMap', source.configMapRef, undefined);
    }
    for (const { name, subPath, subPathExpr } of getRecordsAt(container, 'volumeMounts')) {
      const volume =
        subPath || subPathExpr ? volumes.find((candidate) => candidate.name === name) : undefined;
      for (const source of volume ? [volume, ...getRecordsAt(volume, 'projected', 'sources')] : []) {
        addMounted('Secret', source.secret, subPath);
        addMounted('ConfigMap', source.configMap, subPath);
      }
    }
  }
  return inputs;
}

/** The Services that the API server calls because of this object. */
export function listCalledServices(object: KubeObject): ObjectIdentity[] {
  const clients = [
    ...(isWebhookConfiguration(object)
      ? getRecordsAt(object, 'webhooks').map(({ clientConfig }) => clientConfig)
      : []),
    isCrd(object) && getValueAt(object, 'spec', 'conversion', 'webhook', 'clientConfig'),
    isApiService(object) && object.spec,
  ];
  return clients.filter(isRecord).flatMap(({ service, url }) => {
    if (isRecord(service)) return [buildCoreIdentity('Service', service.name, service.namespace)];
    const [, name, namespace] = /^https:\/\/([^./]+)\.([^./]+)\.svc\b/.exec(String(url)) ?? [];
    return name ? [buildCoreIdentity('Service', name, namespace)] : [];
  });
}

/** Returns a function that finds the workloads that a Service, disruption budget or network policy selects. */
export function createWorkloadSelector(
  objects: Iterable<KubeObject>,
): (selecting: KubeObject) => KubeObject[] {
  const labeled = [...objects].flatMap((workload) => {
    const labels = getPodLabels(workload);
    const labelPairs = labels ? ['', ...Object.entries(labels).map((label) => label.join('='))] : [];
    return labelPairs.map((labelPair) => ({
      workload,
      place: `${workload.metadata.namespace}/${labelPair}`,
    }));
  });
  const index = indexBy(labeled, ({ place }) => place);
  return (selecting) => {
    if (getPodSpec(selecting)) return [];
    const selector =
      getValueAt(selecting, 'spec', 'selector') ?? getValueAt(selecting, 'spec', 'podSelector');
    if (!selector) return [];
    const matchesLabels = createLabelMatcher(selector);
    // Only the workloads that have the rarest of the required labels need be tried.
    const labelPairs = ['', ...listRequiredLabels(selector)];
    const [fewest = []] = labelPairs
      .map((labelPair) => index.get(`${selecting.metadata.namespace}/${labelPair}`) ?? [])
      .sort((a, b) => a.length - b.length);
    return fewest.map(({ workload }) => workload).filter((workload) => matchesLabels(getPodLabels(workload)));
  };
}

export function getReferencedKeys(workloads: Iterable<KubeObject>): Set<string> {
  return new Set([...workloads].flatMap(listPodReferences).map(({ object }) => getObjectKey(object)));
}

/** The keys of the dependencies of `workloads`: their pods' references, and the RBAC and Services in `candidates`. */
export function findDependencyKeys(workloads: KubeObject[], candidates: KubeObject[]): Set<string> {
  const keys = getReferencedKeys(workloads);
  const select = createWorkloadSelector(workloads);
  for (const object of candidates) {
    if (isService(object) && select(object).length > 0) keys.add(getObjectKey(object));
    if (isBinding(object) && listSubjectKeys(object).some((subject) => keys.has(subject)))
      keys.add(getObjectKey(object)).add(getObjectKey(getBoundRole(object)));
  }
  return keys;
}

export function getBoundRole(binding: KubeObject): ObjectIdentity {
  const [kind = '', name = ''] = ['kind', 'name'].map((field) =>
    String(getValueAt(binding, 'roleRef', field)),
  );
  const namespace = kind === 'Role' ? binding.metadata.namespace : undefined;
  return { apiVersion: binding.apiVersion, kind, metadata: { name, namespace } };
}

export function listSubjectKeys(binding: KubeObject): string[] {
  return getRecordsAt(binding, 'subjects').map(({ kind, name, namespace }) =>
    getObjectKey(buildCoreIdentity(String(kind), name, namespace ?? binding.metadata.namespace)),
  );
}

/** The data of a ConfigMap or Secret, by data key. */
export function getConfigData(object: KubeObject | undefined): object {
  return object ? { ...(toWritable(object).data as object), ...(object.binaryData as object) } : {};
}
