import { groupBy, formatList, type Refusal } from '#model';
import { getDisplayName, type KubeObject } from '#objects';

/** A live object that is about to change, with what the releases ship for it. */
export interface ChangedObject {
  live: KubeObject;
  shipped: KubeObject[];
}

interface Owner {
  name: string;
  remedy: string;
}

const MANAGED_BY = 'app.kubernetes.io/managed-by';
/** These tools do not reconcile, so they revert nothing. */
const ONE_OFF_TOOLS = new Set(['kubectl', 'kustomize', 'fleetstep']);

/** Rancher's apply library marks what k3s's add-on controller, Fleet and its other controllers write. */
const OBJECT_SET = 'objectset.rio.cattle.io/';
const FLUX_RELEASE = 'helm.toolkit.fluxcd.io/';

const createGitOpsOwner = (name: string): Owner => ({
  name,
  remedy: `Change the version in the source that ${name} syncs, or stop managing the objects with it`,
});

/**
 * Flux and Fleet add their labels with a Helm post-renderer, so the installed revision's manifest has them too. A
 * label or annotation is ignored only if both releases ship it.
 */
function findPostRenderingOwner({ live, shipped }: ChangedObject): Owner | undefined {
  const getMarks = ({ metadata }: KubeObject): Record<string, string> => ({
    ...metadata.annotations,
    ...metadata.labels,
  });
  const marks = getMarks(live);
  const isAdded = (key: string): boolean =>
    key in marks && (shipped.length === 0 || shipped.some((object) => getMarks(object)[key] !== marks[key]));
  const getRemedy = (action: string, prefix: string): string =>
    `${action}, or remove the ${prefix}* labels and annotations if they are stale`;

  if (isAdded(`${FLUX_RELEASE}name`)) {
    const release = [marks[`${FLUX_RELEASE}namespace`], marks[`${FLUX_RELEASE}name`]]
      .filter(Boolean)
      .join('/');
    return {
      name: 'Flux',
      remedy: getRemedy(`Change the chart version in HelmRelease/${release}`, FLUX_RELEASE),
    };
  }
  if (!Object.keys(marks).some((key) => key.startsWith(OBJECT_SET) && isAdded(key))) return undefined;
  const [ownerType, ownerName] = [marks[`${OBJECT_SET}owner-gvk`], marks[`${OBJECT_SET}owner-name`]];
  const kind = ownerType?.replace(/.*Kind=/, '');
  if (kind === 'Addon') {
    const action = 'Upgrade it with the cluster, or change or disable its file in server/manifests';
    return { name: `the k3s or RKE2 add-on ${ownerName}`, remedy: getRemedy(action, OBJECT_SET) };
  }
  const name =
    kind && ownerName ? `${kind}/${ownerName}` : 'Rancher Fleet, k3s or another Rancher controller';
  return { name, remedy: getRemedy('Change the version in the source that it applies', OBJECT_SET) };
}

function findOwner({ live, shipped }: ChangedObject): Owner | undefined {
  // A label or annotation that the release itself ships does not indicate an owner.
  const getAddedValue = (field: 'labels' | 'annotations', key: string): string | undefined => {
    const value = live.metadata[field]?.[key];
    return shipped.some(({ metadata }) => metadata[field]?.[key] === value) ? undefined : value;
  };
  const isWrittenByArgo = live.metadata.managedFields?.some(({ manager }) =>
    /^argocd-(?:application-)?controller$/.test(manager ?? ''),
  );
  const isTracked =
    getAddedValue('annotations', 'argocd.argoproj.io/tracking-id') ??
    getAddedValue('labels', 'argocd.argoproj.io/instance');
  if (isTracked || (isWrittenByArgo && getAddedValue('labels', 'app.kubernetes.io/instance')))
    return createGitOpsOwner('Argo CD');

  const isSuspended = [live.metadata.annotations, live.metadata.labels].some(
    (marks) => marks?.['kustomize.toolkit.fluxcd.io/reconcile'] === 'disabled',
  );
  const isSynced = getAddedValue('labels', 'kustomize.toolkit.fluxcd.io/name') && !isSuspended;
  if (isSynced) return createGitOpsOwner('Flux');
  const postRenderer = findPostRenderingOwner({ live, shipped });
  if (postRenderer) return postRenderer;

  const release = getAddedValue('annotations', 'meta.helm.sh/release-name');
  if (release) return { name: `the Helm release ${release}`, remedy: 'Upgrade it through Helm' };
  const releaseNamespace = getAddedValue('annotations', 'meta.helm.sh/release-namespace');
  if (releaseNamespace)
    return {
      name: `the Helm release in the namespace ${releaseNamespace}`,
      remedy: 'Upgrade it with that release',
    };

  const controller = live.metadata.ownerReferences?.find((owner) => owner.controller);
  if (controller) {
    const name = `${controller.kind}/${controller.name}`;
    return { name, remedy: `Upgrade it through ${name}` };
  }
  if (
    live.metadata.labels?.['addonmanager.kubernetes.io/mode'] === 'Reconcile' &&
    getAddedValue('labels', 'addonmanager.kubernetes.io/mode')
  ) {
    return { name: "the cluster's add-on manager", remedy: 'Upgrade it with the cluster' };
  }
  const manager = getAddedValue('labels', MANAGED_BY);
  if (!manager || ONE_OFF_TOOLS.has(manager.toLowerCase().replace(/-v?\d.*/, ''))) return undefined;
  return {
    name: manager,
    remedy: `Upgrade it through ${manager}, or remove the label ${MANAGED_BY} if it is stale`,
  };
}

/** One refusal for each external manager that would revert the hop's writes. */
export function refuseOtherOwners(touched: ChangedObject[]): Refusal[] {
  const owned = touched.flatMap((entry) => {
    const owner = findOwner(entry);
    return owner ? [{ ...owner, object: getDisplayName(entry.live) }] : [];
  });
  return groupBy(owned, ({ name }) => name).map((entries) => ({
    code: 'managed-elsewhere',
    message: `${formatList(entries.map(({ object }) => object))}: managed by ${entries[0].name}, which would revert what fleetstep writes. ${entries[0].remedy}; or list the objects in the Product's \`ignore\`.`,
  }));
}
