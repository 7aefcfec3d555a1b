import {
  indexByKey,
  describeVersionChange,
  describeWriter,
  fetchLive,
  findVersionField,
  getVersionFields,
  getWrittenVersionFields,
  hasForeignManager,
  hasSameVersion,
  observeHealth,
  probePart,
} from '#apply';
import {
  getDisplayName,
  getFieldManagers,
  isWorkload,
  getObjectKey,
  type KubeObject,
  type ObjectTemplate,
} from '#objects';
import { isVersion } from '#versions';
import type { HopFailure, PartObservation, DriverContext } from '../driver.js';
import { isPlaceholder, isSameVersion } from './chart.js';
import { readManifest } from './manifest.js';
import { findOutdatedImage } from './outdated-images.js';
import { toObjectTemplates } from './render.js';
import { type HelmHistory, readReleaseRecord } from './release-storage.js';

interface ReleaseObjects {
  templates: ObjectTemplate[];
  /** The live workloads, by key. */
  workloads: Map<string, KubeObject>;
}

export async function observeRelease(
  driverContext: DriverContext,
  history: HelmHistory,
): Promise<PartObservation> {
  const { current } = history;
  const { version } = (await readReleaseRecord(driverContext.reader, current)).chart.metadata;
  const isKnown = isVersion(version) && !isPlaceholder(version);
  const subject = `The Helm release ${current.namespace}/${current.name}`;
  const { templates, workloads } = await readReleaseObjects(driverContext, history);
  const pairs = templates.flatMap(({ object: shipped }) => {
    const live = workloads.get(getObjectKey(shipped));
    return live ? [{ shipped, live }] : [];
  });
  // The chart version is only Helm's record. It does not change when a workload is reverted without Helm.
  const outdatedImage = isKnown && (await findOutdatedImage(driverContext.reader, history, version, pairs));
  return {
    installed: true,
    versions: isKnown ? [version] : [],
    ...(!isKnown && {
      unreadable: `${subject} has the chart version ${version}, which identifies no release`,
    }),
    health: outdatedImage
      ? { state: 'degraded', message: outdatedImage }
      : await observeHealth(driverContext.reader, [...workloads.values()], templates),
  };
}

export async function probeRelease(
  driverContext: DriverContext,
  history: HelmHistory,
  sinceMs: number,
  version: string,
): Promise<HopFailure | undefined> {
  const objects = await readReleaseObjects(driverContext, history);
  return (
    (await findRevert(driverContext, history, version, objects)) ??
    probePart(driverContext.reader, [...objects.workloads.values()], objects.templates, sinceMs)
  );
}

/** Finds a change of the release's chart version, or a change of a workload's version outside Helm. */
export async function findRevert(
  driverContext: DriverContext,
  history: HelmHistory,
  version: string,
  objects?: ReleaseObjects,
): Promise<HopFailure | undefined> {
  const { current } = history;
  const actual = (await readReleaseRecord(driverContext.reader, current)).chart.metadata.version;
  if (!isSameVersion(actual, version)) {
    const writer = describeWriter(getFieldManagers(current.secret, ['data']));
    return {
      reason: `The Helm release ${current.namespace}/${current.name} was reverted or replaced by ${writer}: revision ${current.number} has the chart version ${actual}, expected ${version}`,
    };
  }
  const { templates, workloads } = objects ?? (await readReleaseObjects(driverContext, history));
  for (const { object } of templates.filter((template) => isWorkload(template.object))) {
    const live = workloads.get(getObjectKey(object));
    const message = live
      ? await findWorkloadRevert(driverContext, history, object, live)
      : 'it has been deleted';
    if (message) return { reason: `${getDisplayName(object)}: ${message}` };
  }
  return undefined;
}

/** A local change that the upgrade kept predates the revision, or is to a field that the revision did not change. */
async function findWorkloadRevert(
  { reader }: DriverContext,
  { current, revisions }: HelmHistory,
  shipped: KubeObject,
  live: KubeObject,
): Promise<string | undefined> {
  const revisionCreatedMs = Date.parse(current.secret.metadata.creationTimestamp ?? '');
  const replaced = getVersionFields(shipped).filter(
    (field) =>
      !hasSameVersion(field, findVersionField(live, field)) &&
      hasForeignManager(live, field, revisionCreatedMs),
  );
  if (replaced.length === 0) return undefined;
  const previous = revisions.findLast(
    ({ number, status }) => number < current.number && status === 'superseded',
  );
  const before = previous && indexByKey(await readManifest(reader, previous)).get(getObjectKey(shipped));
  const field = getWrittenVersionFields({ before, after: shipped }).find(({ label }) =>
    replaced.some((replacedField) => replacedField.label === label),
  );
  return field && describeVersionChange(live, field);
}

async function readReleaseObjects(
  { reader, part }: DriverContext,
  { current }: HelmHistory,
): Promise<ReleaseObjects> {
  const templates = toObjectTemplates(part, await readManifest(reader, current));
  const workloads = templates.filter(({ object }) => isWorkload(object));
  return { templates, workloads: await fetchLive(reader, workloads) };
}
