import { getGroupKind, getApiGroup, type KubeObject, type ObjectIdentity, getValueAt } from '#objects';

type TypeMeta = Pick<ObjectIdentity, 'apiVersion' | 'kind'>;

const createKindPredicate =
  (...kinds: string[]) =>
  (object: TypeMeta): boolean =>
    kinds.includes(getGroupKind(object));

const listRbacKinds = (kind: string): string[] =>
  [kind, `Cluster${kind}`].map((name) => `${name}.rbac.authorization.k8s.io`);

/** Kinds that are never deleted, directly or by garbage collection. */
export const DATA_KINDS = [
  { apiVersion: 'v1', kind: 'Secret', namespaced: true },
  { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespaced: true },
  { apiVersion: 'v1', kind: 'PersistentVolume', namespaced: false },
  { apiVersion: 'v1', kind: 'Namespace', namespaced: false },
  { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', namespaced: false },
];

export const isDataKind = createKindPredicate(...DATA_KINDS.map(getGroupKind));
export const isSecret = createKindPredicate('Secret');
export const isService = createKindPredicate('Service');
export const isNamespace = createKindPredicate('Namespace');
export const isJob = createKindPredicate('Job.batch');
export const isDeployment = createKindPredicate('Deployment.apps');
export const isRole = createKindPredicate(...listRbacKinds('Role'));
export const isBinding = createKindPredicate(...listRbacKinds('RoleBinding'));
export const isCertificate = createKindPredicate('Certificate.cert-manager.io');
export const isApiService = createKindPredicate('APIService.apiregistration.k8s.io');
export const isWebhookConfiguration = createKindPredicate(
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
);

const BUILT_IN_GROUPS = new Set(
  `admissionregistration apiextensions apiregistration authentication authorization certificates coordination
   discovery events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage`
    .split(/\s+/)
    .map((name) => `${name}.k8s.io`),
);

export function isBuiltIn(object: TypeMeta): boolean {
  const group = getApiGroup(object);
  return !group.includes('.') || BUILT_IN_GROUPS.has(group);
}

/** Such objects are deleted before the workloads that serve or finalize them. */
export function dependsOnServers(object: TypeMeta): boolean {
  return isWebhookConfiguration(object) || isApiService(object) || !isBuiltIn(object);
}

/** With the UID of `live`, if that is given. */
export function toIdentity({ apiVersion, kind, metadata }: ObjectIdentity, live?: KubeObject): KubeObject {
  const { name, namespace } = metadata;
  return {
    apiVersion,
    kind,
    metadata: { name, ...(namespace && { namespace }), ...(live && { uid: live.metadata.uid }) },
  };
}

export function buildNamespace(name: string): KubeObject {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
}

/** The `Kind.group` that a CRD defines. */
export function getDefinedKind({ spec }: KubeObject): string {
  return `${getValueAt(spec, 'names', 'kind')}.${getValueAt(spec, 'group')}`;
}

export function getTypeKey({ apiVersion, kind }: TypeMeta): string {
  return `${apiVersion}/${kind}`;
}
