import {
  validateChanges as checkObjects,
  checkPods,
  createAdmissionScopes,
  FORBIDDEN_REMEDY,
  mapConcurrently,
  getTypeKey,
  type Validation,
} from '#apply';
import { type ResourceAttributes, ignoreStatus, type KubeReader } from '#kube';
import { groupBy, formatList, type Refusal } from '#model';
import { getDisplayName, getObjectKey, getValueAt } from '#objects';
import { getHookEvents, type ReleaseName } from './manifest.js';
import type { HelmUpgradeChange } from './prepare.js';

const CUSTOMIZATION = "the Product's `helm.values`";
const UNMANAGED = 'helmcharts.helm.cattle.io/unmanaged';

export async function validateHelmChanges(
  reader: KubeReader,
  changes: HelmUpgradeChange[],
): Promise<Refusal[]> {
  const [first] = changes;
  if (!first) return [];
  return checkObjects(
    reader,
    changes.map(({ objects }) => objects),
    {
      customization: CUSTOMIZATION,
      extraValidations: [
        () =>
          checkPermissions(
            reader,
            changes.filter(({ isDeployed }) => !isDeployed),
          ),
        () => checkHelmController(reader, first.release),
        ...createHookValidations(reader, changes),
      ],
    },
  );
}

/** A hook whose pod is rejected blocks Helm until its timeout, after the CRDs have been written. */
function createHookValidations(reader: KubeReader, changes: HelmUpgradeChange[]): Validation[] {
  const hooks = createAdmissionScopes(changes.map(({ objects }) => objects)).flatMap((scope, index) => {
    const { isDeployed, base } = changes[index] ?? {};
    const event = base === 0 && index === 0 ? '-install' : '-upgrade';
    return scope.change.validation.siblingObjects
      .filter((object) => !isDeployed && getHookEvents(object)?.includes(event))
      .map((after) => ({ edit: { after }, scope }));
  });
  return groupBy(hooks, ({ edit }) => getObjectKey(edit.after)).map(
    (hookVersions) => () => checkPods(reader, hookVersions, { customization: CUSTOMIZATION }),
  );
}

/** The helm-controller of k3s and RKE2 does not label a release, but names it after its HelmChart. */
async function checkHelmController(reader: KubeReader, { name, namespace }: ReleaseName): Promise<Refusal[]> {
  const query = { apiVersion: 'helm.cattle.io/v1', kind: 'HelmChart', name };
  const charts = (await reader.listAll(query).catch(ignoreStatus(403))) ?? [];
  return charts
    .filter(
      (chart) => (getValueAt(chart, 'spec', 'targetNamespace') || chart.metadata.namespace) === namespace,
    )
    .filter(({ metadata }) => metadata.annotations?.[UNMANAGED] === undefined)
    .map((chart) => ({
      code: 'managed-elsewhere',
      message: `The Helm release ${namespace}/${name}: managed by ${getDisplayName(chart)}, whose controller would revert fleetstep's changes. Change its spec.version, or add the annotation ${UNMANAGED}.`,
    }));
}

/** Helm stores its revisions in Secrets, and patches every object of a release, even an unchanged one. */
async function checkPermissions(reader: KubeReader, changes: HelmUpgradeChange[]): Promise<Refusal[]> {
  const namespace = changes[0]?.release.namespace;
  if (!namespace) return [];
  const kinds = groupBy(
    changes.flatMap(({ managed }) => managed),
    (object) => `${getTypeKey(object)}/${object.metadata.namespace}`,
  );
  const patches = await mapConcurrently(kinds, async ([object]): Promise<ResourceAttributes[]> => {
    const resource = await reader.resource(object);
    const { namespace: objectNamespace } = object.metadata;
    return resource
      ? [{ verb: 'patch', group: resource.group, resource: resource.plural, namespace: objectNamespace }]
      : [];
  });
  const records = ['create', 'update', 'patch'].map((verb) => ({
    verb,
    group: '',
    resource: 'secrets',
    namespace,
  }));
  const denied = await reader.findDeniedAccess<ResourceAttributes>([...records, ...patches.flat()]);
  const missingPermissions = denied.map(
    (permission) =>
      `${permission.verb} ${permission.resource}${permission.namespace ? ` in ${permission.namespace}` : ''}`,
  );
  if (missingPermissions.length === 0) return [];
  const message = `The cluster's credential may not ${formatList([...new Set(missingPermissions)])}, which Helm needs. ${FORBIDDEN_REMEDY}`;
  return [{ code: 'forbidden', message }];
}
