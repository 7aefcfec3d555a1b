import {
  indexByKey,
  describeWriter,
  findVersionField,
  getVersionFields,
  hasForeignManager,
  hasSameVersion,
  type VersionField,
} from '#apply';
import type { KubeReader } from '#kube';
import { RefusalError } from '#model';
import {
  getContainers,
  getDisplayName,
  formatImage,
  getFieldManagers,
  getObjectKey,
  type KubeObject,
  parseImage,
} from '#objects';
import { compareVersions, isVersion } from '#versions';
import { readManifest } from './manifest.js';
import { type HelmHistory, readReleaseRecord, type HelmRevision } from './release-storage.js';

/** Helm's default `--history-max`. Bounds the reads that a permanent local image change adds to each observation. */
const MAX_REVISION_COUNT = 10;

/** A workload in the current revision, and its live counterpart. */
export interface WorkloadPair {
  shipped: KubeObject;
  live: KubeObject;
}

interface ImageOverride extends WorkloadPair {
  /** The image field of `live`. */
  field: VersionField;
}

interface OlderRelease {
  chartVersion: string;
  objects: ReadonlyMap<string, KubeObject>;
}

/**
 * Describes a workload that another client set back to the image of a chart version older than `chartVersion`.
 * Earlier revisions are read only if an image's version differs from the current revision's.
 */
export async function findOutdatedImage(
  reader: KubeReader,
  { current, revisions }: HelmHistory,
  chartVersion: string,
  workloads: WorkloadPair[],
): Promise<string | undefined> {
  const overrides = workloads.flatMap(getImageOverrides);
  if (overrides.length === 0) return undefined;
  const earlier = revisions.filter(
    ({ number, status }) => number < current.number && status === 'superseded',
  );
  for (const revision of earlier.slice(-MAX_REVISION_COUNT).reverse()) {
    const release = await readOlderRelease(reader, revision, chartVersion);
    if (!release) continue;
    for (const override of overrides) {
      const previous = release.objects.get(getObjectKey(override.shipped));
      if (!previous || !hasSameVersion(override.field, findVersionField(previous, override.field))) continue;
      const { live, field } = override;
      const writer = describeWriter(getFieldManagers(live, field.path));
      return `${getDisplayName(live)}: container ${field.container} runs ${getImage(live, field)} of chart version ${release.chartVersion}, set by ${writer}, but the Helm release is at ${chartVersion}. ${describeRemedy(override, previous)}`;
    }
  }
  return undefined;
}

function getImageOverrides({ shipped, live }: WorkloadPair): ImageOverride[] {
  const isContainerMissing = getVersionFields(shipped).some(
    (field) => field.container && !findVersionField(live, field),
  );
  return getVersionFields(live)
    .filter((field) => {
      if (!field.container || !hasForeignManager(live, field)) return false;
      const expected = findVersionField(shipped, field);
      // An additional container is a sidecar, unless it replaces one that the chart has since renamed.
      return expected ? !hasSameVersion(expected, field) : isContainerMissing;
    })
    .map((field) => ({ shipped, live, field }));
}

/** Undefined if `revision` is unreadable, or its chart version is not lower than `currentVersion`. */
async function readOlderRelease(
  reader: KubeReader,
  revision: HelmRevision,
  currentVersion: string,
): Promise<OlderRelease | undefined> {
  try {
    const { version } = (await readReleaseRecord(reader, revision)).chart.metadata;
    if (!isVersion(version) || compareVersions(version, currentVersion) >= 0) return undefined;
    return { chartVersion: version, objects: indexByKey(await readManifest(reader, revision)) };
  } catch (error) {
    if (error instanceof RefusalError) return undefined;
    throw error;
  }
}

function getImage(workload: KubeObject, { container }: VersionField): string | undefined {
  return getContainers(workload).find(({ name }) => name === container)?.image;
}

/** `helm rollback` is not suggested: it would overwrite local changes, such as a mirrored registry. */
function describeRemedy({ shipped, live, field }: ImageOverride, previous: KubeObject): string {
  const target = `${live.kind.toLowerCase()}/${live.metadata.name} --namespace ${live.metadata.namespace}`;
  const undoCommand = `\`kubectl rollout undo ${target}\``;
  const shippedImage = getImage(shipped, field);
  if (!shippedImage) return `Restore the release's pod template with ${undoCommand}`;

  const { repository } = parseImage(getImage(live, field) ?? '');
  const isMirrored = repository !== parseImage(getImage(previous, field) ?? '').repository;
  const image = isMirrored ? formatImage({ ...parseImage(shippedImage), repository }) : shippedImage;
  return `If the last change was ${undoCommand}, run that again. Otherwise run \`kubectl set image ${target} ${field.container}=${image}\` or, to keep the older image, set it in the release's values`;
}
