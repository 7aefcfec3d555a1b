import { groupBy, formatList, type Refusal } from '#model';
import {
  getContainers,
  getDisplayName,
  getApiGroup,
  isCrd,
  getObjectKey,
  type KubeObject,
  getPodSpec,
  getRecordsAt,
  getValueAt,
} from '#objects';
import type { ObjectChange, MissingDependency } from '../change-set.js';
import { isBuiltIn, isJob, isNamespace, isRole, isService, buildNamespace, getTypeKey } from '../kinds.js';
import { buildCoreIdentity, listPodReferences, getReferencedKeys } from './references.js';

/** Kubernetes creates these in every namespace. */
const DEFAULT_OBJECTS = new Set(['ServiceAccount/default', 'ConfigMap/kube-root-ca.crt']);

/** The keys of the Secrets that this object may generate at run time. */
export function listGeneratedSecretKeys(object: KubeObject): string[] {
  return listGeneratedSecretNames(object).map((name) =>
    getObjectKey(buildCoreIdentity('Secret', name, object.metadata.namespace)),
  );
}

function listGeneratedSecretNames(object: KubeObject): unknown[] {
  if (isService(object)) return Object.values(object.metadata.annotations ?? {});
  if (!isBuiltIn(object)) {
    const named = getValueAt(object, 'spec', 'secretName') ?? getValueAt(object, 'spec', 'target', 'name');
    return [named ?? (object.kind.endsWith('Secret') ? object.metadata.name : [])].flat();
  }
  if (isRole(object)) {
    const rules = getRecordsAt(object, 'rules').filter(({ resources }) =>
      [resources].flat().includes('secrets'),
    );
    const creates = rules.some(({ verbs }) => [verbs].flat().includes('create'));
    return creates ? rules.flatMap(({ resourceNames }) => resourceNames ?? []) : [];
  }
  // A Job that generates a certificate takes the Secret's name as an argument.
  const containers = isJob(object)
    ? getContainers(object)
    : getRecordsAt(getPodSpec(object), 'initContainers');
  return containers.flatMap(({ command, args }) =>
    [command ?? [], args ?? []].flat().join(' ').split(/[\s=]/),
  );
}

/** The objects that the written workloads newly require, and that `provided` neither contains nor generates. */
export function findMissingDependencies(edits: ObjectChange[], provided: KubeObject[]): MissingDependency[] {
  const keys = new Set(provided.map(getObjectKey));
  const needs = edits.flatMap(({ before, after }) => {
    const required = listPodReferences(after).filter(({ optional }) => !optional);
    const old = getReferencedKeys(required.length > 0 && before ? [before] : []);
    return required
      .map(({ object }) => ({ object, by: getDisplayName(after) }))
      .filter(({ object }) => !old.has(getObjectKey(object)) && !keys.has(getObjectKey(object)))
      .filter(({ object }) => !DEFAULT_OBJECTS.has(`${object.kind}/${object.metadata.name}`));
  });
  const generated = new Set(needs.length > 0 ? provided.flatMap(listGeneratedSecretKeys) : []);
  return needs.filter(({ object }) => !generated.has(getObjectKey(object)));
}

/** The namespaces of new objects, except those that an object in `existing` proves to exist. */
export function findMissingNamespaces(
  edits: Omit<ObjectChange, 'stage'>[],
  existing: KubeObject[],
): MissingDependency[] {
  const known = new Set(
    existing.map((object) => (isNamespace(object) ? object.metadata.name : object.metadata.namespace)),
  );
  return edits.flatMap(({ before, after }) => {
    const { namespace } = after.metadata;
    return before || !namespace || known.has(namespace)
      ? []
      : [{ object: buildNamespace(namespace), by: getDisplayName(after) }];
  });
}

/** The `apiVersion/kind` that the CRDs among these objects serve. */
export function listDefinedTypes(objects: KubeObject[]): string[] {
  return objects.filter(isCrd).flatMap((crd) =>
    getRecordsAt(crd, 'spec', 'versions')
      .filter(({ served }) => served)
      .map(
        ({ name }) =>
          `${getValueAt(crd, 'spec', 'group')}/${name}/${getValueAt(crd, 'spec', 'names', 'kind')}`,
      ),
  );
}

export function refuseUnserved(
  written: KubeObject[],
  served: ReadonlySet<string>,
  version: string,
): Refusal[] {
  const unserved = written.filter((object) => !served.has(getTypeKey(object)));
  return groupBy(unserved, getTypeKey).map((objects): Refusal => {
    const [{ apiVersion, kind }] = objects;
    const cause = `${formatList(objects.map(getDisplayName))}: ${version} uses ${kind} in ${apiVersion}, which`;
    return isBuiltIn(objects[0])
      ? {
          code: 'incompatible',
          message: `${cause} this version of Kubernetes does not serve. Choose a release that supports it, or add ${kind}/* to the Product's \`ignore\`.`,
        }
      : {
          code: 'missing-dependency',
          message: `${cause} the cluster does not serve. Install or upgrade what provides ${getApiGroup(objects[0])}, or add ${kind}/* to the Product's \`ignore\`.`,
        };
  });
}
