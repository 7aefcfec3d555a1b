import { createAcceptableRefusal, formatList, type Refusal } from '#model';
import {
  getContainers,
  getDisplayName,
  getObjectKey,
  type KubeObject,
  getPodSpec,
  getRecordsAt,
  getValueAt,
} from '#objects';
import { type ObjectMap, selectLiveObjects } from '../collections.js';
import type { PrepareContext } from './context.js';

/** A volume that is backed by a PersistentVolumeClaim, or by one for each replica. */
interface ClaimVolume {
  volumeName: string;
  /** For a claim template, the claim of the first replica. */
  claimName: string;
}

/** Refuses a hop after which a workload, or its successor, no longer mounts the claim that has its data. */
export function refuseAbandonedClaims(context: PrepareContext, after: ObjectMap): Refusal[] {
  const { base, next, live, hop } = context;
  return selectLiveObjects(base, live).flatMap((workload) => {
    const volumes = listClaimVolumes(workload);
    if (volumes.length === 0) return [];
    const successors = findSuccessors(context, workload, selectLiveObjects(next, after));
    const claimNames = new Set(
      successors
        .filter(({ metadata }) => metadata.namespace === workload.metadata.namespace)
        .flatMap((successor) => listClaimVolumes(successor).map(({ claimName }) => claimName)),
    );
    const unmounted = volumes.filter(({ claimName }) => !claimNames.has(claimName));
    const successor = successors.find((object) =>
      unmounted.some((volume) => isReplaced(workload, volume, object)),
    );
    if (!successor) return [];
    const subject =
      getObjectKey(successor) === getObjectKey(workload)
        ? 'it'
        : `its successor, ${getDisplayName(successor)},`;
    return createAcceptableRefusal(
      { code: 'data-loss', object: getDisplayName(workload) },
      `${getDisplayName(workload)} has data in the claim ${formatList(unmounted.map(({ claimName }) => claimName))}, and in ${hop.to} ${subject} starts on another volume. The old claims are not deleted. Copy their data to the new claims first, or keep the old names with \`patches\` or \`helm.values\`.`,
    );
  });
}

function listClaimVolumes(workload: KubeObject): ClaimVolume[] {
  const templated = getRecordsAt(workload, 'spec', 'volumeClaimTemplates').map((template) => {
    const volumeName = String(getValueAt(template, 'metadata', 'name'));
    return { volumeName, claimName: `${volumeName}-${workload.metadata.name}-0` };
  });
  const named = getRecordsAt(getPodSpec(workload), 'volumes').flatMap((volume) => {
    const claimName = getValueAt(volume, 'persistentVolumeClaim', 'claimName');
    return typeof claimName === 'string' ? [{ volumeName: String(volume.name), claimName }] : [];
  });
  return [...templated, ...named];
}

/** The workload itself, else its renamed form, else every workload that the hop adds and that has claims. */
function findSuccessors(
  { base, renames }: PrepareContext,
  workload: KubeObject,
  owned: KubeObject[],
): KubeObject[] {
  const isSuccessor = (object: KubeObject): boolean =>
    getObjectKey(renames.get(getObjectKey(object))?.from ?? object) === getObjectKey(workload);
  const successors = owned.filter(isSuccessor);
  if (successors.length > 0) return successors;
  // A rename that also changes the image or the command is not detected, and loses the same data.
  return owned.filter(
    (object) =>
      !base.has(getObjectKey(object)) &&
      !renames.has(getObjectKey(object)) &&
      listClaimVolumes(object).length > 0,
  );
}

/** False if the release only stops using the volume: `successor` has no new claim and no replacement mount. */
function isReplaced(workload: KubeObject, { volumeName }: ClaimVolume, successor: KubeObject): boolean {
  const listMounts = (object: KubeObject): Record<string, unknown>[] =>
    getContainers(object).flatMap((container) => getRecordsAt(container, 'volumeMounts'));
  const mountPaths = listMounts(workload).flatMap(({ name, mountPath }) =>
    name === volumeName ? [mountPath] : [],
  );
  const isSameNamespace = successor.metadata.namespace === workload.metadata.namespace;
  const oldClaimNames = isSameNamespace ? listClaimVolumes(workload).map(({ claimName }) => claimName) : [];
  return (
    listClaimVolumes(successor).some(({ claimName }) => !oldClaimNames.includes(claimName)) ||
    listMounts(successor).some(({ name, mountPath }) => name === volumeName || mountPaths.includes(mountPath))
  );
}
