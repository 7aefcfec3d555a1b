import { indexByKey, fetchLive, isSecret } from '#apply';
import type { KubeReader } from '#kube';
import type { Part } from '#model';
import { getObjectKey, type KubeObject, mergeObject, toWritable } from '#objects';
import { MANAGED_BY, readManifest } from './manifest.js';
import { toObjectTemplates } from './render.js';
import type { HelmHistory, HelmRevision } from './release-storage.js';

/**
 * Returns each object as Helm last wrote it. A later failed or interrupted revision may have written some objects, and
 * its values, such as random ones, must not count as local changes.
 */
export async function readLastApplied(
  { reader, part }: { reader: KubeReader; part: Part },
  history: HelmHistory | undefined,
  base: HelmRevision | undefined,
): Promise<KubeObject[]> {
  if (!history) return [];
  const objects = indexByKey(base ? await readManifest(reader, base) : []);
  const later = history.revisions.filter(
    ({ number, status }) => number > (base?.number ?? 0) && status !== 'uninstalled',
  );
  const attempted = (await Promise.all(later.map((revision) => readManifest(reader, revision)))).flat();
  const live = await fetchLive(reader, toObjectTemplates(part, attempted));
  for (const next of attempted) {
    const key = getObjectKey(next);
    const liveObject = live.get(key);
    if (liveObject && wasWritten(objects.get(key), next, liveObject)) objects.set(key, next);
  }
  return [...objects.values()];
}

function wasWritten(base: KubeObject | undefined, next: KubeObject, live: KubeObject): boolean {
  // An added object may differ from the revision by local changes inherited from the object that it renames.
  if (!base && (isSecret(next) || next.kind === 'ConfigMap') && live.metadata.labels?.[MANAGED_BY] === 'Helm')
    return true;
  // The merge never overwrites a Secret's live data, so a Secret is compared as a ConfigMap.
  const toMergeable = (object: KubeObject): KubeObject =>
    isSecret(object) ? { ...toWritable(object), kind: 'ConfigMap' } : object;
  return !mergeObject(
    { base: base && toMergeable(base), next: toMergeable(next), live: toMergeable(live) },
    { force: true },
  ).changed;
}
