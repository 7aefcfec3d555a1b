import { getGroupKind, getApiGroup, isCrd, type KubeObject, getValueAt } from '../object.js';
import type { JsonPath } from '../templates/map-strings.js';
import { mapTemplateStrings, type ObjectTemplate } from '../templates/template.js';
import { remapServiceHosts } from './services.js';

export interface NamespaceOptions {
  /** The namespace of objects that specify none. */
  namespace: string;
  /** Maps each namespace of the release to the one that the cluster uses. */
  namespaceMapping?: Record<string, string>;
  /** The scope from API discovery. Not needed for built-in kinds or those of the release's CRDs. */
  isNamespaced?: (object: KubeObject) => boolean | undefined;
}

const CLUSTER_SCOPED = new Set(
  Object.entries({
    '': 'Namespace Node PersistentVolume',
    'admissionregistration.k8s.io':
      'MutatingWebhookConfiguration ValidatingWebhookConfiguration MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding',
    'apiextensions.k8s.io': 'CustomResourceDefinition',
    'apiregistration.k8s.io': 'APIService',
    'certificates.k8s.io': 'CertificateSigningRequest ClusterTrustBundle',
    'flowcontrol.apiserver.k8s.io': 'FlowSchema PriorityLevelConfiguration',
    'networking.k8s.io': 'IngressClass IPAddress ServiceCIDR',
    'node.k8s.io': 'RuntimeClass',
    policy: 'PodSecurityPolicy',
    'rbac.authorization.k8s.io': 'ClusterRole ClusterRoleBinding',
    'resource.k8s.io': 'DeviceClass ResourceSlice',
    'scheduling.k8s.io': 'PriorityClass',
    'storage.k8s.io': 'CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass',
  }).flatMap(([group, kinds]) => kinds.split(' ').map((kind) => (group ? `${kind}.${group}` : kind))),
);

/** Sets each object's namespace for one cluster, and updates the references to it. */
export function assignNamespaces(
  templates: ObjectTemplate[],
  { namespace, namespaceMapping = {}, isNamespaced }: NamespaceOptions,
): ObjectTemplate[] {
  const scopes = new Map(
    templates
      .map(({ object }) => object)
      .filter(isCrd)
      .map((crd) => [
        `${getValueAt(crd, 'spec', 'names', 'kind')}.${getValueAt(crd, 'spec', 'group')}`,
        getValueAt(crd, 'spec', 'scope') !== 'Cluster',
      ]),
  );
  const hasMapping = Object.entries(namespaceMapping).some(([from, to]) => from !== to);

  const assignNamespace = (template: ObjectTemplate): ObjectTemplate => {
    const kind = getGroupKind(template.object);
    const namespaced =
      !CLUSTER_SCOPED.has(kind) && (scopes.get(kind) ?? isNamespaced?.(template.object) ?? true);
    const assigned = withNamespace(
      template.object,
      namespaced ? template.object.metadata.namespace || namespace : undefined,
    );
    const object = hasMapping ? remapNamespaces(assigned, namespaceMapping) : assigned;
    const unpatched = template.unpatched && assignNamespace(template.unpatched);
    return object === template.object && unpatched === template.unpatched
      ? template
      : { ...template, object, unpatched };
  };
  return templates.map(assignNamespace);
}

function withNamespace(object: KubeObject, namespace: string | undefined): KubeObject {
  const { namespace: current, ...metadata } = object.metadata;
  if (current === namespace) return object;
  return { ...object, metadata: namespace === undefined ? metadata : { ...metadata, namespace } };
}

function remapNamespaces(object: KubeObject, namespaceMapping: Record<string, string>): KubeObject {
  const mapNamespace = (namespace: string): string =>
    (getValueAt(namespaceMapping, namespace) as string | undefined) ?? namespace;
  return mapTemplateStrings(object, (text, path, isKey) => {
    if (isKey) return text;
    if (isNamespaceField(object, path)) return mapNamespace(text);
    if (/\/inject-ca-from(?:-secret)?$/.test(String(path.at(-1))))
      return text.replace(/^[^/]+(?=\/)/, mapNamespace);
    if (path[0] === 'subjects') return text.replace(/(?<=^system:serviceaccounts?:)[^:]+/, mapNamespace);
    return remapServiceHosts(text, (_service, namespace) => mapNamespace(namespace));
  });
}

function isNamespaceField(object: KubeObject, path: JsonPath): boolean {
  const [parent, field] = path.slice(-2);
  if (field === 'kubernetes.io/metadata.name') return true;
  if (field === 'name') return object.kind === 'Namespace' && getApiGroup(object) === '' && path.length === 2;
  return (
    field === 'namespace' && !/^(?:data|stringData|labels|matchLabels|annotations)$/.test(String(parent))
  );
}
